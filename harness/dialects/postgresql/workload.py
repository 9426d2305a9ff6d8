"""Measures a query's work on PostgreSQL. It uses a clone, since an index-only scan needs committed, vacuumed rows."""

from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from random import Random
from typing import Any

import psycopg

from harness.core.errors import QuerywrightError
from harness.core.text import one_line
from harness.core.work import Work, WorkUnit
from harness.dialects.postgresql.catalog import PostgresCatalog
from harness.dialects.postgresql.compare_statements import RowReader
from harness.dialects.postgresql.copies import copy_of
from harness.dialects.postgresql.generator import PostgresGenerator
from harness.dialects.postgresql.server import Postgres
from harness.dialects.postgresql.session import limit_statements
from harness.dialects.postgresql.types import literal
from harness.evidence.compare.results import ResultSet
from harness.evidence.deadline import Deadline, OutOfTime, slow_statement
from harness.evidence.generator.drafts import draft
from harness.evidence.generator.tables import DataSet, Expression, Row, Table
from harness.evidence.work.copies import Copies, TableCopies
from harness.evidence.work.shifts import ShiftSyntax

_UNIQUE_INDEXES = """
SELECT relname::text FROM pg_index JOIN pg_class c ON c.oid = indexrelid
WHERE indrelid = %s::regclass AND (indisunique OR indisexclusion)
"""
_WITHOUT_DEFAULT = """
SELECT attname::text FROM pg_attribute
WHERE attrelid = %s::regclass AND attnum > 0 AND attnotnull AND NOT atthasdef AND attidentity = ''
"""


@contextmanager
def postgres_workload(
    server: Postgres, database: str, query: str, hints: Sequence[str], deadline: Deadline
) -> Iterator["PostgresWorkload"]:
    try:
        with copy_of(server, database) as clone, server.connect(clone) as connection:
            connection.execute("SET max_parallel_workers_per_gather = 0; SET jit = off")
            limit_statements(connection, deadline.statement_seconds)
            yield PostgresWorkload(connection, query, hints, deadline)
    except psycopg.Error as error:
        cause = error.diag.message_primary or str(error)
        raise QuerywrightError(f"The work could not be measured: {one_line(cause)}") from error


