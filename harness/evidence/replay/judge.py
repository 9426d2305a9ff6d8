"""Decides whether the two sides really differ on a scenario, or only seem to."""

import re
from collections import defaultdict
from collections.abc import Set
from dataclasses import replace

from harness.evidence.replay.differences import (
    Noise,
    TreeDifference,
    differences,
    noise_between,
    without_new_columns,
    words_in,
)
from harness.evidence.replay.sides import BothCalls, CallOutcome, Scenario

Outcomes = tuple[CallOutcome, CallOutcome]
_WORD = re.compile(r"\w")


class CallJudge:
    def __init__(self, calls: BothCalls, wording: Set[str]) -> None:
        self._calls, self._wording = calls, wording
        self.noise = Noise()
        """The places that were seen to differ by chance, so that they are not looked into again."""
        self.base_sorts = False
        """Unless the base asks for an order somewhere, any order is as good as another."""
        self._text_edits: dict[str, set[frozenset[str] | None]] = defaultdict(set)
        """By aspect, the words in which the sides differed on each data set. None where they were equal."""
        self._rewordings: set[tuple[str, frozenset[str] | None]] = set()

    def apparent(self, scenario: Scenario, outcomes: Outcomes, noise: Noise | None = None) -> list[TreeDifference]:
        old, new = (each.reply for each in outcomes)
        if old.problem or new.problem:
            return []
        if old.raised != new.raised:
            # Rows that crash both sides are rows that the application does not write.
            was, now = [f'"{each.raised}: {each.message}' if each.raised else None for each in (old, new)]
            return [] if old.is_crash and new.is_crash else [TreeDifference("error", ("raises",), was, now)]
        before, after = (each.aspects for each in outcomes)
        if old.to_mocks is None:
            after["mocks"] = None
        if before == after:
            return []
        if added := self._calls.new_columns:
            after["returns"] = without_new_columns(after["returns"], before["returns"], added)
        cells = (cell for rows in scenario.tables.values() for row in rows for cell in row.values() if cell)
        wording = self._wording - {word for cell in cells for word in words_in(cell[:200])} if self._wording else set()
        if outcomes[0].writes != outcomes[1].writes:
            before["arguments"] = after["arguments"] = None
        found = differences(before, after, self.noise | (noise or Noise()), wording)
        return [each for each in found if each.kind != "order" or self.base_sorts]

    def confirmed(self, scenario: Scenario) -> tuple[list[TreeDifference], Scenario, Outcomes] | None:
        """What still differs with other random numbers, and with the rows stored in reverse."""
        backwards = replace(scenario, tables=self._calls.patch.store.in_reverse(scenario.tables))
        first, again, turned = (
            self._calls.run(each, seed, exactly=True) for each, seed in ((scenario, 0), (scenario, 1), (backwards, 0))
        )
        if not (first and again and turned) or any(
            a.reply.raised != b.reply.raised for a, b in zip(first, again, strict=True)
        ):
            return None
        noise = self.noise_of(first, again)
        # The base itself may leave something to the order of the rows, such as which of two comes first.
        left_open = self.apparent(scenario, (first[0], turned[0]), noise)
        unsorted = {each.path[0] for each in left_open if each.kind == "order"}
        undecided = {each.path[0] for each in left_open if each.kind != "order"}
        if any(each.kind == "order" for own in (first, turned) for each in self.apparent(scenario, own, noise)):
            unsorted |= self._left_to_the_planner(scenario, first[0], noise)
        for its_scenario, outcomes in ((scenario, first), (backwards, turned)):
            found = [each for each in self.apparent(scenario, outcomes, noise) if each.path[0] not in undecided]
            if found := [each for each in found if not (each.kind == "order" and each.path[0] in unsorted)]:
                return found, its_scenario, outcomes
        if not self.apparent(scenario, first, noise):
            self.noise |= Noise(noise.paths)
        return None

    def _left_to_the_planner(self, scenario: Scenario, usual: CallOutcome, noise: Noise) -> set[str]:
        """The aspects whose order on the base depends on the plan. The two sides' servers need not choose the same."""
        others = [self._calls.run(scenario, exactly=True) for _ in self._calls.base.store.other_plans()]
        found = (each for other in others if other for each in self.apparent(scenario, (usual, other[0]), noise))
        return {each.path[0] for each in found if each.kind == "order"}

    @staticmethod
    def noise_of(first: Outcomes, again: Outcomes) -> Noise:
        return noise_between(first[0].aspects, again[0].aspects) | noise_between(first[1].aspects, again[1].aspects)

    def is_about_data(self, difference: TreeDifference, outcomes: Outcomes) -> bool:
        """Texts that differ alike on every data set differ in their wording, as far as anyone can tell."""
        if difference.words is None:
            return True
        aspect = difference.path[0]
        self._text_edits[aspect].add(edit := self._edited_words(aspect, outcomes))
        # A row may happen to hold a word of the patch's, which was then not taken for wording.
        return len(self._text_edits[aspect]) > 1 and (aspect, edit) not in self._rewordings

    def note_equal_texts(self, outcomes: Outcomes) -> None:
        """For a data set on which the change ran and nothing differed, but perhaps the patch's own words."""
        for aspect, value in outcomes[1].aspects.items():
            if value and _WORD.search(str(value)):
                edit = self._edited_words(aspect, outcomes) or None
                self._text_edits[aspect].add(edit)
                self._rewordings.add((aspect, edit))

    def _edited_words(self, aspect: str, outcomes: Outcomes) -> frozenset[str]:
        before, after = (each.aspects[aspect] for each in outcomes)
        found = differences({aspect: before}, {aspect: after}, self.noise)
        return frozenset(word for each in found for word in each.words or ())
