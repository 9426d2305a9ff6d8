"""The ledger: the list of a task's constraints and parts, each with a quote from the task."""

import re
from collections.abc import Sequence
from typing import Literal

from harness.core.records import Record

ChangeKind = Literal["fix", "feature", "refactor", "speed", "test"]
RuleKind = Literal["only_files", "only_functions", "untouched_files", "no_new_files", "must_exist"]
Invariant = Literal["results", "query_count", "atomicity"]

CHANGING_RESULTS: tuple[ChangeKind, ...] = ("fix", "feature")

_SHORTEST_QUOTE = 6
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


class Rule(Record):
    """A constraint on the patch's shape, which code can enforce."""

    kind: RuleKind
    names: tuple[str, ...] = ()


class Keeps(Record):
    """What a constraint says must stay as it is, which replay can show."""

    what: Invariant
    functions: tuple[str, ...] = ()
    """Empty where it speaks of all the code."""


class LedgerEntry(Record):
    text: str
    quote: str
    rule: Rule | None = None
    keeps: Keeps | None = None
    is_lesson: bool = False

    def __str__(self) -> str:
        if self.is_lesson:
            return f"{self.text} (a lesson from earlier work, which binds a change wherever it applies)"
        return f'{self.text} ("{self.quote}")'


class TaskPart(Record):
    """One part of a request that has several."""

    kind: ChangeKind
    text: str
    quote: str
    case: str = ""
    """The title of its own case, if it has one."""


class Ledger(Record):
    kind: ChangeKind = "fix"
    entries: Sequence[LedgerEntry] = []
    steps: Sequence[TaskPart] = []
    """In order. Empty for a request with one part."""

    @property
    def kinds(self) -> list[ChangeKind]:
        """Each kind of change in the task. The checks have to show that each one works."""
        return list(dict.fromkeys([self.kind, *(step.kind for step in self.steps)]))

    @property
    def changes_results(self) -> bool:
        return any(kind in CHANGING_RESULTS for kind in self.kinds)

    @property
    def allows_differences(self) -> bool:
        """Whether a changed result can be accepted at all."""
        return not {"refactor", "test"}.issuperset(self.kinds)

    def with_entries(self, entries: Sequence[LedgerEntry]) -> "Ledger":
        return self.model_copy(update={"entries": entries})

    def with_steps(self, steps: Sequence[TaskPart]) -> "Ledger":
        """The ledger takes the kind of its main part: a fix or feature first, tests last. One part is not listed."""
        leading = min(steps, key=lambda step: (step.kind not in CHANGING_RESULTS, step.kind == "test"), default=self)
        return self.model_copy(update={"kind": leading.kind, "steps": steps if len(steps) > 1 else []})

    def numbered(self) -> str:
        return "\n".join(f"{number}. {entry}" for number, entry in enumerate(self.entries, 1))

    def closest_to(self, quote: str) -> LedgerEntry | None:
        """The constraint on behaviour that shares the most of its words with the quote."""
        stated = [entry for entry in self.entries if not (entry.rule or entry.is_lesson)]
        nested = [entry for entry in stated if quotes(entry.quote, quote) or quotes(quote, entry.quote)]
        return max(nested, key=lambda entry: min(len(entry.quote), len(quote)), default=None)


def quotes(quote: str, source: str) -> bool:
    """Whether the source holds the quote, give or take spacing, typographic quotes and Markdown's backticks."""
    wanted = _plain(quote)
    return len(wanted) >= _SHORTEST_QUOTE and wanted in _plain(source)


def _plain(text: str) -> str:
    return re.sub(r"\s+", " ", text.translate(_TYPOGRAPHY).replace("`", "")).strip()
