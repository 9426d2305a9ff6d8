"""Whether a call undoes what somebody else writes meanwhile, as when it saves a whole row that it read earlier."""

import time
from collections.abc import Iterator, Sequence

from pydantic import JsonValue

from harness.evidence.generator.space import DataSpace
from harness.evidence.generator.tables import Row, Value
from harness.evidence.replay.hazards import MOST_WRITES, POLL_SECONDS, STALL_SECONDS, Interruption
from harness.evidence.replay.interfaces import NotReplayable, StoredRow
from harness.evidence.replay.messages import CallReply
from harness.evidence.replay.sides import BothCalls, CallOutcome, ReplaySide, Scenario

_MOST_ROWS = 2
_Write = tuple[Row, str, Value]
"""A row as it was at the start, one of its columns, and another value for it."""


def lost_write(
    calls: BothCalls, scenario: Scenario, alone: tuple[CallOutcome, CallOutcome], space: DataSpace
) -> Interruption | None:
    """Another session's write that the patch's call undoes and the base's does not."""
    if not (writes := list(_harmless_writes(alone, space))):
        return None
    on_base = None
    for hold, lost in _losses(calls, calls.patch, scenario, alone[1].writes, writes):
        if on_base is None:
            on_base = {each for _, old in _losses(calls, calls.base, scenario, alone[0].writes, writes) for each in old}
        for row, column, value in (each for each in lost if each not in on_base):
            key: dict[str, JsonValue] = {name: row.values[name] for name in row.table.keys[0]}
            kept, undone = ({**key, column: each} for each in (value, row.values[column]))
            return Interruption(hold, {row.table.name: kept}, {row.table.name: undone})
    return None


def _harmless_writes(alone: tuple[CallOutcome, CallOutcome], space: DataSpace) -> Iterator[_Write]:
    """To the rows that the call changes, in the columns that neither side changes."""
    for table in (table for table in space.targets if table.keys):
        old, new = (
            [Row(table, each) for outcome in alone for each in _rows(outcome, table.name, age)]
            for age in ("old", "new")
        )
        fixed = {*table.linking_columns, *(name for key in table.keys for name in key)}
        for row in list({row.pick(table.keys[0]): row for row in old}.values())[:_MOST_ROWS]:
            versions = [each for each in new if each.pick(table.keys[0]) == row.pick(table.keys[0])]
            for name in (name for name in table.columns if name in row.values and name not in fixed):
                others = [value for value in space.pools[table][name].plain if value != row.values[name]]
                is_kept = versions and all(each.values[name] == row.values[name] for each in versions)
                if is_kept and others:
                    yield row, name, others[0]


def _rows(outcome: CallOutcome, table: str, age: str) -> list[dict[str, Value]]:
    return outcome.tables.get(table, {}).get(f"{age} rows", [])  # type: ignore[union-attr,return-value]


def _losses(
    calls: BothCalls, side: ReplaySide, scenario: Scenario, its_writes: int, writes: list[_Write]
) -> Iterator[tuple[int, list[_Write]]]:
    """For each write of the call's before which it can be held: those of `writes` that are gone at its end."""
    for hold in range(1, min(its_writes, MOST_WRITES) + 1):
        if not side.load(scenario.tables, hold=hold):
            return
        started = time.monotonic()
        try:
            side.test.send(calls.command(scenario, do="race", is_first=True))
            while not (side.store.waiting() or side.test.has_replied(POLL_SECONDS)):
                if time.monotonic() - started > STALL_SECONDS:
                    raise NotReplayable("a call in another thread never got to its write")
            made = [each for each in writes if side.store.write_meanwhile(*each)]
        finally:
            side.store.release()
        side.test.receive(CallReply)
        final, _ = side.store.written()
        yield hold, [each for each in made if _is_undone(each, final.get(each[0].table.name, ()))]


def _is_undone(write: _Write, rows: Sequence[StoredRow]) -> bool:
    row, column, _ = write
    names = [*row.table.keys[0], column]
    return any(all(each.get(name) == row.values[name] for name in names) for each in rows)
