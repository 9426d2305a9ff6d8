"""Walks the interleavings of two scripts, those with the fewest changes of side first."""

import heapq
import itertools
import re
from collections.abc import Iterator, Sequence

from harness.core.race import Side
from harness.evidence.race.client import Script
from harness.evidence.race.stage import SIDES, Choice, Play, Stage

# With these, a statement sees the other side's locks without waiting for them, so no two statements surely commute.
SEES_LOCKS = re.compile(r"SKIP\s+LOCKED|NOWAIT|pg_try_advisory|pg_locks|lock_timeout", re.IGNORECASE)


def interleavings(stage: Stage, scripts: Sequence[Script], *, every_order: bool) -> Iterator[Play]:
    """Make each choice once in each situation: about n * m schedules. With `every_order`, make it after every past."""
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
        play = stage.play(scripts, plan)
        yield play
        for depth, choice in enumerate(play.choices):
            past = play.plan[:depth]
            made.add(identity(past, choice))
            other = Choice(choice.situation, next(side for side in SIDES if side != choice.side))
            if identity(past, other) not in made:
                branch = (*past, other.side)
                switches = sum(a != b for a, b in itertools.pairwise(branch))
                heapq.heappush(queue, (switches, next(arrival), branch, identity(past, other)))
