"""What only shows when a call is interrupted: by a write that fails, or by a second call."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import JsonValue

from harness.evidence.replay.differences import Noise, differences
from harness.evidence.replay.interfaces import NotReplayable
from harness.evidence.replay.messages import CallReply
from harness.evidence.replay.sides import BothCalls, CallOutcome, ReplaySide, Scenario

MOST_WRITES = 12
"""Of one call, that are failed or held in turn. Any later ones mostly repeat these."""
_DEADLOCK = "40P01"
# After these the caller is expected to try again.
_CLEAN_ABORTS = ("40001", "55P03")
STALL_SECONDS = 20
POLL_SECONDS = 0.002


@dataclass(frozen=True)
class Interruption:
    write: int
    before: JsonValue
    after: JsonValue
    in_other_order: bool = False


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


def _are_alike(first: JsonValue, second: JsonValue, noise: Noise) -> bool:
    return not differences({"tables": first}, {"tables": second}, noise)


@dataclass
class CallRaces:
    """Two calls at once: the first waits before one of its writes, while the second goes as far as it can."""

    calls: BothCalls
    noise: Noise
    schedules: int = 0

    def new_anomaly(self, scenario: Scenario, writes: tuple[int, int]) -> Interruption | None:
        """An outcome of the patch's that no serial order gives, where the base has none. `writes` has each side's."""
        for in_other_order in (False, True):
            new = next(self._anomalies(self.calls.patch, scenario, writes[1], in_other_order), None)
            if new and not any(self._anomalies(self.calls.base, scenario, writes[0], in_other_order)):
                return new
        return None

    def _anomalies(
        self, side: ReplaySide, scenario: Scenario, writes: int, in_other_order: bool
    ) -> Iterator[Interruption]:
        orders = ((0, 1), (1, 0)) if in_other_order else ((0, 1),)
        serial = [self._play(side, scenario, order, 0, in_other_order) for order in orders]
        for order, write in itertools.product(orders, range(1, min(writes, MOST_WRITES) + 1)):
            self.schedules += 1
            replies, tables = seen = self._play(side, scenario, order, write, in_other_order)
            if any(reply.sqlstate in _CLEAN_ABORTS for reply in replies):
                continue
            # Two callers with the same arguments can stand in for each other.
            options = [seen] if in_other_order else [seen, (replies[::-1], tables)]
            is_serial = any(self._is_same(option, each) for option in options for each in serial)
            if not is_serial or any(reply.sqlstate == _DEADLOCK for reply in replies):
                yield Interruption(write, _shown(*serial[0]), _shown(*seen), in_other_order)

    def _is_same(self, first: tuple[list[CallReply], JsonValue], second: tuple[list[CallReply], JsonValue]) -> bool:
        for a, b in zip(first[0], second[0], strict=True):
            found = differences({"returns": a.result}, {"returns": b.result}, self.noise)
            # Two callers draw their random numbers in turns, and a page holds some.
            if a.raised != b.raised or any(each.words is None for each in found):
                return False
        return _are_alike(first[1], second[1], self.noise)

    def _play(
        self, side: ReplaySide, scenario: Scenario, order: tuple[int, int], hold: int, in_other_order: bool
    ) -> tuple[list[CallReply], JsonValue]:
        """The replies by caller, and what was committed. Without `hold`, one call follows the other."""
        if not side.load(scenario.tables, hold=hold):
            raise NotReplayable("its rows did not load again")
        replies: dict[int, CallReply] = {}

        def wait_until(ended_or_blocked: int, *, may_block: bool) -> None:
            started = time.monotonic()
            while len(replies) + (side.store.waiting() if may_block else 0) < ended_or_blocked:
                if side.test.has_replied(POLL_SECONDS):
                    reply = side.test.receive(CallReply)
                    replies[reply.caller] = reply
                elif time.monotonic() - started > STALL_SECONDS:
                    raise NotReplayable("two calls at once wait for each other outside the database")

        try:
            for started, caller in enumerate(order, 1):
                other = in_other_order and caller == 1
                side.test.send(
                    self.calls.command(scenario, do="race", caller=caller, is_first=started == 1, in_other_order=other)
                )
                wait_until(started, may_block=bool(hold))
        finally:
            side.store.release()
        wait_until(len(order), may_block=False)
        if problem := next((reply.problem for reply in replies.values() if reply.problem and not hold), None):
            raise NotReplayable(problem)
        return [replies[0], replies[1]], self.calls.changes(side)[0]


def _shown(replies: list[CallReply], tables: JsonValue) -> JsonValue:
    calls = {
        label: {"raises": f'"{reply.raised}: {reply.message}'} if reply.raised else {"returns": reply.result}
        for label, reply in zip(("one call", "the other"), replies, strict=True)
    }
    return {**calls, "tables": tables}  # type: ignore[dict-item]
