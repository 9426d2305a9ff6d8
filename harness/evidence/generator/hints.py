"""What a piece of SQL says about the data that would exercise it: its constants, and which columns it compares."""

import re
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field
from functools import cached_property

from harness.core.records import Engine
from harness.sql.tokens import Token, tokenize

MOST_ROWS = 250
"""Thresholds such as LIMIT 1000 lie beyond what a small data set can reach."""

_BREAKS = frozenset(
    {"and", "or", "where", "prewhere", "on", "when", "then", "else", "end", "from", "join", "having", "select", "set",
     "group", "order", "limit", "offset", "fetch", "union", "except", "intersect", "returning", "values", ";"}
)  # fmt: skip
_COMPARISONS = frozenset(
    {"=", "<>", "!=", "<", ">", "<=", ">=", "in", "between", "@>", "<@", "&&", "like", "has", "is"}
)
_TAKING_LISTS = frozenset({"any", "all", "unnest", "in"})
_COUNTING = re.compile(
    r"count|countif|countdistinct|uniq\w*|limit|offset|fetch|row_number|\w*rank|ntile|nth_value|preceding|following"
)
_CLOCKS = frozenset(
    {"now", "now64", "today", "yesterday", "current_date", "current_timestamp", "localtimestamp", "clock_timestamp",
     "statement_timestamp", "transaction_timestamp", "age"}
)  # fmt: skip
_UNIT = "(second|minute|hour|day|week|month|year)"
_SPAN = re.compile(rf"(\d+)'?\s*{_UNIT}|(?:interval|subtract|add){_UNIT}s?\((?:.*?,\s*)?(\d+)\)", re.IGNORECASE)


@dataclass
class Phrase:
    """One condition or output expression."""

    names: list[str] = field(default_factory=list)
    """Its words, names and bind parameters, in lower case."""
    numbers: list[str] = field(default_factory=list)
    strings: list[str] = field(default_factory=list)
    compares: bool = False
    comparison: list[str] = field(default_factory=list)
    """Its comparing operators and its numbers, in order."""


@dataclass(frozen=True)
class Hints:
    phrases: tuple[Phrase, ...] = ()
    spans: tuple[str, ...] = ()
    """Lengths of time, such as `7 day`."""
    uses_clock: bool = False

    def __add__(self, other: "Hints") -> "Hints":
        return Hints(self.phrases + other.phrases, self.spans + other.spans, self.uses_clock or other.uses_clock)

    @cached_property
    def names(self) -> set[str]:
        return {name for phrase in self.phrases for name in phrase.names}

    def about(self, names: set[str]) -> list[Phrase]:
        return [phrase for phrase in self.phrases if not names.isdisjoint(phrase.names)]

    def thresholds(self) -> list[int]:
        """Numbers of rows at which the SQL may change its behaviour, as in HAVING count(*) > 5 or LIMIT 10."""
        return sorted(number for number in self._counts() if 2 <= number <= MOST_ROWS)

    def counts_groups(self) -> bool:
        """Whether rows pass or fail by what they add up to with others, or by their place among them."""
        return "having" in self.names or any(phrase.compares for phrase in self._counting())

    def count_conditions(self, columns: Set[str]) -> list[Phrase]:
        """Those that compare a count or a rank, also under its alias. A column may merely be named like one."""
        counting = self.about({name for name in self.names - columns if _COUNTING.fullmatch(name)})
        counting = [phrase for phrase in counting if {"sum", "avg"}.isdisjoint(phrase.names)]
        aliases = {phrase.names[-1] for phrase in counting if not phrase.compares} - columns
        return [phrase for phrase in [*counting, *self.about(aliases)] if phrase.compares]

    def _counts(self) -> set[int]:
        return {
            int(text) for phrase in self._counting() for text in phrase.numbers if text.isdigit() and len(text) < 10
        }

    def _counting(self) -> list[Phrase]:
        counting = self.about({name for name in self.names if _COUNTING.fullmatch(name)})
        return [*counting, *self.about({phrase.names[-1] for phrase in counting if not phrase.compares})]


def read_hints(texts: Iterable[str], engine: Engine = "postgresql") -> Hints:
    hints = Hints()
    for text in texts:
        tokens = tokenize(text, engine)
        spans = tuple(f"{match[1] or match[4]} {match[2] or match[3]}".lower() for match in _SPAN.finditer(text))
        hints += Hints(
            (*_phrases(tokens), *_assignments(tokens)), spans, any(token.syntax in _CLOCKS for token in tokens)
        )
    return hints


def elements(text: str) -> list[str]:
    """Of a constant such as '{a,b}' or '[1,5)'. Any other text stands for itself."""
    return [part.strip(" \"'") for part in text[1:-1].split(",")] if text[:1] in ("{", "[") else [text]


def _assignments(tokens: list[Token]) -> Iterator[Phrase]:
    """`INSERT INTO t (a, b) VALUES (1, :x)` says as much as `a = 1` and `b = :x`."""
    words = [token.syntax for token in tokens]
    for index in range(1, len(tokens) - 1):
        if words[index - 1] == ")" and words[index] in ("values", "select") and "(" in words[:index]:
            opening = max(place for place in range(index) if words[place] == "(")
            start = index + 1 + (words[index] == "values")
            values = list(_phrases(tokens[start:]))
            for column, value in zip(tokens[opening + 1 : index : 2], values, strict=False):
                yield Phrase([column.identifier, *value.names], value.numbers, value.strings)


def _phrases(tokens: list[Token]) -> Iterator[Phrase]:
    phrase, depth, in_between = Phrase(), 0, False
    for index, token in enumerate(tokens):
        word = token.syntax
        before = [earlier.syntax for earlier in tokens[max(index - 2, 0) : index]]
        continues = (word == "and" and in_between) or before == ["in", "("] or before[-1:] == ["distinct"]
        continues |= word in ("order", "from") and depth > 0  # Within OVER (...) or extract(...).
        if (word in _BREAKS and not continues) or (word == "," and depth <= 0):
            yield phrase
            phrase, depth = Phrase(), 0
        in_between = word == "between" or (in_between and word != "and")
        depth += (word in ("(", "[")) - (word in (")", "]"))
        phrase.compares |= word in _COMPARISONS
        phrase.comparison += [token.text] if word in _COMPARISONS or token.kind == "number" else []
        if token.kind == "number":
            phrase.numbers += [token.text, "-" + token.text] if before[-1:] == ["-"] else [token.text]
        elif token.kind == "string":
            # Drivers send a list of values as one array.
            phrase.strings += [token.text] if _TAKING_LISTS.isdisjoint(phrase.names) else elements(token.text)
        elif token.kind != "symbol":
            phrase.names.append(token.text.lower())
    yield phrase
