"""Reading PostgreSQL's live catalog. Only what is asked for is read, so a large schema costs no more than a small."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import psycopg
from psycopg.rows import class_row

from harness.dialects.postgresql.types import PostgresTypes
from harness.evidence.generator.tables import ForeignKey, Table, TableColumn
from harness.sql.parse import QUERY_KINDS, Parsed, parse
from harness.sql.tokens import identifiers, tokenize

_OWN = "<> ALL (ARRAY['pg_catalog', 'information_schema']::regnamespace[])"
ENFORCED = "(to_jsonb(c) ->> 'conenforced') IS DISTINCT FROM 'false'"
"""Of `pg_constraint c`, which has that column since version 18. Rows need not meet a NOT ENFORCED constraint."""
_ALL_TABLES = f"""
SELECT c.oid::regclass::text FROM pg_class c WHERE relkind IN ('r', 'p') AND NOT relispartition AND relnamespace {_OWN}
AND relpersistence <> 't' AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = c.oid AND deptype = 'e') ORDER BY c.oid
"""
_NAMED = f"""
SELECT relkind::text, coalesce(pg_partition_root(oid), oid)::regclass::text,
       CASE WHEN relkind IN ('v', 'm') THEN pg_get_viewdef(oid) END, oid
FROM pg_class WHERE relname = ANY (%(names)s::name[]) AND relkind IN ('r', 'p', 'v', 'm') AND relnamespace {_OWN}
UNION ALL
SELECT 'f', proname, coalesce(nullif(prosrc, ''), pg_get_functiondef(p.oid)), p.oid
FROM pg_proc p JOIN pg_language l ON l.oid = prolang
WHERE proname = ANY (%(names)s::name[]) AND lanname IN ('sql', 'plpgsql') AND pronamespace {_OWN} ORDER BY 4
"""
_TRIGGERS = """
SELECT prosrc FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid
WHERE tgrelid = %s::regclass AND NOT tgisinternal ORDER BY tgname
"""
_CHILDREN = """
SELECT conrelid::regclass::text FROM pg_constraint
WHERE confrelid = ANY (%s::regclass[]) AND contype = 'f' AND conparentid = 0 ORDER BY oid
"""
_COLUMNS = """
SELECT attname::text AS name, quote_ident(attname) AS quoted, atttypid AS type, atttypmod AS modifier,
       attnotnull AS not_null, attidentity = 'a' AS identity_always, attgenerated <> '' AS generated,
       pg_get_expr(adbin, adrelid) AS expression,
       coalesce(pg_get_serial_sequence(attrelid::regclass::text, attname)::regclass::text,
                (SELECT min(refobjid::regclass::text) FROM pg_depend JOIN pg_sequence ON seqrelid = refobjid
                 WHERE classid = 'pg_attrdef'::regclass AND objid = d.oid)) AS sequence
FROM pg_attribute LEFT JOIN pg_attrdef d ON adrelid = attrelid AND adnum = attnum
WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_NAMES_OF = """ARRAY(SELECT attname::text FROM unnest({}) WITH ORDINALITY k(number, place)
                     JOIN pg_attribute ON attrelid = {} AND attnum = number ORDER BY place)"""
# Checks, foreign keys, unique indexes with and without conditions, exclusion constraints, and partition bounds.
_RULES = f"""
SELECT conname::text AS name, CASE WHEN {ENFORCED} THEN contype::text ELSE 'unenforced' END AS kind,
       coalesce(pg_get_expr(conbin, conrelid), '') AS definition,
       {_NAMES_OF.format("conkey", "conrelid")} AS columns,
       coalesce(pg_partition_root(confrelid), confrelid)::regclass::text AS parent,
       {_NAMES_OF.format("confkey", "confrelid")} AS parent_columns,
       (to_jsonb(c) ->> 'conperiod') IS NOT DISTINCT FROM 'true' AS has_period
FROM pg_constraint c WHERE conrelid = %(table)s::regclass AND contype IN ('c', 'f') AND conparentid = 0
UNION ALL
SELECT relname, CASE WHEN indisunique AND indpred IS NULL AND indexprs IS NULL THEN 'key' ELSE 'index' END,
       concat_ws(' AND ', pg_get_expr(indexprs, indrelid), pg_get_expr(indpred, indrelid)),
       {_NAMES_OF.format("(indkey::int2[])[:indnkeyatts - 1]", "indrelid")}, NULL, NULL, false
FROM pg_index JOIN pg_class c ON c.oid = indexrelid
WHERE indrelid = %(table)s::regclass AND (indisunique OR indisexclusion)
UNION ALL
SELECT '', 'partition', string_agg(coalesce(pg_get_partition_constraintdef(relid), 'true'), ' OR '), '{{}}',
       NULL, NULL, false
FROM pg_partition_tree(%(table)s::regclass) WHERE isleaf AND level > 0 HAVING count(*) > 0
ORDER BY 1
"""
_VERBS = frozenset({"insert", "update", "delete", "truncate"})
_BEFORE_A_MENTION = frozenset({"for", "key", "on", "before", "after", "or", "of", "grant", "revoke", ","})
_WRITING = frozenset({"insert", "update", "delete", "merge", "truncate", "call", "nextval", "setval"})


