"""What a call makes of a write by somebody else, which comes between its reads and its own writes."""

from collections.abc import Iterator, Sequence, Set

from pydantic import JsonValue

from harness.core.outcomes import is_response
from harness.dialects.objects import bare_name
from harness.evidence.generator.space import DataSpace
from harness.evidence.generator.tables import Row, Value
from harness.evidence.replay.differences import Noise, differences
from harness.evidence.replay.hazards import MOST_WRITES, Interruption, held_before
from harness.evidence.replay.interfaces import StoredRow
from harness.evidence.replay.messages import CallReply
from harness.evidence.replay.sides import BothCalls, CallOutcome, ReplaySide, Scenario

_MOST_ROWS = 2
_MOST_CHILDREN = 4
_MOST_TRIES = 80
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
        for row in list({row.pick(table.keys[0]): row for row in old}.values())[:_MOST_ROWS]:
            versions = [each for each in new if each.pick(table.keys[0]) == row.pick(table.keys[0])]
            for name in _plain_columns(row):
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
        made, _ = _with_writes_meanwhile(calls, side, scenario, hold, writes)
        # The call's outcomes, which the writes were made from, have the values in this spelling too.
        final = {
            name: [side.store.by_meaning(name, row) for row in rows] for name, rows in side.store.written()[0].items()
        }
        yield hold, [each for each in made if _is_undone(each, final.get(each[0].table.name, ()))]


def _with_writes_meanwhile(
    calls: BothCalls, side: ReplaySide, scenario: Scenario, hold: int, writes: Sequence[_Write]
) -> tuple[list[_Write], CallReply]:
    """Those that could be made while the call waited before that write, or without `hold`, before it began."""
    with held_before(hold, side, scenario) as callers:
        made = [each for each in writes if not hold and side.store.write_meanwhile(*each)]
        callers.start(calls.command(scenario))
        made += [each for each in writes if hold and side.store.write_meanwhile(*each)]
    return made, callers.replies[0]


def deleted_rows(outcome: CallOutcome, names: Set[str], space: DataSpace) -> list[Row]:
    """The first that the call deletes from each of the tables with those names."""
    tables = (table for table in space.targets if table.keys and bare_name(table.name) in names)
    emptied = (table for table in tables if not _rows(outcome, table.name, "new"))
    return [Row(table, each) for table in emptied for each in _rows(outcome, table.name, "old")[:1]]


def failing_delete(
    calls: BothCalls, scenario: Scenario, writes: tuple[int, int], children: Sequence[tuple[Row, Row]]
) -> Interruption | None:
    """A row that another session adds to one that is being deleted, and on which only the patch's call fails."""

    def failure(side: ReplaySide, its_writes: int, parent: Row, child: Row) -> Interruption | None:
        for hold in range(1, min(its_writes, MOST_WRITES) + 1):
            with held_before(hold, side, scenario) as callers:
                callers.start(calls.command(scenario))
                is_added = side.store.insert_meanwhile(child, parent)
            if is_added and (error := _error_in(callers.replies[0])):
                return Interruption(hold, {child.table.name: dict(child.values)}, f'"{error}')
        return None

    for pair in children[:_MOST_CHILDREN]:
        if (seen := failure(calls.patch, writes[1], *pair)) and not failure(calls.base, writes[0], *pair):
            return seen
    return None


def _error_in(reply: CallReply) -> str:
    """In a race, a framework's error shows only as its page."""
    if reply.raised:
        return f"{reply.raised}: {reply.message}"
    return "HTTP 500" if is_response(reply.result) and reply.result["status"] == "500" else ""


def needs_no_lock(
    calls: BothCalls, scenario: Scenario, its_writes: int, rows: Sequence[Row], space: DataSpace, noise: Noise
) -> bool:
    """Whether the patch's call ends alike if one of the rows changes before it begins, or only after it has read it.

    Then it does not act on what it read, as when a guarded UPDATE has replaced a locked read.
    """
    writes = [(row, name, value) for row in rows for name in _plain_columns(row) for value in _others(row, name, space)]
    if not (writes and all(row.table.keys for row in rows)) or len(writes) > _MOST_TRIES or its_writes > MOST_WRITES:
        return False

    def ending(hold: int, write: _Write) -> JsonValue:
        made, reply = _with_writes_meanwhile(calls, calls.patch, scenario, hold, [write])
        tables = calls.changes(calls.patch)[0]
        return {"returns": reply.result, "raises": reply.raised, "tables": tables} if made else None

    for write in writes:
        if early := ending(0, write):
            endings = (ending(hold, write) for hold in range(1, its_writes + 1))
            if any(late and differences(early, late, noise) for late in endings):
                return False
    return True


def _plain_columns(row: Row) -> list[str]:
    """Those that are no key and no reference."""
    fixed = {*row.table.linking_columns, *(name for key in row.table.keys for name in key)}
    return [name for name in row.table.columns if name in row.values and name not in fixed]


def _others(row: Row, name: str, space: DataSpace) -> list[Value]:
    pool = space.pools[row.table][name]
    values = [*pool.exact[:2], *pool.plain[:3], *pool.edges[:2], *[None] * row.table.columns[name].nullable]
    return [value for value in dict.fromkeys(values) if value != row.values[name]]


def _is_undone(write: _Write, rows: Sequence[StoredRow]) -> bool:
    row, column, _ = write
    names = [*row.table.keys[0], column]
    return any(all(each.get(name) == row.values[name] for name in names) for each in rows)
