"""Finds the test's call that reaches the change, and searches from there."""

from collections.abc import Callable, Set

from harness.core.replay import Line, Replay
from harness.evidence.deadline import Deadline
from harness.evidence.replay.interfaces import NotReplayable, RowStore, StoppedTest
from harness.evidence.replay.messages import OtherCommand, StoppedCall
from harness.evidence.replay.search import ChangedCode, ReplaySearch
from harness.evidence.replay.sides import BothCalls, ReplaySide, Scenario

_MOST_STOPS = 12


def replay(
    tests: tuple[StoppedTest, StoppedTest],
    open_store: Callable[[StoppedTest], RowStore],
    code: ChangedCode,
    stop_lines: tuple[Set[Line], Set[Line]],
    deadline: Deadline,
) -> Replay:
    """The base's process comes first. Raises `NotReplayable`.

    The first call that runs one of its side's `stop_lines` is replayed. Without any, that is the very first.
    """
    sides: list[ReplaySide] = []
    for _ in range(_MOST_STOPS):
        old_stop, stop = (test.receive(StoppedCall) for test in tests)
        if problem := stop.problem or old_stop.problem:
            raise NotReplayable(problem)
        base, patch = sides = sides or [ReplaySide(test, open_store(test)) for test in tests]
        for side in sides:
            if stop.cache_tables and side.store.has_transactions:
                side.store.ignore(stop.cache_tables)
            side.defaults = side.store.snapshot()
        base.store.number_like(patch.store)
        calls = BothCalls(base, patch, stop.arguments)
        own = Scenario(patch.defaults, [each.key for each in stop.references], stop.clock)
        if not (first := calls.run(own)):
            raise NotReplayable("the base's schema refuses the rows that the test makes")
        if problem := first[0].reply.problem or first[1].reply.problem:
            raise NotReplayable(problem)
        if not any(stop_lines) or any(
            lines & set(each.reply.lines) for lines, each in zip(stop_lines, first, strict=True)
        ):
            return ReplaySearch(calls, stop, own, code, deadline).run(first)
        for side in sides:
            side.load(side.defaults)
            side.test.send(OtherCommand(do="resume"))
    raise NotReplayable(f"none of the test's first {_MOST_STOPS} calls reaches the change")
