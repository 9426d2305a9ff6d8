"""Hides what changes from run to run by itself: clocks, random identifiers, transaction numbers."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from harness.core.race import Row, ScheduleStep
from harness.dialects.postgresql.race.runner import ScheduleRun
from harness.dialects.postgresql.race.snapshots import DatabaseSnapshot, TableRows

_MASK = "<varies>"
_TIME_OR_UUID = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d+)?|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

Bag = Counter[Row]


@dataclass(frozen=True)
class _Column:
    source: str
    index: int


class Masks:
    """Learns, from two runs of one schedule, which columns vary. NULL and the starting values are not masked."""

    def __init__(self, start: DatabaseSnapshot) -> None:
        cells = {cell for table in start.tables.values() for row in table.rows for cell in row}
        self._known = {cell for cell in cells if cell and not _is_the_clock_just_now(cell)}
        self._partly: set[_Column] = set()
        self._wholly: set[_Column] = set()

    def learn(self, one: ScheduleRun, other: ScheduleRun) -> None:
        ours, theirs = _columns(one), _columns(other)
        for column in ours.keys() & theirs.keys():
            if len(ours[column]) == len(theirs[column]) and Counter(ours[column]) != Counter(theirs[column]):
                scrubbed = [Counter(map(_scrub, side[column])) for side in (ours, theirs)]
                (self._partly if scrubbed[0] == scrubbed[1] else self._wholly).add(column)

    def of_step(self, step: ScheduleStep) -> Bag:
        return self._bag(_source(step), step.rows)

    def of_table(self, table: TableRows | None) -> Bag:
        return self._bag(table.name, table.rows) if table else Counter()

    def _bag(self, source: str, rows: Sequence[Row]) -> Bag:
        if not any(column.source == source for column in self._partly | self._wholly):
            return Counter(rows)
        return Counter(tuple(self._mask(_Column(source, n), cell) for n, cell in enumerate(row)) for row in rows)

    def _mask(self, column: _Column, cell: str | None) -> str | None:
        if cell is None or cell in self._known:
            return cell
        if column in self._wholly:
            return _MASK
        return _scrub(cell) if column in self._partly else cell


def _is_the_clock_just_now(cell: str) -> bool:
    """A clock of whole seconds can give a run the very value that it gave a starting row, and the next run another."""
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        return False
    age = datetime.now(UTC) - moment.replace(tzinfo=moment.tzinfo or UTC)
    return ":" in cell and not moment.microsecond and abs(age) < timedelta(minutes=2)


def _scrub(cell: str | None) -> str | None:
    return cell and _TIME_OR_UUID.sub(_MASK, cell)


def _source(step: ScheduleStep) -> str:
    return f"{step.side}:{step.line}:{step.columns}"


def _results(run: ScheduleRun) -> Iterator[tuple[str, Sequence[Row]]]:
    yield from ((_source(step), step.rows) for step in run.steps)
    yield from ((table.name, table.rows) for table in run.snapshot.tables.values())


def _columns(run: ScheduleRun) -> dict[_Column, list[str | None]]:
    columns = defaultdict(list)
    for source, rows in _results(run):
        for row in rows:
            for index, cell in enumerate(row):
                columns[_Column(source, index)].append(cell)
    return columns
