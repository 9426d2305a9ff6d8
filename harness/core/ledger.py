"""The task's constraints, each with the task's own words for it."""

import re
from collections.abc import Sequence
from typing import Literal

from harness.core.records import Record

ChangeKind = Literal["fix", "feature", "refactor", "speed", "test"]
RuleKind = Literal["only_files", "only_functions", "untouched_files", "no_new_files", "must_exist"]

_SHORTEST_QUOTE = 6
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


class Rule(Record):
    """A constraint on the patch's shape, which code can enforce."""

    kind: RuleKind
    names: tuple[str, ...] = ()


class Entry(Record):
    text: str
    quote: str
    rule: Rule | None = None


class Step(Record):
    """One part of a request that has several."""

    kind: ChangeKind
    text: str
    quote: str


class Ledger(Record):
    kind: ChangeKind = "fix"
    entries: Sequence[Entry] = ()
    steps: Sequence[Step] = ()
    """In order. Empty for a request with one part."""

    @property
    def kinds(self) -> list[ChangeKind]:
        """Every kind of change whose purpose has to be shown."""
        return list(dict.fromkeys([self.kind, *(step.kind for step in self.steps)]))

    def numbered(self) -> str:
        return "\n".join(f'{number}. {entry.text} ("{entry.quote}")' for number, entry in enumerate(self.entries, 1))

    def closest_to(self, quote: str) -> Entry | None:
        """The constraint on behaviour that shares the most of its words with the quote."""
        nested = [e for e in self.entries if not e.rule and (quotes(e.quote, quote) or quotes(quote, e.quote))]
        return max(nested, key=lambda entry: min(len(entry.quote), len(quote)), default=None)


def quotes(quote: str, source: str) -> bool:
    """Whether the source holds the quote, give or take spacing, typographic quotes and Markdown's backticks."""
    wanted = _plain(quote)
    return len(wanted) >= _SHORTEST_QUOTE and wanted in _plain(source)


def _plain(text: str) -> str:
    return re.sub(r"\s+", " ", text.translate(_TYPOGRAPHY).replace("`", "")).strip()
