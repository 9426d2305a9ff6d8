"""ClickHouse's half of replay, on a private server that is thrown away afterwards.

Rows are loaded as the generator loads them: versions of a row stay in unmerged parts, and what a materialized view
feeds is filled through that view. With no trigger to note a write, the statement log tells when there was one.

There are no transactions or row locks, so no write is failed and no call is raced. Rows that a test puts straight into
a materialized view's target are left out.
"""

import json
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from random import Random
from typing import Any

from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import DatabaseError
from clickhouse_connect.driver.exceptions import Error as ClickHouseError

from harness.core.text import one_line
from harness.dialects.clickhouse.catalog import quote
from harness.dialects.clickhouse.compare_statements import frozen, outside_reference
from harness.dialects.clickhouse.generator import ClickHouseGenerator, in_reverse, with_few_versions
from harness.dialects.clickhouse.log import UNLOGGED_SESSION
from harness.dialects.clickhouse.server import PrivateClickHouse, error_message
from harness.dialects.clickhouse.types import literal
from harness.dialects.statements import log_position, read_log
from harness.evidence.generator.space import DataSpace
from harness.evidence.generator.tables import DataSet, DataType, Expression, Row, Value
from harness.evidence.replay.interfaces import NotReplayable, ReplayEffort, RowStore, StoredRow, Tables
from harness.sql.parse import Parsed, Sql, parse

_MOST_ROWS = 20_000
_MOST_SEPARATE_ROWS = 16
_MUTATION_SECONDS = 30
_POLL_SECONDS = 0.01
_READING = ("select", "with", "(", "describe", "desc", "show", "exists", "explain", "set")
_WRITING = ("insert", "delete", "update", "alter", "truncate", "optimize")
_DEFAULT = Expression("DEFAULT")
_SESSION = (
    "SET max_threads = 1, async_insert = 0, allow_suspicious_low_cardinality_types = 1, max_query_size = 67108864"
)
_TABLES = """
SELECT name, engine FROM system.tables WHERE database = currentDatabase() AND NOT startsWith(name, '.inner')
AND match(engine, 'MergeTree$|Log$|^(Memory|Null|Dictionary|MaterializedView)$') ORDER BY name
"""
_COLUMNS = """
SELECT table, name, type FROM system.columns
WHERE database = currentDatabase() AND default_kind IN ('', 'DEFAULT') ORDER BY table, position
"""


@contextmanager
def clickhouse_row_store(server: PrivateClickHouse, database: str) -> Iterator[RowStore]:
    with closing(server.client(database or None)) as client:
        client.set_client_setting("session_id", UNLOGGED_SESSION)
        try:
            yield ClickHouseRowStore(server, client)
        except ClickHouseError as error:
            raise NotReplayable(f"its database could not be reset ({one_line(error_message(error), 200)})") from error


