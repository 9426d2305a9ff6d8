"""Walks the interleavings of two scripts, those with the fewest changes of side first."""

import heapq
import itertools
import re
from collections.abc import Iterator, Sequence

from harness.core.race import Side
from harness.evidence.race.client import TransactionScript
from harness.evidence.race.runner import SIDES, Choice, ScheduleRun, ScheduleRunner

# With these, a statement sees the other side's locks without waiting for them, so no two statements surely commute.
SEES_LOCKS = re.compile(r"SKIP\s+LOCKED|NOWAIT|pg_try_advisory|pg_locks|lock_timeout", re.IGNORECASE)


def interleavings(
    runner: ScheduleRunner, scripts: Sequence[TransactionScript], *, every_order: bool
) -> Iterator[ScheduleRun]:
    """Make each choice once in each state: about n * m schedules. With `every_order`, make it after every past."""
    made: set[object] = set()
    queue: list[tuple[int, int, tuple[Side, ...], object]] = [(0, 0, (), None)]
    arrival = itertools.count(1)

    def identity(past: tuple[Side, ...], choice: Choice) -> object:
        return (past, choice.side) if every_order else choice

    while queue:
        *_, plan, reason = heapq.heappop(queue)
        if reason in made:
            continue
        made.add(reason)
        run = runner.run(scripts, plan)
        yield run
        for depth, choice in enumerate(run.choices):
            past = run.plan[:depth]
            made.add(identity(past, choice))
            other = Choice(choice.state, next(side for side in SIDES if side != choice.side))
            if identity(past, other) not in made:
                branch = (*past, other.side)
                switches = sum(a != b for a, b in itertools.pairwise(branch))
                heapq.heappush(queue, (switches, next(arrival), branch, identity(past, other)))
