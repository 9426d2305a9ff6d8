"""The tables, views and columns that a caller can name."""

from collections.abc import Iterator
from dataclasses import dataclass

import psycopg

from harness.dialects.objects import bare_name

# A column counts as redefined when a fact about it stops being true. Each label of an enum is a fact by itself, so that
# a new label redefines nothing.
_FACTS_OF_ITS_TYPE = """
SELECT concat_ws(' ', (SELECT string_agg(md5(enumlabel || oid), ' ') FROM pg_catalog.pg_enum WHERE enumtypid = t.oid),
    md5(concat(typname, typnotnull, typdefault,
        ARRAY(SELECT (oid, convalidated) FROM pg_catalog.pg_constraint WHERE contypid = t.oid ORDER BY oid),
        ARRAY(SELECT (attname, atttypid) FROM pg_catalog.pg_attribute WHERE attrelid = typrelid ORDER BY attnum))))
FROM pg_catalog.pg_type t
WHERE t.oid = (SELECT coalesce(nullif(typelem, 0), oid) FROM pg_catalog.pg_type WHERE oid = own.atttypid)
"""
_NAMES = f"""
SELECT CASE nspname WHEN 'public' THEN '' ELSE pg_catalog.quote_ident(nspname) || '.' END
       || pg_catalog.quote_ident(relname),
       c.oid::int8, relkind::text, coalesce(numbers, '{{}}'), coalesce(names, '{{}}'), coalesce(facts, '{{}}')
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace,
LATERAL (SELECT array_agg(attnum ORDER BY attnum) AS numbers,
                array_agg(pg_catalog.quote_ident(attname) ORDER BY attnum) AS names,
                array_agg(concat(atttypid, '/', atttypmod, '/', attnotnull, ' ',
                                 CASE WHEN atttypid >= 16384 THEN ({_FACTS_OF_ITS_TYPE}) END) ORDER BY attnum) AS facts
         FROM pg_catalog.pg_attribute own WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) a
WHERE c.oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't' ORDER BY c.oid
"""


@dataclass(frozen=True)
class NamedRelation:
    name: str
    oid: int
    kind: str
    columns: dict[int, str]
    definitions: dict[int, str]
    """Facts about each column's type and nullability, a space apart."""

    @property
    def word(self) -> str:
        """Its name as `parse` gives it."""
        return bare_name(self.name)

    @property
    def is_table(self) -> bool:
        return self.kind in ("r", "p")


Names = dict[str, NamedRelation]


@dataclass(frozen=True)
class Name:
    relation: str
    column: str | None = None

    def __str__(self) -> str:
        return f"{self.relation}.{self.column}" if self.column else self.relation

    def is_in(self, names: Names) -> bool:
        return self.relation in names and (not self.column or self.column in names[self.relation].columns.values())


def read_names(connection: psycopg.Connection) -> Names:
    return {
        name: NamedRelation(
            name, oid, kind, dict(zip(numbers, names, strict=True)), dict(zip(numbers, types, strict=True))
        )
        for name, oid, kind, numbers, names, types in connection.execute(_NAMES.encode())
    }


def missing_names(before: Names, after: Names) -> Iterator[Name]:
    for name, relation in before.items():
        wanted = [Name(name, column) for column in relation.columns.values()] if name in after else [Name(name)]
        yield from (it for it in wanted if not it.is_in(after))


def new_name(name: Name, before: Names, after: Names) -> str | None:
    """What it is called now, if it was renamed rather than removed."""
    old = before[name.relation]
    new = next((relation for relation in after.values() if relation.oid == old.oid), None)
    if not new or not name.column:
        return new.name if new else None
    number = next(number for number, column in old.columns.items() if column == name.column)
    return new.columns.get(number)


def altered_columns(before: Names, after: Names) -> set[tuple[int, str]]:
    """The columns that were dropped or redefined in tables that remain, each with its table's OID."""
    now = {relation.oid: relation.definitions for relation in after.values()}
    return {
        (old.oid, column)
        for old in before.values()
        for number, column in old.columns.items()
        if set(old.definitions[number].split()) - set(now.get(old.oid, old.definitions).get(number, "").split())
    }
