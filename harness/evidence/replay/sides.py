"""Makes one call on both sides at once, from the same rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pydantic import JsonValue

from harness.evidence.replay.interfaces import RowStore, StoppedTest, Tables
from harness.evidence.replay.messages import CallCommand, CallReply, OtherCommand
from harness.sql.parse import Sql


@dataclass(frozen=True)
class Scenario:
    """All that a call starts from."""

    tables: Tables
    keys: Sequence[str]
    """Of the rows that its arguments stand for."""
    clock: float
    numbers: Mapping[int, int] = field(default_factory=dict)
    flips: int = 0
    """With `numbers`, how its other arguments differ from the test's."""


@dataclass(frozen=True)
class CallOutcome:
    reply: CallReply
    committed: dict[str, JsonValue]
    """By table, the rows that the call added and removed. A changed row is both."""
    tables: dict[str, JsonValue]
    """The same, once its caller has committed what it left open."""
    writes: int

    @property
    def aspects(self) -> dict[str, JsonValue]:
        """What is compared between the sides."""
        reply = self.reply
        shown = {"returns": reply.result, "mail": reply.mail, "prints": reply.printed, "mocks": reply.to_mocks}
        # A call that writes may or may not bring its arguments up to date.
        return {**shown, "tables": self.tables, "arguments": None if self.writes else reply.arguments}


@dataclass
class ReplaySide:
    test: StoppedTest
    store: RowStore
    rows: Tables = field(default_factory=dict)
    """As they were last loaded."""
    defaults: Tables = field(default_factory=dict)
    """The test's own rows, for the columns and tables that only this side has."""

    def load(self, tables: Tables, **options: int | str) -> bool:
        loaded = self.store.load({**self.defaults, **self._with_own_columns(tables)}, **options)  # type: ignore[arg-type]
        self.rows = loaded or self.rows
        return loaded is not None

    def _with_own_columns(self, tables: Tables) -> Tables:
        own = {}
        for name in tables.keys() & self.store.columns.keys():
            rows, columns = tables[name], self.store.columns[name]
            if rows and rows[0].keys() != set(columns):
                examples = self.defaults.get(name) or [{}]
                merged = ({**examples[index % len(examples)], **row} for index, row in enumerate(rows))
                rows = [{column: row[column] for column in columns if column in row} for row in merged]
            own[name] = rows
        return own


@dataclass
class BothCalls:
    base: ReplaySide
    patch: ReplaySide
    arguments: str
    _has_called: bool = False

    def shared_columns(self, table: str) -> list[str]:
        return [
            name for name in self.patch.store.columns.get(table, ()) if name in self.base.store.columns.get(table, ())
        ]

    @property
    def new_columns(self) -> set[str]:
        """Those that the patch adds to the base's tables."""
        old, new = self.base.store.columns, self.patch.store.columns
        return {name for table in old for name in new.get(table, ()) if name not in old[table]}

    def command(self, scenario: Scenario, **options: object) -> CallCommand:
        given = {"arguments": self.arguments, "keys": list(scenario.keys), "clock": scenario.clock}
        return CallCommand.model_validate(given | {"numbers": scenario.numbers, "flips": scenario.flips} | options)

    def run(self, scenario: Scenario, seed: int = 0, **loading: int | str) -> tuple[CallOutcome, CallOutcome] | None:
        """The base's outcome and the patch's. None if either schema refuses the rows."""
        # The base gets the rows as the patch's server spelled them, since a value may be an expression.
        if not (
            self.patch.load(scenario.tables, seed=seed, **loading)
            and self.base.load(self.patch.rows, seed=seed, **loading)
        ):
            return None
        for side in (self.base, self.patch):
            side.test.send(self.command(scenario, seed=seed, is_first=not self._has_called))
        self._has_called = True
        return self._outcome(self.base), self._outcome(self.patch)

    def statements(self) -> list[list[Sql]]:
        """What each side has sent since this was last asked."""
        return [side.test.statements() for side in (self.base, self.patch)]

    def once_more(self, scenario: Scenario) -> CallOutcome:
        """The patch's outcome on the rows that its last call left."""
        self.patch.test.send(self.command(scenario, seed=2))
        return self._outcome(self.patch)

    def _outcome(self, side: ReplaySide) -> CallOutcome:
        reply = side.test.receive(CallReply)
        committed, writes = self.changes(side)
        tables = committed
        if reply.is_open or reply.problem:
            side.test.send(OtherCommand(do="finish", commit=not (reply.raised or reply.problem)))
            side.test.receive(CallReply)
            tables, writes = self.changes(side)
        return CallOutcome(reply, committed, tables, writes)

    def changes(self, side: ReplaySide) -> tuple[dict[str, JsonValue], int]:
        """In the columns that both sides have, and with the number of writes."""
        written, writes = side.store.written()
        changes: dict[str, JsonValue] = {}
        for table, rows in written.items():
            columns = self.shared_columns(table)
            old, new = (
                Counter(tuple(map(side.store.by_meaning(table, row).get, columns)) for row in each)
                for each in (side.rows[table], rows)
            )
            if columns and old != new:
                changes[table] = {
                    label: [dict(zip(columns, values, strict=True)) for values in counted.elements()]
                    for label, counted in (("new rows", new - old), ("old rows", old - new))
                }
        return changes, writes
