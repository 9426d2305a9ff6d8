"""What a piece of SQL says about the data that would exercise it: its constants, and which columns it compares.

The parser divides a query into its conditions and expressions. Procedural code, DDL and constraints have no syntax
tree, and are divided at their keywords. Where that errs, the generator merely tries less apt values.
"""

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from harness.core.engines import DEFAULT_ENGINE, Engine
from harness.sql.parse import QUERY_KINDS, Parsed, parse

if TYPE_CHECKING:
    from harness.sql.tokens import Token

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
    is_filter: bool = field(default=False, compare=False)
    """Every row or group of its query has to meet it."""

    @property
    def reads_clock(self) -> bool:
        return not _CLOCKS.isdisjoint(self.names)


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

    @cached_property
    def compared_names(self) -> set[str]:
        return {name for phrase in self.phrases if phrase.compares for name in phrase.names}

    def about(self, names: set[str]) -> list[Phrase]:
        places = {place for name in names for place in self._places.get(name, ())}
        return [self.phrases[place] for place in sorted(places)]

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        """Of the phrases that hold each name. An ORM's statements have thousands."""
        places: dict[str, list[int]] = {}
        for place, phrase in enumerate(self.phrases):
            for name in phrase.names:
                places.setdefault(name, []).append(place)
        return places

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


def read_hints(texts: Iterable[str], engine: Engine = DEFAULT_ENGINE) -> Hints:
    hints = Hints()
    for text in texts:
        statement = parse(text, engine)
        tokens = statement.tokens
        if isinstance(statement, Parsed) and statement.kind in QUERY_KINDS:
            phrases = _of_query(statement)
        else:
            phrases = map(_phrase, _at_keywords(tokens))
        spans = tuple(f"{match[1] or match[4]} {match[2] or match[3]}".lower() for match in _SPAN.finditer(text))
        hints += Hints(tuple(phrases), spans, any(token.syntax in _CLOCKS for token in tokens))
    return hints


def elements(text: str) -> list[str]:
    """Of a constant such as '{a,b}' or '[1,5)'. Any other text stands for itself."""
    return [part.strip(" \"'") for part in text[1:-1].split(",")] if text[:1] in ("{", "[") else [text]


def _of_query(query: Parsed) -> Iterator[Phrase]:
    from sqlglot import exp  # Slow to load, and a migration's DDL does without it.

    from harness.sql.scopes import WRITES, span

    lists = (
        exp.Select, exp.SetOperation, *WRITES, exp.When, exp.OnConflict, exp.Returning, exp.Group, exp.Join, exp.Where,
        exp.PreWhere, exp.Having, exp.Connector, exp.Case, exp.If,
    )  # fmt: skip
    edges = {edge for node in query.tree.walk() if isinstance(node.parent, lists) for edge in span(node)}
    # `a IN (SELECT b` compares a with b.
    for test in query.tree.find_all(exp.In):
        edges -= {span(*inner.selects[:1])[0]} if isinstance(inner := test.args.get("query"), exp.Query) else set()
    filters = {span(condition)[0] for scope in query.scopes for condition in scope.conditions}
    ordered = sorted(edges)
    for _, group in itertools.groupby(query.tokens, lambda token: bisect.bisect(ordered, token.start)):
        tokens = list(group)
        yield replace(_phrase(tokens), is_filter=tokens[0].start in filters)
    # `INSERT INTO t (a, b) VALUES (1, :x)` says as much as `a = 1` and `b = :x`.
    for insert in (each for each in query.tree.find_all(exp.Insert) if each.expression):
        source = insert.expression.unnest()
        for row in source.expressions if isinstance(source, exp.Values) else [source]:
            for column, value in zip(insert.this.expressions, row.expressions, strict=False):
                start, end = span(value)
                phrase = _phrase([token for token in query.tokens if start <= token.start < end])
                yield Phrase([column.name.lower(), *phrase.names], phrase.numbers, phrase.strings)


def _at_keywords(tokens: Sequence["Token"]) -> Iterator[Sequence["Token"]]:
    start, depth, in_between = 0, 0, False
    for index, token in enumerate(tokens):
        word = token.syntax
        before = [earlier.syntax for earlier in tokens[max(index - 2, 0) : index]]
        continues = (word == "and" and in_between) or before == ["in", "("] or before[-1:] == ["distinct"]
        continues |= word in ("order", "from") and depth > 0  # Within OVER (...) or extract(...).
        if (word in _BREAKS and not continues) or (word == "," and depth <= 0):
            yield tokens[start:index]
            start, depth = index, 0
        in_between = word == "between" or (in_between and word != "and")
        depth += (word in ("(", "[")) - (word in (")", "]"))
    yield tokens[start:]


def _phrase(tokens: Sequence["Token"]) -> Phrase:
    phrase = Phrase()
    for index, token in enumerate(tokens):
        word = token.syntax
        phrase.compares |= word in _COMPARISONS
        phrase.comparison += [token.text] if word in _COMPARISONS or token.kind == "number" else []
        if token.kind == "number":
            phrase.numbers += (
                [token.text, "-" + token.text] if index and tokens[index - 1].syntax == "-" else [token.text]
            )
        elif token.kind == "string":
            # Drivers send a list of values as one array.
            phrase.strings += [token.text] if _TAKING_LISTS.isdisjoint(phrase.names) else elements(token.text)
        elif token.kind != "symbol":
            phrase.names.append(token.text.lower())
    return phrase
