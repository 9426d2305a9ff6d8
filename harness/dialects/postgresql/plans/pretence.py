"""Makes the tables of a disposable database seem large to the planner, although they hold no more rows than before.

The planner multiplies the density in pg_class by the length of a relation's file, so the files are extended with holes.

A condition on a unique column is taken to find one row. One on a column with few values, such as a boolean or an enum,
finds an even share of the table, and IS NULL on a moment finds half. Any other finds its share by the repository's
sizes, or else a few rows.
"""

import math
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import psycopg
from psycopg import sql
from psycopg.rows import class_row

from harness.core.sizes import TableSize, TableSizes
from harness.dialects.objects import SchemaObject

_PAGE = 8192
_MOST_PAGES = 131_000
"""One segment file. A larger table gets denser pages instead, so that no size costs more files."""
_ROW_HEADER, _INDEX_ROW, _VARIABLE_WIDTH = 28, 32, 24
_ROWS_PER_VALUE = 10
_FEW_VALUES = 20

_RELATIONS = """
SELECT c.oid::int8, c.relname::text AS bare, relnamespace::regnamespace::text AS schema, c.oid::regclass::text AS name,
       coalesce(indrelid, c.oid)::int8 AS table, coalesce(pg_partition_root(c.oid), c.oid)::int8 AS root,
       pg_relation_filepath(c.oid) AS file, pg_relation_size(c.oid) AS bytes
FROM pg_class c LEFT JOIN pg_index ON indexrelid = c.oid
WHERE c.oid >= 16384 AND relkind IN ('r', 'p', 'm', 'i') AND relnamespace <> 'pg_toast'::regnamespace
  AND relpersistence <> 't' ORDER BY c.oid
"""
# An index has statistics of its own for its expressions.
_COLUMNS = r"""
SELECT attrelid::int8 AS relation, attnum::int AS number, attname::text AS name, attlen::int AS width,
       typcategory::text AS category, relkind = 'p' AS inherited,
       EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND indisunique AND indnkeyatts = 1
               AND indkey[0] = attnum AND indpred IS NULL) AS is_unique,
       NOT attnotnull AND relkind <> 'i' AS nullable,
       (SELECT min(confrelid)::int8 FROM pg_constraint
        WHERE conrelid = attrelid AND contype = 'f' AND conkey = ARRAY[attnum] AND conparentid = 0) AS parent,
       coalesce(nullif((SELECT count(*) FROM pg_enum WHERE enumtypid = atttypid), 0),
                (SELECT min(cardinality(string_to_array(substring(pg_get_constraintdef(k.oid)
                                                                  FROM '= ANY \(+ARRAY\[(.*)\]'), ',')))
                 FROM pg_constraint k WHERE conrelid = attrelid AND contype = 'c' AND conkey = ARRAY[attnum])) AS labels
FROM pg_attribute JOIN pg_class c ON c.oid = attrelid JOIN pg_type t ON t.oid = atttypid
WHERE attrelid = ANY (%s::oid[]) AND attnum > 0 AND NOT attisdropped
  AND (relkind <> 'i' OR (SELECT indkey[attnum - 1] = 0 FROM pg_index WHERE indexrelid = attrelid))
"""
_STATISTICS = """
INSERT INTO pg_statistic
SELECT relation, number, inherited, nulls, width, different, (usual IS NOT NULL)::int, 0, 0, 0, 0,
       CASE WHEN usual IS NULL THEN 0 ELSE '=(bool,bool)'::regoperator::oid END, 0, 0, 0, 0, 0, 0, 0, 0, 0,
       CASE WHEN usual IS NOT NULL THEN '{1}'::real[] END, NULL, NULL, NULL, NULL,
       array_in(textout('{' || usual || '}'), 'bool'::regtype, -1), NULL, NULL, NULL, NULL
FROM unnest(%s::oid[], %s::int[], %s::bool[], %s::float8[], %s::int[], %s::float8[], %s::bool[])
     AS given (relation, number, inherited, nulls, width, different, usual)
"""
# Nothing tells how much of a table a range or a pattern takes in. Estimated like equality, each picks out a few rows,
# so what is left to see is whether an index can find them.
_AS_EQUALITY = """
UPDATE pg_operator SET oprrest = 'eqsel'::regproc
WHERE oprrest <> 0 AND oprname IN ('<', '<=', '>', '>=', '~<~', '~<=~', '~>~', '~>=~', '~~', '~~*', '~', '~*', '^@',
                                   '%', '@>', '<@', '&&', '@@', '@?', '?', '?|', '?&', '<<', '<<=', '>>', '>>=')
"""
_DENSITIES = """
UPDATE pg_class SET relpages = pages, reltuples = tuples, relallvisible = CASE relkind WHEN 'i' THEN 0 ELSE pages END
FROM unnest(%s::oid[], %s::int[], %s::float8[]) AS given (relation, pages, tuples) WHERE oid = relation
"""