class ClickHouseRowStore(RowStore):
    has_transactions = False
    # A load costs much the same whatever its size, so there are few data sets, and the generated ones are large.
    effort = ReplayEffort(most_data_sets=40, generated_every=2, layers=12)

    def __init__(self, server: PrivateClickHouse, client: Client) -> None:
        self._log, self._client, self._now = server.statement_log, client, int(time.time())
        client.command(_SESSION)
        client.command(
            "SYSTEM STOP TTL MERGES"
        )  # Or else old rows would go at a moment that differs between the sides.
        self._name = client.command("SELECT currentDatabase()")
        self._others = {name for (name,) in client.query("SHOW DATABASES").result_rows} - {self._name}
        self._engines = {quote(name): engine for name, engine in client.query(_TABLES).result_rows}
        self._loader = self._generator = self._new_generator(list(self._engines))
        self._types: dict[str, dict[str, str]] = {name: {} for name in self._loader.reach.stored}
        for table, column, type_ in client.query(_COLUMNS).result_rows:
            self._types.get(quote(table), {})[column] = type_
        self.columns = {table: list(types) for table, types in self._types.items()}
        self._spellings: dict[tuple[str, str], Value] = {}
        self._log_position, self._called_at = 0, 0.0

    def _new_generator(self, hints: Sequence[str]) -> ClickHouseGenerator:
        generator = ClickHouseGenerator(self._client, hints)
        # It stops merges, and the call's mutations with them. A private server merges only when it is told to anyway.
        for name in generator.reach.stored:
            self._client.command(f"SYSTEM START MERGES {name}")
        return generator

    def snapshot(self) -> Tables:
        return {name: [] for name in self.columns} | self._read_all()

    def number_like(self, other: RowStore) -> None:
        """The server makes no keys. The sides share their spellings, so that `now()` in a row is one moment."""
        assert isinstance(other, ClickHouseRowStore)
        self._spellings = other._spellings

    def load(
        self, tables: Tables, *, seed: int = 0, exactly: bool = False, fail: int = 0, sqlstate: str = "", hold: int = 0
    ) -> Tables | None:
        if seed:
            # What the server's clock gives must differ between two runs, so as to be seen as chance.
            time.sleep(max(int(self._called_at) + 1 - time.time(), 0))
        if (spelled := self._spelled(self._data(tables))) is None:
            return None
        data = with_few_versions(_without_repeated_keys(spelled))
        # A part is sorted by its table's key, so rows have an order of their own only in separate parts.
        if not self._loader.try_load(data, backwards=exactly and len(data) <= _MOST_SEPARATE_ROWS):
            return None
        self._log_position = log_position(self._log)
        return {name: [] for name in self.columns} | _tables(data) | self._read(self._loader.reach.derived)

    def in_reverse(self, tables: Tables) -> Tables:
        return {**tables, **_tables(in_reverse(self._data(tables)))}

    def written(self) -> tuple[Tables, int]:
        self._called_at, writes = time.time(), 0
        for received in read_log(self._log, self._log_position):
            verb = next((token.syntax for token in parse(received.text, "clickhouse").tokens), "select")
            beyond = outside_reference(received.text, self._others) if verb in (*_READING, *_WRITING) else verb.upper()
            if beyond or (received.database or self._name) != self._name:
                raise NotReplayable(f"it uses what replay does not reset ({beyond or received.database})")
            writes += verb in _WRITING
        if not writes:
            return {}, 0
        self._await_mutations()
        return self._read_all(), writes

    def blind_spots(self, before: Sequence[Sql], after: Sequence[Sql]) -> list[str]:
        if unfilled := [name for name in self._generator.reach.stored if name not in self.columns]:
            return [f"Replay does not fill tables with the engine of {unfilled[0]}."]
        shapes = {each.shape for each in before} & {each.shape for each in after}
        if any(frozen(each.text, 0) != each.text for each in (*before, *after) if each.shape not in shapes):
            return ["A changed statement reads the server's clock, which replay cannot hold at a boundary."]
        lost = sorted(_safeguards(before) - _safeguards(after))
        return [f"The patch no longer sends `{each}`, and replay may not see what that changes." for each in lost[:1]]

    def data_space(self, tables: Sequence[str], statements: Sequence[Sql]) -> DataSpace:
        self._generator = self._new_generator([each.text for each in statements])
        return self._generator.space

    def repaired(self, data: DataSet, random: Random) -> DataSet:
        self._generator.forget()
        self._loader.forget()
        return self._generator.populate(data, random)

    def script(self, tables: Tables) -> str:
        return self._generator.sql(with_few_versions(_without_repeated_keys(self._data(tables, self._generator))))

    def _data(self, tables: Tables, generator: ClickHouseGenerator | None = None) -> DataSet:
        """Without the rows that a materialized view makes."""
        rows = (
            (table, row) for table in (generator or self._loader).reach.tables for row in tables.get(table.name, ())
        )
        return DataSet(tuple(Row(table, {c: row.get(c, _DEFAULT) for c in table.columns}) for table, row in rows))

    def _spelled(self, data: DataSet) -> DataSet | None:
        """As the server would give the rows back. Reading them would lose their order, and all of a Null table's."""

        def cells(row: Row) -> Iterator[tuple[str, str, DataType]]:
            for name, value in row.values.items():
                type_ = row.table.columns[name].type
                is_text = type_.family == "text" and type_.length is None
                if value is not None and not (value is _DEFAULT or is_text or _is_a_state(type_.name)):
                    yield name, value, type_

        known = self._spellings
        unknown = {
            (t.name, value): t for row in data.rows for _, value, t in cells(row) if (t.name, value) not in known
        }
        casts = [f"toString(CAST({_uncast(value, type_)} AS {name}))" for (name, value), type_ in unknown.items()]
        try:
            (texts,) = self._query(frozen(f"SELECT [{', '.join(casts)}]", self._now))[0] if casts else ([],)
        except DatabaseError as error:
            if error.code is None:  # No answer is no refusal.
                raise
            return None
        for (name, value), text in zip(unknown, texts, strict=True):
            known[name, value] = known[name, text] = text
        return DataSet(tuple(row.having({c: known[t.name, v] for c, v, t in cells(row)}) for row in data.rows))

    def _await_mutations(self) -> None:
        """They run in the background."""
        while self._client.command("SELECT count() FROM system.mutations WHERE NOT is_done"):
            if time.time() - self._called_at > _MUTATION_SECONDS:
                raise NotReplayable(f"a mutation did not end within the limit of {_MUTATION_SECONDS} s")
            time.sleep(_POLL_SECONDS)

    def _read_all(self) -> dict[str, Sequence[StoredRow]]:
        """After something other than the loader has written."""
        found = self._read([name for name in self.columns if name not in self._loader.reach.discarding])
        empty = [name for name, rows in found.items() if not rows]
        self._loader.forget(but=empty if set(self._loader.reach.derived) <= set(empty) else ())
        return found

    def _read(self, tables: Collection[str]) -> dict[str, Sequence[StoredRow]]:
        reach, reads = self._loader.reach, []
        for number, name in enumerate(tables):
            is_derived = name in reach.derived
            cells = ", ".join(_as_text(quote(column), type_, is_derived) for column, type_ in self._types[name].items())
            # How a view's rows are spread over parts follows from the size of each insert, and means nothing.
            final = " FINAL" * (is_derived and name in reach.unmerged)
            age = "_block_number" if self._engines.get(name, "").endswith("MergeTree") and not is_derived else "0"
            reads.append(
                f"SELECT {number}, toUInt64({age}), CAST([{cells}] AS Array(Nullable(String))) FROM {name}{final}"
            )
        rows = self._query(f"SELECT * FROM ({' UNION ALL '.join(reads)}) LIMIT {_MOST_ROWS}") if reads else []
        if len(rows) >= _MOST_ROWS:
            raise NotReplayable(f"its database holds more than the limit of {_MOST_ROWS:,} rows")
        names, found = list(tables), dict[str, list[StoredRow]]((name, []) for name in tables)
        for number, _, values in sorted(rows, key=lambda row: int(row[1])):
            name = names[number]
            found[name].append(
                {
                    column: Expression(value) if _is_a_state(type_) and name not in reach.derived else value
                    for (column, type_), value in zip(self._types[name].items(), values, strict=True)
                }
            )
        return dict(found)

    def _query(self, text: str) -> list[Any]:
        reply = self._client.raw_query(text, fmt="JSONCompactEachRow")
        return [json.loads(line) for line in reply.decode(errors="replace").split("\n") if line]


