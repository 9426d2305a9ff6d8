"""ClickHouse as a workload. Nothing can be rolled back, so each load replaces the tables' rows."""

import json
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import closing, contextmanager
from random import Random
from typing import Any, cast

from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import DatabaseError
from clickhouse_connect.driver.exceptions import Error as ClickHouseError
from urllib3 import HTTPResponse

from harness.core.errors import QuerywrightError
from harness.core.text import one_line
from harness.core.work import Work, WorkUnit
from harness.dialects.clickhouse.compare_statements import frozen, is_write, read_rows, without_format
from harness.dialects.clickhouse.generator import ClickHouseGenerator
from harness.dialects.clickhouse.server import ClickHouse, error_message
from harness.dialects.clickhouse.types import literal
from harness.evidence.compare.results import ResultSet
from harness.evidence.deadline import Deadline, OutOfTime, slow_statement
from harness.evidence.generator.drafts import draft
from harness.evidence.generator.tables import DataSet
from harness.evidence.work.copies import Copies, TableCopies
from harness.evidence.work.shifts import ShiftSyntax

_LAYERS = 3
_KEY_COLUMNS = "SELECT name FROM system.columns WHERE database = currentDatabase() AND {}"
# Both would let a query skip rows for a reason other than the change. Older servers have neither.
_SHORTCUTS = ("use_query_condition_cache", "use_statistics_for_part_pruning")


@contextmanager
def clickhouse_workload(
    server: ClickHouse, database: str, query: str, hints: Sequence[str], deadline: Deadline, now: int
) -> Iterator["ClickHouseWorkload"]:
    if is_write(query):
        raise QuerywrightError("In ClickHouse, work is measured for queries only, and this statement writes.")
    try:
        with closing(server.client(database)) as client:
            workload = ClickHouseWorkload(server, client, query, hints, deadline, now)
            try:
                yield workload
            finally:
                workload.empty()
    except ClickHouseError as error:
        raise QuerywrightError(f"The work could not be measured: {one_line(error_message(error))}") from error