@dataclass(frozen=True)
class StoredRelation:
    """A table, a partition or an index."""

    oid: int
    bare: str
    schema: str
    name: str
    table: int
    """Itself, or the table of an index."""
    root: int
    """Itself, or the partitioned table that it is a part of."""
    file: str | None
    bytes: int


@dataclass(frozen=True)
class _Column:
    relation: int
    number: int
    name: str
    width: int
    category: str
    inherited: bool
    is_unique: bool
    nullable: bool
    parent: int | None
    labels: int | None
    """How many values its enum or its check allows."""


class Pretence:
    def __init__(self, connection: psycopg.Connection, sizes: TableSizes, lost: Sequence[SchemaObject]) -> None:
        """`lost` are the indexes that the change takes away. Both sides are given the same."""
        self._connection, self._sizes, self._lost = connection, sizes, lost
        self.relations: dict[int, StoredRelation] = {}
        self._widths: dict[int, int] = defaultdict(lambda: _ROW_HEADER)
        self._partitions: dict[int, int] = defaultdict(int)
        connection.execute(_AS_EQUALITY.encode())
        connection.execute("DELETE FROM pg_statistic WHERE starelid >= 16384")
        self.refresh()

    def refresh(self) -> None:
        """Take in the relations that were made or dropped since."""
        with self._connection.cursor(row_factory=class_row(StoredRelation)) as cursor:
            found = cursor.execute(_RELATIONS).fetchall()
        new = [each for each in found if each.oid not in self.relations]
        self.relations = {each.oid: self.relations.get(each.oid, each) for each in found}
        for each in new:
            self._partitions[each.root] += bool(each.file) and each.table == each.oid
        with self._connection.cursor(row_factory=class_row(_Column)) as cursor:
            columns = cursor.execute(_COLUMNS, [[each.oid for each in new]]).fetchall()
        rows = [self._statistics(each) for each in columns]
        for column in columns:
            self._widths[column.relation] += _width(column)
        if rows:
            self._connection.execute(_STATISTICS, [list(values) for values in zip(*rows, strict=True)])

    def root_of(self, relation: StoredRelation) -> StoredRelation:
        return self.relations[self.relations[relation.table].root]

    def size_of(self, relation: StoredRelation) -> TableSize:
        """Of the whole table that it belongs to."""
        return self._sizes.of(self.root_of(relation).name)

    def partitions_of(self, relation: StoredRelation) -> int:
        return max(self._partitions[self.root_of(relation).oid], 1)

    def rows_of(self, relation: StoredRelation, divisor: int) -> float:
        """A small table is as small at every size."""
        whole = self.size_of(relation)
        return max(whole.rows / self.partitions_of(relation) / (1 if whole.is_small else divisor), 1)

    def resize(self, divisor: int) -> None:
        """To production's size, divided by that."""
        stored = [each for each in self.relations.values() if each.file]
        pages = [self._pages(each, divisor) for each in stored]
        self._set_lengths(zip(stored, (count * _PAGE for count in pages), strict=True))
        tuples = [float(self.rows_of(each, divisor)) for each in stored]
        self._connection.execute(_DENSITIES, [[each.oid for each in stored], pages, tuples])

    def deflate(self) -> None:
        """Back to the real size, since building an index would read every hole."""
        self._set_lengths((each, each.bytes) for each in self.relations.values() if each.file)

    def _pages(self, relation: StoredRelation, divisor: int) -> int:
        width = self._widths[relation.oid] if relation.table == relation.oid else _INDEX_ROW
        full = self.rows_of(relation, 1)
        # Rounded to a few lengths, each of which takes one process to set.
        pages = min(2 ** (round(2 * math.log2(full * width / _PAGE)) / 2), _MOST_PAGES)
        return max(math.ceil(pages * self.rows_of(relation, divisor) / full), relation.bytes // _PAGE)

    def _set_lengths(self, lengths: Iterator[tuple[StoredRelation, int]]) -> None:
        """The server does it, inside its sandbox. Its folder may hold links that a migration made."""
        files: dict[int, list[str]] = defaultdict(list)
        for relation, length in lengths:
            files[length].append(shlex.quote(relation.file or ""))
        script = [f"truncate -c -s {length} {' '.join(names)}" for length, names in files.items()]
        self._connection.execute(sql.SQL("COPY (SELECT unnest({}::text[])) TO PROGRAM 'sh -e'").format(script))

    def _statistics(self, column: _Column) -> tuple[int, int, bool, float, int, float, bool | None]:
        relation = self.relations[column.relation]
        sought = self._sought_by_lost_index(relation, column)
        usual = None
        if column.category == "B":
            name = rf'"?{re.escape(column.name)}"?'
            usual = bool(re.search(rf"NOT {name}|{name} (?:= false|IS FALSE|IS NOT TRUE)", sought)) if sought else None
        # A moment that may be NULL mostly marks a state, as `deleted_at` does.
        nulls = 0.5 if column.nullable and column.category == "D" and not sought else 0.0
        different = self._different(relation, column, is_sought=bool(sought))
        return column.relation, column.number, column.inherited, nulls, _width(column), float(different), usual

    def _different(self, relation: StoredRelation, column: _Column, *, is_sought: bool) -> float:
        """As pg_statistic has it: a count, or a negative share of the rows for a count that grows with them."""
        size = self.size_of(relation)
        if column.category == "B":
            return 2
        if column.is_unique:
            return -1
        count = size.distinct.get(column.name) if relation.table == relation.oid else None
        parent = self._sizes.given(self.relations[column.parent].name) if column.parent in self.relations else None
        count = count or (min(parent.rows, size.rows // _ROWS_PER_VALUE) if parent else column.labels)
        if count and count <= _FEW_VALUES and not is_sought:
            return count
        if count and count > _FEW_VALUES and not column.labels:
            return -min(count / max(size.rows, 1), 1)
        return -1 / _ROWS_PER_VALUE

    def _sought_by_lost_index(self, relation: StoredRelation, column: _Column) -> str:
        """The part of a lost index that seeks rows by the column. Whoever made that index took such rows to be rare.

        A boolean counts only in a partial index's condition, and a unique index was made for another purpose.
        """
        for index in self._lost:
            if index.owner == self.root_of(relation).name and not index.definition.startswith("UNIQUE"):
                keys, _, condition = index.definition.partition(" WHERE ")
                first = "" if column.category == "B" else re.split(r"[,)]", keys)[0]
                for part in (condition, first):
                    if column.name in re.findall(r"\w+", part):
                        return part
        return ""


def _width(column: _Column) -> int:
    return column.width if column.width > 0 else _VARIABLE_WIDTH