def _tables(data: DataSet) -> dict[str, Sequence[StoredRow]]:
    return {
        table.name: [{name: value for name, value in row.values.items() if value is not _DEFAULT} for row in rows]
        for table, rows in data.by_table().items()
    }


def _without_repeated_keys(data: DataSet) -> DataSet:
    """The server takes two rows with one key and version, but which of them counts is not defined."""
    kept = {(row.table, *map(row.pick, row.table.keys)) if row.table.keys else row: row for row in data.rows}
    return DataSet(tuple(kept.values()))


def _is_a_state(type_name: str) -> bool:
    return type_name.startswith("AggregateFunction")


def _as_text(column: str, type_name: str, is_derived: bool) -> str:
    """An aggregate's state has no text. It is given as its value if it is only compared, and else as SQL."""
    if not _is_a_state(type_name):
        return f"toString({column})"
    if is_derived:
        return f"toString(finalizeAggregation({column}))"
    return f"'CAST(unhex(''' || hex(toString({column})) || ''') AS ' || toTypeName({column}) || ')'"


def _uncast(value: str, type_: DataType) -> str:
    """Quoted, since a bare decimal would pass through a float."""
    plain = value.removesuffix("+00:00") if type_.family == "timestamp" and not isinstance(value, Expression) else value
    return literal(plain, DataType("String", "text"))


def _safeguards(statements: Sequence[Sql]) -> set[str]:
    """Each ORDER BY and FINAL. A result may be right without them by the luck of a hash table, or of the parts."""
    found = set()
    for sql in (each for each in statements if isinstance(each, Parsed)):
        for scope in sql.scopes:
            found |= {f"ORDER BY {one_line(sql.source(*scope.order), 200)}"} if scope.order else set()
            found |= {f"{source.table} FINAL" for source in scope.sources if source.is_final}
    return found
