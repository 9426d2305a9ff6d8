"""What the change from one query to the other touches. It decides no difference, and only rules labels out."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from harness.evidence.compare.queries import QueryScript
from harness.evidence.generator.hints import read_hints
from harness.sql.tokens import Token, tokenize

_Clause = Literal["sorting", "grouping", "distinct on", "limit", "other"]
_CLAUSES: dict[str, _Clause] = {
    "order": "sorting", "limit": "limit",
    **dict.fromkeys(("group", "partition", "on", "using"), "grouping"),
    **dict.fromkeys(
        ("select", "from", "join", "where", "prewhere", "having", "window", "qualify", "offset", "fetch", "union",
         "except", "intersect", "for", "settings", "returning", "set", ";"),
        "other",
    ),
}  # fmt: skip
_RANKING = re.compile(r"\w*rank|row_number|ties")
_FOLDING = re.compile(r"\w*distinct\w*|\w*uniq\w*|join|any|semi|exists|union|except|intersect|all|final|arg(min|max)")
_OUTER = ("left", "right", "full")


@dataclass
class _Side:
    sorting: list[str] = field(default_factory=list)
    """Every ORDER BY, also a window's or an aggregate's, and the functions that rank by one."""
    grouping: Counter[str] = field(default_factory=Counter)
    """The keys that rows are grouped or joined by, and the words that fold or multiply rows."""
    words: Counter[str] = field(default_factory=Counter)
    sources: set[str] = field(default_factory=set)
    """The names after FROM and JOIN."""
    has_outer_join: bool = False


class QueryDiff:
    def __init__(self, before: QueryScript, after: QueryScript) -> None:
        sides = old, new = _read(before), _read(after)
        self.words = set((old.words - new.words) + (new.words - old.words))
        """Those that one query uses more often than the other."""
        first, second = (read_hints(script.texts, script.engine).phrases for script in (before, after))
        self.all_phrases = [*first, *second]
        self.phrases = [phrase for phrase in self.all_phrases if (phrase in first) != (phrase in second)]
        """The conditions and expressions that only one query has."""
        self.changes_sources = old.sources != new.sources
        self.reads_tables = bool((old.sources | new.sources) - {"("})
        self.regroups = old.grouping != new.grouping
        self.has_outer_join = old.has_outer_join or new.has_outer_join
        self.keys = {word for side in sides for word in side.grouping}
        sorted_by = {word for side in sides for word in side.sorting}
        self.tie_columns = sorted_by - self.keys if old.sorting != new.sorting else set()
        """Where the queries sort differently: the names that they sort by, and neither group nor join by."""


def _read(script: QueryScript) -> _Side:
    side, tokens = _Side(), tokenize(";\n".join(script.texts), script.engine)
    words = ["", *(token.syntax for token in tokens), ""]
    awaits_source = False
    for token, clause, following in zip(tokens, _clauses(tokens), words[2:], strict=True):
        word = token.identifier or token.text
        if "." in (word, following):
            continue
        side.sources |= {word} if awaits_source else set()
        awaits_source = token.syntax in ("from", "join")
        side.words[word] += 1
        side.has_outer_join |= token.syntax in _OUTER and following != "("
        if clause == "sorting" or _RANKING.fullmatch(token.syntax):
            side.sorting.append(word)
        if clause in ("grouping", "distinct on") or _FOLDING.fullmatch(token.syntax):
            side.grouping[word] += 1
    return side


def _clauses(tokens: list[Token]) -> list[_Clause]:
    """The clause that each token stands in."""
    clauses: list[_Clause] = []
    nesting: list[_Clause] = ["other"]
    previous = ""
    for word in (token.syntax for token in tokens):
        if word == "(":
            nesting.append(nesting[-1])
        elif word == ")" and len(nesting) > 1:
            nesting.pop()
            nesting[-1] = "other" if nesting[-1] == "distinct on" else nesting[-1]
        elif (previous, word) == ("distinct", "on"):
            nesting[-1] = "distinct on"
        elif (nesting[-1], word) == ("limit", "by"):
            nesting[-1] = "grouping"
        else:
            nesting[-1] = _CLAUSES.get(word, nesting[-1])
        clauses.append(nesting[-1])
        previous = word
    return clauses
