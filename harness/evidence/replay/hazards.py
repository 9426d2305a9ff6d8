"""What only shows when a call is interrupted: by a write that fails, or by a second call."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum

from pydantic import JsonValue

from harness.dialects.objects import bare_name
from harness.evidence.replay.differences import Noise, differences, noise_between
from harness.evidence.replay.interfaces import NotReplayable
from harness.evidence.replay.messages import CallCommand, CallReply, OtherCommand
from harness.evidence.replay.sides import BothCalls, CallOutcome, ReplaySide, Scenario

MOST_WRITES = 12
"""Of one call, that are failed or held in turn. Any later ones mostly repeat these."""
_DEADLOCK = "40P01"
# After these the caller is expected to try again.
_CLEAN_ABORTS = ("40001", "55P03")
_BY_ANOTHER_SESSION = {
    "23505": "a duplicate key",
    "23503": "a reference to a row that is gone",
    "40001": "a serialization failure",
    _DEADLOCK: "a deadlock",
}
_STALL_SECONDS = 20
_POLL_SECONDS = 0.002


@dataclass(frozen=True)
class Interruption:
    write: int
    before: JsonValue
    after: JsonValue
    in_other_order: bool = False
    rival: str = ""


class _Harm(IntEnum):
    """Of an outcome that no serial order gives."""

    NONE = 0
    OTHER_ANSWER = 1
    ERROR = 2
    OTHER_ROWS = 3


def half_done(
    calls: BothCalls, scenario: Scenario, whole: tuple[CallOutcome, CallOutcome], noise: Noise
) -> Interruption | None:
    """A write whose failure leaves a part of the patch's work committed, where the base leaves no such part."""
    partial: tuple[dict[int, JsonValue], dict[int, JsonValue]] = ({}, {})
    for write in range(1, min(max(each.writes for each in whole), MOST_WRITES) + 1):
        for found, outcome, complete in zip(partial, calls.run(scenario, fail=write) or (), whole, strict=False):
            known = [{}, complete.tables, *found.values()]
            if not any(_are_alike(outcome.tables, each, noise) for each in known):
                found[write] = outcome.tables
    old, new = partial
    for write, tables in new.items() if len(new) > len(old) else ():
        if not any(_are_alike(tables, each, noise) for each in old.values()):
            return Interruption(write, old.get(write, {}), tables)
    return None


def no_longer_survived(calls: BothCalls, scenario: Scenario, writes: int) -> Interruption | None:
    """A refusal that another session can cause, which the base deals with and the patch lets through."""
    for write, sqlstate in itertools.product(range(1, min(writes, MOST_WRITES) + 1), _BY_ANOTHER_SESSION):
        if outcomes := calls.run(scenario, fail=write, sqlstate=sqlstate):
            old, new = (each.reply for each in outcomes)
            if new.raised and not (old.raised or old.problem):
                return Interruption(write, None, f'"{new.raised}: {_BY_ANOTHER_SESSION[sqlstate]} ({sqlstate})')
    return None


def _are_alike(first: JsonValue, second: JsonValue, noise: Noise) -> bool:
    return not differences({"tables": first}, {"tables": second}, noise)


class Callers:
    """The calls that are under way on one side, in the background."""

    def __init__(self, side: ReplaySide, *, may_block: bool) -> None:
        self._side, self._may_block, self._started = side, may_block, 0
        self.replies: dict[int, CallReply] = {}

    def start(self, command: CallCommand) -> None:
        """It returns once each call has ended, or waits for a lock where that may happen."""
        side, as_a_caller = self._side, {"do": "race", "is_first": not self._started, "is_held": self._may_block}
        # A call may have ended though one of its writes is held, if it does not await that.
        unawaited = side.store.waiting() if self._may_block and len(self.replies) == self._started > 0 else 0
        side.test.send(command.model_copy(update=as_a_caller))
        self._started += 1
        self._wait(lambda: side.store.waiting() - unawaited if self._may_block else 0)

    def finish(self) -> None:
        """Once nothing is held any more."""
        self._wait(lambda: 0)
        if self._may_block:
            self._side.test.send(OtherCommand(do="settle"))
            self._side.test.receive(CallReply)

    def _wait(self, blocked: Callable[[], int]) -> None:
        began, side = time.monotonic(), self._side
        while len(self.replies) + max(blocked(), 0) < self._started:
            if side.test.has_replied(_POLL_SECONDS):
                reply = side.test.receive(CallReply)
                self.replies[reply.caller] = reply
            elif time.monotonic() - began > _STALL_SECONDS:
                raise NotReplayable("a call in another thread waits for something outside the database")


@contextmanager
def held_before(write: int, side: ReplaySide, scenario: Scenario, seed: int = 0) -> Iterator[Callers]:
    """Loads the rows. The call that gets to that write waits there until the block ends. With 0, none does."""
    if not side.load(scenario.tables, hold=write, seed=seed):
        raise NotReplayable("its rows did not load again")
    callers = Callers(side, may_block=bool(write))
    try:
        yield callers
    finally:
        side.store.release()
    callers.finish()


@dataclass(frozen=True)
class SecondCall:
    """By default, the same call as the first."""

    in_other_order: bool = False
    rival: str = ""


_Played = tuple[list[CallReply], JsonValue]
"""The replies by caller, and what was committed."""


