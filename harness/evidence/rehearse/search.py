"""Tries a migration on data sets, shrinks the rows that show each hazard, and puts the result together."""

import itertools
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from harness.core.rehearsal import Hazard, Rehearsal, StatementEffect
from harness.evidence.deadline import Deadline, OutOfTime, until_out_of_time
from harness.evidence.generator.shrinking import shrink
from harness.evidence.generator.tables import DataSet

_CONFIRMATIONS = 2
"""A symptom that so many confirming runs have not repeated is a quirk of the quick ones."""


@dataclass(frozen=True)
class Symptom:
    """A hazard as one run showed it. Two are equal if they have one cause, whichever rows showed them."""

    cause: tuple[Hashable, ...]
    hazard: Hazard = field(compare=False)
    file: str = field(default="", compare=False)


class HazardSearch(ABC):
    """A database's half says how to run the migration on rows, and what harm that did."""

    shrink_steps = math.inf
    """How many runs may go into making one witness smaller."""

    def __init__(self, deadline: Deadline) -> None:
        self.deadline = deadline
        self.tried: list[DataSet] = []
        """Those that the schema accepted."""
        self.found: list[Symptom] = []
        self.ignored: set[Symptom] = set()
        self.shortfalls: list[str] = []
        self._confirmations = Counter[Symptom]()

    @abstractmethod
    def sql(self, data: DataSet) -> str:
        """The statements that load the rows."""

    @abstractmethod
    def symptoms(self, data: DataSet) -> Sequence[Symptom] | None:
        """From a quick run. None if the schema refuses the rows."""

    @abstractmethod
    def confirmed(self, data: DataSet, suspected: Symptom) -> Iterable[Symptom]:
        """From a run as the deploy would make it, each with its line and its rows."""

    def run(self, proposals: Iterable[DataSet], most: float = math.inf) -> None:
        seen = set[str]()
        for data in proposals:
            if (rows := self.sql(data)) in seen:
                continue
            if len(seen) >= most:
                limit = f"{most:,} data sets for a migration of this length"
                self.shortfalls.append(f"The search ended at its limit of {limit}, with more left.")
                return
            self.deadline.check()
            seen.add(rows)
            self.examine(data)

    def examine(self, data: DataSet) -> None:
        if (symptoms := self.symptoms(data)) is None:
            return
        self.tried.append(data)
        for symptom in symptoms:
            if self._is_new(symptom) and self._confirmations[symptom] < _CONFIRMATIONS:
                self._confirmations[symptom] += 1
                self._shrink_and_confirm(data, symptom)

    def result(
        self,
        file: str,
        effects: list[StatementEffect],
        shortfalls: Iterable[str],
        locks: Iterable[Hazard] = (),
        callers: Iterable[Hazard] = (),
    ) -> Rehearsal:
        """With the shortfalls, and the hazards to `locks` and `callers`, that were seen apart from the search."""
        found = (each.hazard for each in self.found if each.file in ("", file))
        return Rehearsal(
            migration=file,
            hazards=sorted([*locks, *found, *callers], key=lambda hazard: hazard.line),
            statements=effects,
            data_sets=len(self.tried),
            shortfalls=[*self.shortfalls, *shortfalls],
        )

    def _is_new(self, symptom: Symptom) -> bool:
        return symptom not in self.found and symptom not in self.ignored

    def _shrink_and_confirm(self, data: DataSet, symptom: Symptom) -> None:
        steps, smallest = itertools.count(), [data]

        def shows(smaller: DataSet) -> bool:
            self.deadline.check_while_shrinking()
            if next(steps) < self.shrink_steps and symptom in (self.symptoms(smaller) or ()):
                smallest.append(smaller)
            return smallest[-1] is smaller

        # What was found stands, even if time runs out before its rows are few.
        late: list[str] = []
        with until_out_of_time(late, self.deadline.statement_seconds):
            if not symptom.hazard.caller:  # Its witness is the caller's statement, without rows.
                shrink(data, shows)
        self.found += filter(self._is_new, self.confirmed(smallest[-1], symptom))
        if late:
            raise OutOfTime(*late)