class ClickHouseWorkload:
    unit: WorkUnit = "rows read"
    sizes: tuple[int, ...] = (4_000, 40_000, 400_000)
    syntax = ShiftSyntax(literal, later="addSeconds({moment}, {seconds})", uuid="reinterpretAsUUID(sipHash128({text}))")
    unsettled: Set[str] = frozenset(
        {"limit", "offset", "row_number", "rand", "any", "anylast", "argmin", "argmax", "grouparray", "groupuniqarray",
         "topk", "quantile", "quantiles", "median"}
    )  # fmt: skip
    writes = False

    def __init__(
        self, server: ClickHouse, client: Client, query: str, hints: Sequence[str], deadline: Deadline, now: int
    ) -> None:
        self._server, self._client, self._deadline, self._now = server, client, deadline, now
        self._query = query
        off = "".join(f", {name} = 0" for name in _SHORTCUTS if name in client.server_settings)
        client.command(
            "SET max_threads = 1, async_insert = 0, max_partitions_per_insert_block = 0, max_query_size = 10000000, "
            f"output_format_json_quote_64bit_integers = 0, output_format_json_quote_denormals = 1{off}"
        )
        self._send(f"EXPLAIN {without_format(query)}")
        self._generator = ClickHouseGenerator(client, hints, lambda sql: frozen(sql, now))
        self.space = self._generator.space
        if not self.space.tables:
            raise QuerywrightError("The query reads no table, so there is no work to measure.")
        self.keys: Mapping[str, Sequence[tuple[str, ...]]] = {}
        self.sorted_by, self.partitioned_by = self._columns("is_in_sorting_key"), self._columns("is_in_partition_key")

    def propose(self, random: Random, number: int) -> DataSet:
        self._deadline.check()
        data = draft(self.space, random, number, layers=_LAYERS)
        self._generator.forget()
        return self._generator.populate(data, random) if any(table.rules for table in data.by_table()) else data

    def try_query(self, copies: Copies) -> ResultSet | None:
        try:
            self.fill(copies)
            return self._answer(self._query)[0]
        except DatabaseError:
            return None

    def fill(self, copies: Copies) -> None:
        self.empty()
        for part in copies.by_table(self.syntax):
            if part.table.name in self.space.tables:
                self._send(self._statement(part))
        for name in self._generator.reach.dictionaries:
            self._send(f"SYSTEM RELOAD DICTIONARY {name}")

    def measure(self, query: str) -> tuple[Work, ResultSet, int]:
        answer, amount = self._answer(query)
        root = json.loads(self._send(f"EXPLAIN json = 1, indexes = 1 {without_format(query)}", "TSVRaw")[0])[0]["Plan"]
        rows = max(int(self._send(f"SELECT count() FROM {name}")[0]) for name in self.space.tables)
        plan = one_line(", ".join(_steps(root)) or root["Node Type"], 400)
        return Work(rows=rows, amount=amount, plan=plan), answer, amount

    def empty(self) -> None:
        for name in self._generator.reach.stored:
            self._client.command(f"TRUNCATE TABLE {name}")

    def _answer(self, query: str) -> tuple[ResultSet, int]:
        reply, rows_read = self._send(without_format(query), "JSONCompactEachRowWithNamesAndTypes")
        return read_rows(reply), rows_read

    def _statement(self, part: TableCopies) -> str:
        own = self.space.tables[part.table.name].columns
        columns = [column for name, column in part.table.columns.items() if name in own]
        numbers = f"numbers({part.numbers.start}, {len(part.numbers)})"
        source = f"(SELECT toInt64(number) AS copy, {part.step} AS step FROM {numbers})"
        # Not UNION ALL, whose order varies, and with it the row that a ReplacingMergeTree keeps.
        arrays = {
            f"cell_{index}": ", ".join(row[column.name] for row in part.rows) for index, column in enumerate(columns)
        }
        joined = ", ".join(f"[{cells}] AS {alias}" for alias, cells in arrays.items())
        names = ", ".join(column.quoted for column in columns)
        return f"INSERT INTO {part.table.name} ({names}) SELECT {', '.join(arrays)} FROM {source} ARRAY JOIN {joined}"

    def _columns(self, condition: str) -> Set[str]:
        return {name for (name,) in self._client.query(_KEY_COLUMNS.format(condition)).result_rows}

    def _send(self, statement: str, format: str | None = None) -> tuple[bytes, int]:
        """The reply, and the rows that the server read for it."""
        self._deadline.check()
        limit = Deadline(self._deadline.statement_seconds)
        try:
            with self._server.deadline(limit.seconds) as query_id:
                settings = {"query_id": query_id, "wait_end_of_query": 1}
                stream = self._client.raw_stream(frozen(statement, self._now), settings=settings, fmt=format)
                with cast(HTTPResponse, stream) as reply:
                    summary = json.loads(reply.headers["X-ClickHouse-Summary"])
                    return reply.read(), int(summary.get("read_rows", 0))
        except DatabaseError as error:
            if limit.seconds_left <= 0:
                raise OutOfTime(slow_statement(limit.seconds)) from error
            raise


def _steps(node: Mapping[str, Any]) -> Iterator[str]:
    if node["Node Type"] == "ReadFromMergeTree":
        indexes = node.get("Indexes", [])
        pruning = [
            index.get("Name", index["Type"])
            for index in indexes
            if index["Selected Granules"] < index["Initial Granules"]
        ]
        step = f"Read {node['Description'].rpartition('.')[2]}" + (f" using {' and '.join(pruning)}" if pruning else "")
        granules = (
            f" ({indexes[-1]['Selected Granules']} of {indexes[0]['Initial Granules']} granules)" if indexes else ""
        )
        yield step + granules
    elif node["Node Type"] == "Join":
        yield "Join"
    for child in node.get("Plans", ()):
        yield from _steps(child)