@dataclass
class CallRaces:
    """Two calls at once: the first waits before one of its writes, while the second goes as far as it can."""

    calls: BothCalls
    noise: Noise
    schedules: int = 0

    def new_anomaly(self, scenario: Scenario, writes: tuple[int, int], second: SecondCall) -> Interruption | None:
        """An outcome of the patch's that no serial order gives, where the base has none as bad. `writes` is by side."""
        if not self._only_on_the_patch(scenario, writes, second):
            return None
        # These rows may lead to random values that the test's did not, and a write that nobody awaits may come late.
        self.learn_noise(scenario, second)
        return self._only_on_the_patch(scenario, writes, second)

    def _only_on_the_patch(
        self, scenario: Scenario, writes: tuple[int, int], second: SecondCall
    ) -> Interruption | None:
        on_base = None
        for harm, seen in self._anomalies(self.calls.patch, scenario, writes[1], second):
            if on_base is None:
                harms = (each for each, _ in self._anomalies(self.calls.base, scenario, writes[0], second))
                on_base = max(harms, default=_Harm.NONE)
            if harm > on_base:
                return seen
            if on_base is _Harm.OTHER_ROWS:
                break
        return None

    def writes_of(self, rival: str, scenario: Scenario, tables: Set[str]) -> int:
        """How many it makes by itself. 0 unless it changes one of those tables, and ends well on both sides."""
        counts = []
        for side in (self.calls.patch, self.calls.base):
            with held_before(0, side, scenario) as callers:
                callers.start(self.calls.command(scenario, rival=rival))
            changed, writes = self.calls.changes(side)
            if callers.replies[0].problem or callers.replies[0].raised or tables.isdisjoint(map(bare_name, changed)):
                return 0
            counts.append(writes)
        return max(counts)

    def _anomalies(
        self, side: ReplaySide, scenario: Scenario, writes: int, second: SecondCall
    ) -> Iterator[tuple[_Harm, Interruption]]:
        is_twin = second == SecondCall()
        orders = ((0, 1),) if is_twin else ((0, 1), (1, 0))
        serial = [self._play(side, scenario, order, 0, second) for order in orders]
        for order, write in itertools.product(orders, range(1, min(writes, MOST_WRITES) + 1)):
            self.schedules += 1
            replies, tables = seen = self._play(side, scenario, order, write, second)
            if any(reply.sqlstate in _CLEAN_ABORTS for reply in replies):
                continue
            # Two callers with the same arguments can stand in for each other.
            options = [seen, (replies[::-1], tables)] if is_twin else [seen]
            is_serial = any(self._is_same(option, each) for option in options for each in serial)
            if not is_serial or any(reply.sqlstate == _DEADLOCK for reply in replies):
                rival = second.rival and (replies[1].call or second.rival)
                shown = Interruption(write, _shown(*serial[0]), _shown(*seen), second.in_other_order, rival)
                yield self._harm(seen, serial), shown

    def _harm(self, seen: _Played, serial: Sequence[_Played]) -> _Harm:
        replies, tables = seen
        if {each.raised for each in replies} - {"", *(each.raised for own, _ in serial for each in own)}:
            return _Harm.ERROR  # Its caller is told, so the rows that it did not write are no further harm.
        is_stored_alike = any(_are_alike(tables, own, self.noise) for _, own in serial)
        return _Harm.OTHER_ANSWER if is_stored_alike else _Harm.OTHER_ROWS

    def _is_same(self, first: _Played, second: _Played) -> bool:
        for a, b in zip(first[0], second[0], strict=True):
            found = differences({"returns": a.result}, {"returns": b.result}, self.noise)
            # Two callers draw their random numbers in turns, and a page holds some.
            if a.raised != b.raised or any(each.words is None for each in found):
                return False
        return _are_alike(first[1], second[1], self.noise)

    def learn_noise(self, scenario: Scenario, second: SecondCall) -> None:
        """A rival has values of its own that differ from run to run, such as the server's time."""
        seen = [self._play(self.calls.patch, scenario, (0, 1), 0, second, seed) for seed in (0, 1)]
        for caller in (0, 1):
            first, again = ({"returns": replies[caller].result, "tables": tables} for replies, tables in seen)
            self.noise |= noise_between(first, again).in_any_run

    def _play(
        self, side: ReplaySide, scenario: Scenario, order: tuple[int, int], hold: int, second: SecondCall, seed: int = 0
    ) -> _Played:
        """Without `hold`, one call follows the other."""
        with held_before(hold, side, scenario, seed) as callers:
            for caller in order:
                callers.start(self.calls.command(scenario, caller=caller, seed=seed, **vars(second) if caller else {}))
        replies = [callers.replies[caller] for caller in (0, 1)]
        if problem := next((reply.problem for reply in replies if reply.problem and not hold), None):
            raise NotReplayable(problem)
        return replies, self.calls.changes(side)[0]


def _shown(replies: list[CallReply], tables: JsonValue) -> JsonValue:
    calls = {
        label: {"raises": f'"{reply.raised}: {reply.message}'} if reply.raised else {"returns": reply.result}
        for label, reply in zip(("one call", "the other"), replies, strict=True)
    }
    return {**calls, "tables": tables}  # type: ignore[dict-item]
