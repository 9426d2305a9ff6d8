"""Chooses the scenarios on which a call is made to fail or is raced, and does that once the search has ended."""

from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, field, replace

from harness.core.kinds import FindingKind
from harness.dialects.objects import bare_name
from harness.evidence.deadline import Deadline
from harness.evidence.replay.differences import Noise
from harness.evidence.replay.hazards import (
    MOST_WRITES,
    CallRaces,
    Interruption,
    SecondCall,
    half_done,
    no_longer_survived,
)
from harness.evidence.replay.interfaces import NotReplayable
from harness.evidence.replay.judge import CallJudge, Outcomes
from harness.evidence.replay.other_writer import deleted_rows, failing_delete, lost_write, needs_no_lock
from harness.evidence.replay.scenarios import Scenarios
from harness.evidence.replay.sides import BothCalls, Scenario
from harness.sql.parse import Sql

_MOST_EDGES = 2
_LONG_WALKS, _MOST_WALKS, _MOST_REPEATS = 4, 64, 12
_Tried = tuple[Scenario, Outcomes]


@dataclass(frozen=True)
class InterruptedCall:
    kind: FindingKind
    aspect: str
    scenario: Scenario
    outcomes: Outcomes
    """Of the call when it is left alone."""
    seen: Interruption


@dataclass
class Interruptions:
    calls: BothCalls
    judge: CallJudge
    rivals: Callable[[Set[str]], Sequence[str]]
    unlocked: frozenset[str] = frozenset()
    """The tables that the patch no longer locks, until that is shown not to matter."""
    failed_writes: int = 0
    schedules: int = 0
    unraced: str = ""
    _writing: dict[tuple[int, int, int], _Tried] = field(default_factory=dict)
    """The first scenario for each number of changed tables, of the patch's writes and of the base's."""
    _edges: dict[tuple[object, ...], Scenario] = field(default_factory=dict)
    """Those on which a second call goes another way than the first, as with the last seat. Races show there."""
    _walks: int = 0

    def consider(self, scenario: Scenario, outcomes: Outcomes) -> None:
        """Right after the call was made on it."""
        old, new = outcomes
        if new.tables:
            self._writing.setdefault((len(new.tables), min(new.writes, MOST_WRITES), old.writes), (scenario, outcomes))
        if new.tables and old.writes and len(self._edges) < _MOST_EDGES and self._walks < _MOST_WALKS:
            self._walks += 1
            self._look_for_an_edge(scenario, outcomes, _MOST_REPEATS if self._walks <= _LONG_WALKS else 1)

    def _look_for_an_edge(self, scenario: Scenario, outcomes: Outcomes, repeats: int) -> None:
        """Call it again and again, as until the stock runs out. The edge lies before the last call that still works."""
        first = (*outcomes[1].reply.lines, "")
        for _ in range(repeats):
            # Rows that the calls added would collide with the next ones' keys.
            written, _ = self.calls.patch.store.written()
            updated = {name: rows for name, rows in written.items() if len(rows) == len(scenario.tables[name])}
            reply = self.calls.once_more(scenario).reply
            if (way := (*reply.lines, reply.raised)) != first:
                self._edges.setdefault(way, scenario)
                return
            scenario = replace(scenario, tables={**scenario.tables, **updated})

    def hazards(self, scenarios: Scenarios, deadline: Deadline) -> Iterator[InterruptedCall]:
        """At most one of each kind."""
        half = race = None
        unlocked, for_rivals = self.unlocked, []
        for scenario, outcomes in self._chosen():
            deadline.check()
            again = self.calls.run(scenario, seed=1)
            noise = self.judge.noise | self.judge.noise_of(outcomes, again or outcomes).in_any_run
            if scenario.keys == scenarios.own.keys:
                for_rivals.append((scenario, outcomes, noise))
            if not half and outcomes[1].writes > 1:
                self.failed_writes += min(outcomes[1].writes, MOST_WRITES)
                if half := half_done(self.calls, scenario, outcomes, noise):
                    yield InterruptedCall("atomicity", "tables", scenario, outcomes, half)
            if not (race or self.unraced) and (race := self._race(scenario, outcomes, scenarios, noise)):
                yield race
        # These come last, since a function that is called with borrowed arguments may never return.
        if for_rivals and not (race or self.unraced):
            yield from self._against_rivals(*for_rivals[0], unlocked, deadline)

    def unhandled(self) -> Iterator[InterruptedCall]:
        """For sides that send the same statements. Otherwise the patch may have ruled the refusal out."""
        for scenario, (old, new) in list(self._writing.values())[:1]:
            if old.writes == new.writes and (seen := no_longer_survived(self.calls, scenario, new.writes)):
                yield InterruptedCall("error", "raises", scenario, (old, new), seen)

    def _against_rivals(
        self, scenario: Scenario, outcomes: Outcomes, noise: Noise, unlocked: Set[str], deadline: Deadline
    ) -> Iterator[InterruptedCall]:
        tables, races = {*unlocked, *map(bare_name, outcomes[1].tables)}, CallRaces(self.calls, noise)
        try:
            for rival in self.rivals(tables):
                deadline.check()
                if its_writes := races.writes_of(rival, scenario, tables):
                    races.learn_noise(scenario, second := SecondCall(rival=rival))
                    old, new = (max(each.writes, its_writes) for each in outcomes)
                    if seen := races.new_anomaly(scenario, (old, new), second):
                        yield InterruptedCall("race", "two calls", scenario, outcomes, seen)
                        return
        except NotReplayable as error:
            self.unraced = f"against the project's other functions, {error}"
        finally:
            self.schedules += races.schedules

    def _chosen(self) -> list[_Tried]:
        """The first that writes, which is mostly the test's own, the two that change most, and the edges."""
        # Where only the patch writes, that is the difference, and it has been found.
        writing = {counts: each for counts, each in self._writing.items() if counts[2]} or self._writing
        chosen = [*list(writing)[:1], *sorted(writing, reverse=True)[:2]]
        edges = [(each, outcomes) for each in self._edges.values() if (outcomes := self.calls.run(each))]
        return [*(writing[counts] for counts in dict.fromkeys(chosen)), *edges]

    def _race(
        self, scenario: Scenario, outcomes: Outcomes, scenarios: Scenarios, noise: Noise
    ) -> InterruptedCall | None:
        races, writes = CallRaces(self.calls, noise), (outcomes[0].writes, outcomes[1].writes)
        try:
            for second in (SecondCall(), SecondCall(in_other_order=True)):
                if seen := races.new_anomaly(scenario, writes, second):
                    return InterruptedCall("race", "two calls", scenario, outcomes, seen)
            if seen := lost_write(self.calls, scenario, outcomes, scenarios.space):
                return InterruptedCall("race", "another writer", scenario, outcomes, seen)
            doomed = deleted_rows(outcomes[1], self.unlocked, scenarios.space)
            if children := [(row, child) for row in doomed for child in scenarios.children_of(row, scenario)]:
                # What a lock before a DELETE keeps out is a new reference, which no other value stands for.
                seen = failing_delete(self.calls, scenario, writes, children)
                return InterruptedCall("race", "a new reference", scenario, outcomes, seen) if seen else None
            if self.unlocked and scenario.tables == scenarios.own.tables:
                rows = [row for row in scenarios.rows_of(scenario).rows if bare_name(row.table.name) in self.unlocked]
                if needs_no_lock(self.calls, scenario, writes[1], rows, scenarios.space, noise):
                    self.unlocked = frozenset()
        except NotReplayable as error:
            self.unraced = str(error)
        finally:
            self.schedules += races.schedules
        return None


def no_longer_locked(before: Sequence[Sql], after: Sequence[Sql]) -> frozenset[str]:
    """The tables that the base locked, and that the patch reads before it has locked or written anything there."""
    unlocked = frozenset[str]()
    locked = {table for each in before if each.locks for table in each.reads}
    deleted = {table for each in after if each.kind == "delete" for table in each.writes}
    never_locked = locked - {table for each in after if each.locks for table in each.reads}
    for each in after:
        if each.is_read and not each.locks:
            is_new = each.shape not in {old.shape for old in before}
            unlocked |= each.reads & (locked if is_new else locked & never_locked & deleted)
        locked -= each.tables if each.locks or each.writes else set()
    return unlocked
