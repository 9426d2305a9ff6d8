"""Walks the interleavings of two transactions, those with the fewest changes of side first.

It knows nothing of what the two sides are. The caller runs each schedule, and reports the choices that it met.
"""

import heapq
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from harness.core.race import Side

SIDES: tuple[Side, Side] = ("A", "B")
Plan = tuple[Side, ...]
"""Which side moves at each choice. Past its end, whoever moved last goes on for as long as it can."""


@dataclass(frozen=True)
class ScheduleState:
    """All that decides how a schedule goes on.

    Until it commits, waits or lets a lock go, a transaction's statements commute with the other side's. So two
    schedules have the same future once each side has made the same moves, with those events in the same places.
    """

    moves: tuple[int, int]
    events: tuple[tuple[Side, int, int], ...]


@dataclass(frozen=True)
class Choice:
    """A point at which either side could have moved, and the side that did."""

    state: ScheduleState
    side: Side


class _Run(Protocol):
    @property
    def choices(self) -> Sequence[Choice]: ...


_AnyRun = TypeVar("_AnyRun", bound=_Run)


def interleavings(follow: Callable[[Plan], _AnyRun], *, every_order: bool) -> Iterator[_AnyRun]:
    """Make each choice once in each state: about n * m schedules. With `every_order`, make it after every past."""
    made: set[object] = set()
    queue: list[tuple[int, int, Plan, object]] = [(0, 0, (), None)]
    arrival = itertools.count(1)

    def identity(past: Plan, choice: Choice) -> object:
        return (past, choice.side) if every_order else choice

    while queue:
        *_, plan, reason = heapq.heappop(queue)
        if reason in made:
            continue
        made.add(reason)
        yield (run := follow(plan))
        past: Plan = ()
        for choice in run.choices:
            made.add(identity(past, choice))
            other = Choice(choice.state, next(side for side in SIDES if side != choice.side))
            if identity(past, other) not in made:
                branch = (*past, other.side)
                switches = sum(a != b for a, b in itertools.pairwise(branch))
                heapq.heappush(queue, (switches, next(arrival), branch, identity(past, other)))
            past = (*past, choice.side)