@dataclass(frozen=True)
class _Attribute:
    name: str
    quoted: str
    type: int
    modifier: int
    not_null: bool
    identity_always: bool
    generated: bool
    expression: str
    sequence: str | None


@dataclass(frozen=True)
class _Rule:
    name: str
    kind: str
    definition: str
    columns: list[str]
    parent: str
    parent_columns: list[str]
    has_period: bool

    def foreign_key_in(self, settable: Mapping[str, TableColumn]) -> ForeignKey:
        """A PERIOD need not equal a parent's, and a generated column cannot be made to. The server judges those."""
        end = -1 if self.has_period else None
        pairs = [pair for pair in zip(self.columns[:end], self.parent_columns, strict=False) if pair[0] in settable]
        return ForeignKey(tuple(ours for ours, _ in pairs), self.parent, tuple(theirs for _, theirs in pairs))


@dataclass
class PostgresDependencies:
    """What some SQL can touch, through views, functions and triggers too. It errs towards too much."""

    tables: list[str] = field(default_factory=list)
    materialized_views: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    """The SQL itself, and the definitions that it leads to."""
    writes: bool = False

    @property
    def verbs(self) -> set[str]:
        """Which of insert, update, delete and truncate it does. FOR UPDATE, ON DELETE and the like do not count."""
        return {verb for text in self.texts for verb in _verbs(text)} if self.writes else set()

    @property
    def changes_rows(self) -> bool:
        return bool(self.verbs - {"insert"})


