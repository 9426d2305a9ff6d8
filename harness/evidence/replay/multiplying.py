"""Which rows are worth multiplying, and whether the queries that a call then sends come once for each row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from harness.evidence.deadline import Deadline
from harness.evidence.replay.judge import Outcomes
from harness.evidence.replay.scenarios import Scenarios
from harness.evidence.replay.sides import BothCalls, Scenario

SIZES = (3, 60)
_MOST_NOTABLE = 12
_LEAST_OF_A_PAGE = 5


@dataclass
class Multiplying:
    calls: BothCalls
    reaches_the_change: Callable[[Outcomes], bool]
    deadline: Deadline
    _notable: list[Scenario] = field(default_factory=list)
    """Those that ran a new line, or gave a longer result than any before."""
    _longest_result: int = 0

    def consider(self, scenario: Scenario, outcomes: Outcomes, *, runs_a_new_line: bool) -> None:
        length = len(str(outcomes[1].aspects))
        if runs_a_new_line or length > self._longest_result:
            self._notable.append(scenario)
        self._longest_result = max(self._longest_result, length)

    def asking_most(self, own: Scenario) -> Scenario:
        """The test's own rows may be those that need no query."""
        return max([own, *self._notable[-_MOST_NOTABLE:]], key=self._surplus)

    def tables(self, few: Scenario, scenarios: Scenarios) -> list[str]:
        """Not one in which a second row, such as a user with the same token, keeps the call from its work."""

        def ending(tables: Sequence[str]) -> tuple[bool, str] | None:
            scenario = scenarios.multiplied(few, 2, tables)
            outcomes = self.calls.run(scenario) if scenario else None
            return (self.reaches_the_change(outcomes), outcomes[0].reply.raised) if outcomes else None

        filled = [table.name for table in scenarios.space.targets if few.tables.get(table.name)]
        if ending(filled) in (usual := ending([]), None):
            return filled
        return [table for table in filled if ending([table]) in (usual, None)]

    def grows_with_the_rows(self, few: Scenario, counts: Sequence[Sequence[int]]) -> bool:
        """`counts` holds both sides' numbers of queries for each of the `SIZES`."""
        some, many = (new - old for old, new in counts)
        if many - some >= (SIZES[1] - SIZES[0]) // 2:
            return True
        # A page's size ends the growth early, so it also counts where the first copies show it.
        return many >= max(some, _LEAST_OF_A_PAGE) and some - self._surplus(few) >= SIZES[0] - 1

    def _surplus(self, scenario: Scenario) -> int:
        """How many more queries the patch sends on it than the base."""
        self.deadline.check()
        self.calls.statements()
        self.calls.run(scenario)
        old, new = (sum(each.is_query for each in side) for side in self.calls.statements())
        return new - old