class PostgresWorkload:
    unit: WorkUnit = "buffers"
    sizes: tuple[int, ...] = (200, 2_000, 20_000)
    syntax = ShiftSyntax(
        lambda value, _: literal(value), later="{moment} + {seconds} * interval '1 second'", uuid="md5({text})"
    )
    unsettled: Set[str] = frozenset(
        {"limit", "offset", "fetch", "row_number", "random", "gen_random_uuid", "uuidv4", "uuidv7",
         "array_agg", "string_agg", "json_agg",
         "jsonb_agg", "now", "current_timestamp", "localtimestamp", "clock_timestamp", "statement_timestamp"}
    )  # fmt: skip
    sorted_by: Set[str] = frozenset()
    partitioned_by: Set[str] = frozenset()

    def __init__(self, connection: psycopg.Connection, query: str, hints: Sequence[str], deadline: Deadline) -> None:
        self._connection, self._query, self._deadline = connection, query, deadline
        self._reader = RowReader(connection)
        self.writes = "ModifyTable" in str(next(self._send(f"EXPLAIN (FORMAT JSON) {query}", alone=True)))
        catalog = PostgresCatalog(connection)
        self._tables = catalog.with_ancestors(catalog.reach(hints).tables)
        self._empty()  # Rows that came with the schema may differ between the sides.
        self._generator = PostgresGenerator(connection, hints=hints)
        self.space = self._generator.space
        self._tables = self._generator.tables
        self.keys: Mapping[str, Sequence[tuple[str, ...]]] = {
            table.name: [table.rules[name] for name in self._names(_UNIQUE_INDEXES, table)] for table in self._tables
        }
        self._required = {table.name: self._names(_WITHOUT_DEFAULT, table) for table in self._tables}

    def propose(self, random: Random, number: int) -> DataSet:
        self._deadline.check()
        with self._generator.rolled_back():
            data = self._generator.populate(draft(self.space, random, number), random)
        return DataSet(tuple(map(self._with_fixed_times, data.rows)))

    def try_query(self, copies: Copies) -> ResultSet | None:
        try:
            with self._generator.rolled_back():
                self._insert(copies)
                return self._answer(self._query)
        except psycopg.Error:
            return None

    def fill(self, copies: Copies) -> None:
        self._empty()
        with self._connection.transaction():
            self._insert(copies)
        names = [*self.space.tables, *self._generator.reach.materialized_views]
        self._send(f"VACUUM ANALYZE {', '.join(names)}")

    def measure(self, query: str) -> tuple[Work, ResultSet, int]:
        # A query's first run also reads the catalog, so the second is the one to count.
        with self._generator.rolled_back():
            answer = self._answer(query)
        with self._generator.rolled_back():
            explained = self._send(f"EXPLAIN (ANALYZE, BUFFERS, TIMING OFF, FORMAT JSON) {query}", alone=True)
        root = next(explained)[0][0]["Plan"]
        amount = root["Shared Hit Blocks"] + root["Shared Read Blocks"]
        rows = max(next(self._send(f"SELECT count(*) FROM {table.name}"))[0] for table in self._tables)
        plan = one_line(", ".join(_steps(root)) or root["Node Type"], 400)
        return Work(rows=rows, amount=amount, plan=plan), answer, _rows_handled(root)

    def _answer(self, query: str) -> ResultSet:
        cursor = self._send(query, alone=True)
        return self._reader.read(cursor) if cursor.description else ResultSet(cells=[(str(cursor.rowcount),)])

    def _insert(self, copies: Copies) -> None:
        given = {part.table.name: part for part in copies.by_table(self.syntax)}
        inserts = [self._statement(table, given[table.name]) for table in self._tables if table.name in given]
        if len(inserts) > 1 and _has_cycle(self._tables):
            # Foreign keys are checked at the end of a statement.
            steps = ", ".join(f"step_{index} AS ({insert})" for index, insert in enumerate(inserts))
            inserts = [f"WITH {steps} SELECT"]
        refreshes = [f"REFRESH MATERIALIZED VIEW {view}" for view in self._generator.reach.materialized_views]
        for statement in [*inserts, "SET CONSTRAINTS ALL IMMEDIATE", *refreshes]:
            self._send(statement)

    def _statement(self, table: Table, part: TableCopies) -> str:
        """A column that only this side has gets its default, or else a plain value."""
        plain = {
            name: self.syntax.typed(next(iter(self.space.pools[table][name].plain), None), column.type)
            for name, column in table.columns.items()
            if name in self._required[table.name]
        }
        rows = [plain | row for row in part.rows]
        columns = [column for name, column in table.columns.items() if name in rows[0]]
        values = ", ".join(f"({', '.join(row[column.name] for column in columns)})" for row in rows)
        return (
            f"INSERT INTO {table.name} ({', '.join(column.quoted for column in columns)}) OVERRIDING SYSTEM VALUE "
            f"SELECT cells.* FROM generate_series({part.numbers[0]}::bigint, {part.numbers[-1]}) copy, "
            f"LATERAL (SELECT {part.step} AS step) steps, LATERAL (VALUES {values}) cells"
        )

    def _with_fixed_times(self, row: Row) -> Row:
        """`now() - interval '7 days'` would be another moment on each side."""
        relative = {name: value for name, value in row.values.items() if isinstance(value, Expression)}
        casts = [
            f"({self.syntax.typed(value, row.table.columns[name].type)})::text" for name, value in relative.items()
        ]
        fixed = next(self._send(f"SELECT {', '.join(casts)}")) if casts else ()
        return row.having(dict(zip(relative, fixed, strict=True)))

    def _empty(self) -> None:
        if not self._tables:
            raise QuerywrightError("The query reads no table, so there is no work to measure.")
        self._send(f"TRUNCATE {', '.join(table.name for table in self._tables)} CASCADE")

    def _names(self, query: str, table: Table) -> list[str]:
        return [name for (name,) in self._connection.execute(query, [table.name])]

    def _send(self, statement: str, *, alone: bool = False) -> psycopg.Cursor:
        """With `alone`, the server refuses a text that holds several statements."""
        self._deadline.check()
        try:
            if not alone:
                return self._connection.execute(statement.encode(), prepare=False)
            with self._connection.pipeline():
                return self._connection.execute(statement.encode(), prepare=False)
        except psycopg.errors.QueryCanceled as error:
            raise OutOfTime(slow_statement(self._deadline.statement_seconds)) from error


def _has_cycle(tables: Sequence[Table]) -> bool:
    places = {table.name: index for index, table in enumerate(tables)}
    return any(places[key.parent] > places[table.name] for table in tables for key in table.foreign_keys)


def _rows_handled(node: Mapping[str, Any]) -> int:
    """Unlike buffers, this counts what a nested loop does in memory too."""
    rows = sum(count for name, count in node.items() if name == "Actual Rows" or name.startswith("Rows Removed"))
    return int(rows * node["Actual Loops"]) + sum(map(_rows_handled, node.get("Plans", ())))


def _steps(node: Mapping[str, Any]) -> Iterator[str]:
    kind, index, table = node["Node Type"], node.get("Index Name"), node.get("Relation Name")
    if index or table or kind.endswith(("Join", "Loop", "Sort")):
        repeated = f" ({node['Actual Loops']:,} times)" if node["Actual Loops"] > 1 else ""
        yield kind + (f" using {index}" if index else "") + (f" on {table}" if table else "") + repeated
    for child in node.get("Plans", ()):
        yield from _steps(child)