class PostgresCatalog:
    def __init__(self, connection: psycopg.Connection) -> None:
        self._connection = connection
        self.types = PostgresTypes(connection)

    def table_names(self) -> list[str]:
        """Every table of the user's, without partitions, whose rows go in through their parent."""
        return self._column(_ALL_TABLES)

    def reach(self, texts: Iterable[str]) -> PostgresDependencies:
        reach, asked = PostgresDependencies(), set[str]()
        views: dict[int, str] = {}
        unread = list(texts)
        while unread:
            reach.texts += unread
            tokens = [token for text in unread for token in tokenize(text)]
            reach.writes |= any(token.syntax in _WRITING for token in tokens)
            names = {token.text for token in tokens if token.identifier} - asked
            asked |= names
            unread = []
            for kind, name, definition, oid in self._connection.execute(_NAMED, {"names": sorted(names)}).fetchall():
                if definition:
                    unread.append(definition)
                    views |= {oid: name} if kind == "m" else {}
                elif name not in reach.tables:
                    reach.tables.append(name)
                if reach.writes and kind != "f":
                    unread += self.trigger_bodies(name)
        reach.materialized_views = [views[oid] for oid in sorted(views)]
        return reach

    def trigger_bodies(self, table: str) -> list[str]:
        return self._column(_TRIGGERS, table)

    def children(self, tables: list[str]) -> list[str]:
        """The tables whose foreign keys point at these."""
        return self._column(_CHILDREN, tables)

    def with_ancestors(self, names: Iterable[str]) -> list[Table]:
        """These tables and all that they refer to. Parents come first, as far as cycles allow."""
        tables: list[Table] = []
        visited: set[str] = set()

        def visit(name: str) -> None:
            if name not in visited:
                visited.add(name)
                table = self.table(name)
                for key in table.foreign_keys:
                    visit(key.parent)
                tables.append(table)

        for name in names:
            visit(name)
        return tables

    def canonical_names(self, names: Iterable[str]) -> list[str]:
        query = "SELECT coalesce(pg_partition_root(t), t)::text FROM unnest(%s::regclass[]) t"
        return list(dict.fromkeys(self._column(query, list(names))))

    def table(self, name: str) -> Table:
        attributes = self._connection.cursor(row_factory=class_row(_Attribute)).execute(_COLUMNS, [name]).fetchall()
        rules = self._connection.cursor(row_factory=class_row(_Rule)).execute(_RULES, {"table": name}).fetchall()
        generated = {column.name: column.expression for column in attributes if column.generated}
        settable = [column for column in attributes if not column.generated]

        def behind(columns: list[str], definition: str) -> tuple[str, ...]:
            words = identifiers(definition) | {column.lower() for column in columns}
            words = words.union(*(identifiers(text) for column, text in generated.items() if column.lower() in words))
            return tuple(column.name for column in settable if column.name.lower() in words)

        involved = {rule.name: behind(rule.columns, rule.definition) for rule in rules}
        conditions = [
            rule for rule in rules if rule.kind in ("c", "partition") and generated.keys().isdisjoint(rule.columns)
        ]
        columns = {}
        for column in settable:
            described = self.types.describe(column.type, column.modifier)
            checks = tuple(rule.definition for rule in conditions if involved[rule.name] == (column.name,))
            nullable = not (column.not_null or described.not_null)
            sequence = column.sequence if described.type.family == "integer" else None
            columns[column.name] = TableColumn(
                column.name, column.quoted, described.type, nullable, checks, described.domain_checks, sequence
            )
        plain = [rule for rule in rules if columns.keys() >= set(rule.columns)]
        unique = (tuple(rule.columns) for rule in plain if rule.kind == "key")
        keys = tuple(sorted(unique, key=lambda key: any(columns[each].nullable for each in key)))
        keys_out = (rule.foreign_key_in(columns) for rule in rules if rule.kind == "f")
        references = tuple(key for key in keys_out if key.columns)
        return Table(
            name,
            columns,
            keys,
            references,
            upsert_key=next((key for key in keys if any(self._adds_child(it, name, key) for it in references)), ()),
            rules=involved,
            generated=generated,
            formulas={rule.name: found for rule in conditions if (found := _formula(rule.definition, columns))},
            definitions=(*(rule.definition for rule in rules), *generated.values(), *self.trigger_bodies(name)),
            identity_always=any(column.identity_always for column in settable),
        )

    def _adds_child(self, reference: ForeignKey, table: str, key: tuple[str, ...]) -> bool:
        """Whether a new parent may get its row in the table from a trigger, as a new user gets a profile."""
        if reference.parent == table or not set(reference.columns) <= set(key):
            return False
        reach = self.reach(self.trigger_bodies(reference.parent))
        return table in reach.tables and "insert" in reach.verbs

    def _column(self, query: str, *parameters: object) -> list[str]:
        return [row[0] for row in self._connection.execute(query, parameters or None)]


def _verbs(text: str) -> set[str]:
    """In procedural code, DDL and the actions of a MERGE, a verb is told by the word before it."""
    statement = parse(text)
    if isinstance(statement, Parsed) and statement.kind in QUERY_KINDS and statement.kind != "merge":
        upserts = any(node.key == "onconflict" and node.expressions for node in statement.tree.walk())
        return {node.key for node in statement.tree.walk()} & _VERBS | ({"update"} if upserts else set())
    pairs = itertools.pairwise(["", *(token.syntax for token in statement.tokens)])
    return {word for before, word in pairs if word in _VERBS and before not in _BEFORE_A_MENTION}


def _formula(check: str, columns: Mapping[str, TableColumn]) -> tuple[str, str] | None:
    """The column and the expression of a check that says that the two are equal."""
    statement = parse(f"SELECT {check}") if " = " in check else None
    if isinstance(statement, Parsed) and (test := statement.tree.expressions[0].unnest()).key == "eq":
        for side, other in itertools.permutations(test.iter_expressions()):
            if side.key == "column" and side.name in columns and other.key != "any":
                return side.name, statement.source(other)
    return None
