"""As much of a statement's structure as the risks need: its SELECTs, their clauses, and what they read from."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from harness.core.records import Engine
from harness.sql.tokens import Token, tokenize

_CLAUSES = frozenset("from prewhere where group having window qualify order limit offset fetch settings for".split())
_ENDS = frozenset({"union", "intersect", "except", "returning", ";"})
_JOIN_WORDS = frozenset("inner left right full outer cross natural any all asof semi anti global array".split())
_NO_ALIAS = _JOIN_WORDS | {"on", "using", "final", "sample", "tablesample", "with", "format"}


@dataclass(frozen=True)
class Statement:
    text: str
    engine: Engine

    @functools.cached_property
    def tokens(self) -> list[Token]:
        return tokenize(self.text, self.engine)

    @functools.cached_property
    def depths(self) -> list[int]:
        """A parenthesis lies outside what it encloses."""
        inside = itertools.accumulate((token.syntax == "(") - (token.syntax == ")") for token in self.tokens)
        return [depth - (token.syntax == "(") for depth, token in zip(inside, self.tokens, strict=True)]

    @functools.cached_property
    def blocks(self) -> list["Block"]:
        return [Block(self, index) for index, token in enumerate(self.tokens) if token.syntax == "select"]

    @functools.cached_property
    def named_subqueries(self) -> dict[str, int]:
        """Each name that WITH gives, and where its definition ends."""
        starts = (index for index in range(len(self.tokens)) if self.words(range(index + 1, index + 3)) == ["as", "("])
        return {self.tokens[index].identifier: self.enclosed(index + 2).stop for index in starts}

    def word(self, index: int) -> str:
        return self.tokens[index].syntax if 0 <= index < len(self.tokens) else ""

    def words(self, span: range) -> list[str]:
        return [self.word(index) for index in span]

    def enclosed(self, opening: int) -> range:
        """What a pair of parentheses holds."""
        outside = (i for i in range(opening + 1, len(self.tokens)) if self.depths[i] <= self.depths[opening])
        return range(opening + 1, next(outside, len(self.tokens)))

    def source(self, span: range) -> str:
        return self.text[self.tokens[span[0]].start : self.tokens[span[-1]].end] if span else ""


@dataclass(frozen=True)
class Source:
    table: str
    """In lower case, without its schema. Empty for a subquery, named or not, and for a function."""
    alias: str
    """As it was typed. The table's name if it has no other."""
    reference: range
    """The table or subquery, without its alias."""
    span: range
    """With its alias."""
    rest: range
    """What follows, such as FINAL and the join's condition."""


@dataclass(frozen=True)
class Block:
    """One SELECT."""

    statement: Statement
    start: int

    @functools.cached_property
    def span(self) -> range:
        statement, depth = self.statement, self.statement.depths[self.start]
        ends = (
            index
            for index in range(self.start, len(statement.tokens))
            if statement.depths[index] < depth
            or (
                statement.depths[index] == depth and statement.word(index) in _ENDS and statement.word(index - 1) != "*"
            )
        )
        return range(self.start, next(ends, len(statement.tokens)))

    @functools.cached_property
    def own(self) -> list[int]:
        """Its tokens, without those of the SELECTs inside it."""
        inner = {index for block in self.statement.blocks if block.start in self.span[1:] for index in block.span}
        return [index for index in self.span if index not in inner]

    @functools.cached_property
    def clauses(self) -> list[tuple[str, range]]:
        """Each one's keyword, and what follows it."""
        word = self.statement.word
        starts = [self.start] + [
            index
            for index in self._outermost(self.span)
            if word(index) in _CLAUSES and word(index - 1) not in (".", "as", "distinct", "within", "by", "select", ",")
        ]
        ends = [*starts[1:], self.span.stop]
        return [(word(i), range(i + 1 + (word(i + 1) == "by"), end)) for i, end in zip(starts, ends, strict=True)]

    def clause(self, keyword: str) -> range:
        return dict(self.clauses).get(keyword, range(0))

    @functools.cached_property
    def sources(self) -> list[Source]:
        clause, word = self.clause("from"), self.statement.word
        cuts = [clause.start - 1, *(index for index in self._outermost(clause) if word(index) in (",", "join"))]
        spans = [range(cut + 1, end) for cut, end in zip(cuts, [*cuts[1:], clause.stop], strict=True)]
        return [self._source(span) for span in spans if span and word(span.start - 2) != "array"]

    def calls(self) -> Iterator[tuple[str, range]]:
        """Each function that it calls, and the arguments."""
        for index in self.own:
            if self.statement.tokens[index].kind == "word" and self.statement.word(index + 1) == "(":
                yield self.statement.word(index), self.statement.enclosed(index + 1)

    def _outermost(self, span: range) -> list[int]:
        return [index for index in span if self.statement.depths[index] == self.statement.depths[self.start]]

    def _source(self, span: range) -> Source:
        statement, word = self.statement, self.statement.word
        start = last = min(span.start + (word(span.start) in ("only", "lateral")), span[-1])
        while word(last + 1) == "." and last + 2 in span:
            last += 2
        table, alias, end = statement.tokens[last].identifier, statement.source(range(last, last + 1)), last + 1
        if "(" in (word(last), word(end)):
            table, alias, end = "", "", min(statement.enclosed(last + (word(last) != "(")).stop + 1, span.stop)
        elif statement.named_subqueries.get(table, last) < last:
            table = ""
        reference, named = range(start, end), end + (word(end) == "as")
        if named in span and statement.tokens[named].identifier and word(named) not in _NO_ALIAS:
            alias, end = statement.source(range(named, named + 1)), named + 1
        return Source(table, alias, reference, range(start, end), range(end, span.stop))
