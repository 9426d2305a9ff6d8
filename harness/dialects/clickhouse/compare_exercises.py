"""How each kind of changed object is set off on ClickHouse: the same INSERTs on both sides, and then a read.

A changed engine, key or TTL is read after a merge, and fewer rows are a loss of data. A reordered key or a longer TTL
is no difference. A column's TTL, and a table whose rows lie in another system, cannot be set off.
"""

import re
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import Error as ClickHouseError

from harness.dialects.clickhouse.catalog import merges_rows, quote, read_reach, view_target
from harness.dialects.clickhouse.database import ClickHouseDatabase
from harness.dialects.clickhouse.server import error_message
from harness.dialects.objects import ObjectChange, SchemaObject
from harness.evidence.compare.exercises import Exercise, NotComparable

_TABLE = """
SELECT engine, engine_full, create_table_query, as_select FROM system.tables
WHERE database = currentDatabase() AND name = {name:String}
"""
_COLUMNS = """
SELECT name, type, default_expression FROM system.columns
WHERE database = currentDatabase() AND table = {name:String} AND default_kind != 'EPHEMERAL' ORDER BY position
"""
_KEEPS_ROWS = re.compile(r"\w*MergeTree|(?:Tiny|Stripe)?Log|Memory|Dictionary|MaterializedView|Null")
# A merge never joins two partitions, whereas FINAL by itself does.
_AS_MERGED = " FINAL SETTINGS do_not_merge_across_partitions_select_final = 1"


@dataclass(frozen=True)
class _Relation:
    name: str
    engine: str
    settings: str
    definition: str
    query: str
    types: dict[str, str]
    defaults: dict[str, str]

    @property
    def ttl(self) -> str:
        return self.settings.partition(" TTL ")[2].partition(" SETTINGS ")[0]

    def read(self, columns: Sequence[str]) -> str:
        """Its rows as they are once their parts have merged."""
        is_state = {name: self.types[name].startswith("AggregateFunction") for name in columns}
        cells = (f"finalizeAggregation({quote(name)})" if is_state[name] else quote(name) for name in columns)
        inner = re.search(r"\bENGINE = (\w+)", self.definition) if self.engine == "MaterializedView" else None
        return f"SELECT {', '.join(cells)} FROM {quote(self.name)}" + _AS_MERGED * merges_rows(
            inner[1] if inner else self.engine
        )


def clickhouse_exercises(sides: Sequence[ClickHouseDatabase], change: ObjectChange) -> list[Exercise]:
    """The catalog names an object with its database, unless that is the main one."""
    home, _, name = change.subject.owner.rpartition(".")
    with ExitStack() as stack:
        try:
            clients = [stack.enter_context(closing(each.server.client(each.name))) for each in sides]
            if home and not all(client.command(f"EXISTS DATABASE {quote(home)}") for client in clients):
                return []
            if home and not all(each.server.is_private for each in sides):
                raise NotComparable("On a supplied server, only the project's main database is compared.")
            clients = [stack.enter_context(closing(each.server.client(home))) for each in sides] if home else clients
            return [replace(each, database=home) for each in _Exercises(clients).of(change.subject, name)]
        except ClickHouseError as error:
            raise NotComparable(error_message(error)) from error


class _Exercises:
    def __init__(self, clients: Sequence[Client]) -> None:
        """Of the base and of the patch."""
        self._clients = clients

    def of(self, subject: SchemaObject, name: str) -> list[Exercise]:
        old, new = (self._relation(side, name) for side in range(2))
        if not (old or new):
            raise NotComparable("It is no table and no view.")
        if not (old and new) or old.engine == "MaterializedView":
            targets = (view_target(each.definition) or each.name for each in (old, new) if each)
            return [
                each for name in dict.fromkeys(targets) for each in self._rows(name, f"what {subject.owner} writes")
            ]
        if old.engine == new.engine == "View":
            return [self._exercise(f"the view {old.name}", old.query, new.query)]
        if subject.kind in ("default of", "type of"):
            [column] = subject.columns
            queries = (
                _given(each, column) if subject.kind == "default of" else _ranked(each, column) for each in (old, new)
            )
            return [self._exercise(f"the {subject}", *queries)]
        if not all(_KEEPS_ROWS.fullmatch(each.engine) for each in (old, new)):
            raise NotComparable(f"The engine {new.engine} keeps its rows elsewhere.")
        return [*self._merges(old, new), *self._rows(old.name, f"the rows that {old.name} keeps")]

    def _rows(self, name: str, label: str) -> list[Exercise]:
        """Nothing has read a table that is new."""
        old, new = (self._relation(side, name) for side in range(2))
        if not (old and new):
            return []
        if old.engine == new.engine == "Null":
            raise NotComparable(f"{name} keeps no rows that could be compared.")
        columns = [column for column in old.types if column in new.types]
        # Its defaults may read the clock.
        return [self._exercise(label, old.read(columns), new.read(columns), list(old.defaults.values()))]

    def _merges(self, old: _Relation, new: _Relation) -> list[Exercise]:
        """A TTL acts only in a real merge. One that keeps rows for longer loses nothing."""
        if not all(each.engine.endswith("MergeTree") for each in (old, new)):
            return []
        if not new.ttl and not merges_rows(new.engine):
            return []
        table = quote(old.name)
        columns = ", ".join(
            quote(name) for name, type_ in old.types.items() if name in new.types and "Aggregate" not in type_
        )
        script = f"OPTIMIZE TABLE {table} FINAL;\nSELECT {columns} FROM {table}"
        ages = [f"{each.ttl} > now()" for each in (old, new) if each.ttl]
        return [replace(self._exercise(f"merging {old.name}", script, script, ages), only_losses=True)]

    def _exercise(self, label: str, before: str, after: str, hints: Sequence[str] = ()) -> Exercise:
        old, new = (
            (*read_reach(client, [text]).texts, *hints)
            for client, text in zip(self._clients, (before, after), strict=True)
        )
        return Exercise(label, (before, after), (old, new))

    def _relation(self, side: int, name: str) -> _Relation | None:
        client = self._clients[side]
        for engine, settings, definition, query in client.query(_TABLE, {"name": name}).result_rows:
            columns = client.query(_COLUMNS, {"name": name}).result_rows
            types, defaults = {c: type_ for c, type_, _ in columns}, {c: text for c, _, text in columns if text}
            return _Relation(name, engine, settings, definition, query, types, defaults)
        return None


def _given(table: _Relation, column: str) -> str:
    """What each row would have been given, had its INSERT left the column out."""
    type_ = "'" + table.types[column].replace("\\", "\\\\").replace("'", "\\'") + "'"
    value = table.defaults.get(column, f"defaultValueOfTypeName({type_})")
    return f"SELECT CAST({value}, {type_}) AS given FROM {quote(table.name)}"


def _ranked(table: _Relation, column: str) -> str:
    return f"SELECT {quote(column)}, dense_rank() OVER (ORDER BY {quote(column)}) AS place FROM {quote(table.name)}"
