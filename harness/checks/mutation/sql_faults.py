"""The usual mistakes in a query, each as one edit to its text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.sql.lexer import Edit
from harness.sql.tokens import Token, tokenize

_BOUNDARIES = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
_AGGREGATES = {"sum": "max", "avg": "max", "min": "max", "max": "min", "argmax": "argMin", "argmin": "argMax"}
_JOIN_KINDS = {"left", "right", "full", "outer", "cross", "natural", "array", "semi", "anti", "any", "asof"}
_CLAUSES = {
    *("from", "where", "group", "having", "window", "order", "limit", "offset", "fetch", "for", "union", "except"),
    *("intersect", "returning", "on", "do", "settings", "format", "join", "inner", "then", "loop", "into", ";", ","),
    *_JOIN_KINDS - {"any", "array"},
}


@dataclass(frozen=True)
class Fault:
    family: str
    description: str
    edit: Edit


def faults_in(text: str) -> Iterator[Fault]:
    """Also in a function's body. Every placeholder stays, so that the caller's values still fit."""
    query = _Query(text, tokenize(text))
    for index, token in enumerate(query.tokens):
        if token.kind == "string" and text[token.start] == "$":
            shift = text.index("$", token.start + 1) + 1
            for inner in faults_in(token.text):
                edit = Edit(inner.edit.start + shift, inner.edit.end + shift, inner.edit.text)
                yield Fault(inner.family, inner.description, edit)
        elif fault := query.keyword_fault(index) or query.call_fault(index) or query.clause_fault(index):
            yield fault


@dataclass(frozen=True)
class _Query:
    text: str
    tokens: Sequence[Token]

    def word(self, index: int) -> str:
        return self.tokens[index].syntax if 0 <= index < len(self.tokens) else ""

    def source(self, first: int, last: int) -> str:
        return self.text[self.tokens[first].start : self.tokens[last].end]

    def swap(self, family: str, first: int, last: int, new: str, description: str = "") -> Fault:
        old = " ".join(self.source(first, last).split())
        description = description or (f"`{old}` becomes `{new}`" if new else f"`{old}` is dropped")
        return Fault(family, description, Edit(self.tokens[first].start, self.tokens[last].end, new))

    def keyword_fault(self, at: int) -> Fault | None:
        before, word, after = self.word(at - 1), self.word(at), self.word(at + 1)
        fault = None
        if word == "left" and after in ("join", "outer"):
            fault = self.swap("join", at, at + 1 + (after == "outer"), "JOIN")
        elif word == "join" and before not in _JOIN_KINDS:
            fault = self.swap("join", at - (before == "inner"), at, "LEFT JOIN")
        elif (before, word, after) == ("is", "distinct", "from"):
            fault = self.swap("null", at - 1, at + 1, "<>")
        elif word == "distinct" and after not in ("on", "from"):
            fault = self.swap("distinct", at, at, "")
        elif word == "union" and after != "distinct":
            fault = self.swap("distinct", at, at + (after == "all"), "UNION" if after == "all" else "UNION ALL")
        elif word == "final" and before not in ("as", ".", ",", "select", "from", "join", "with") and after != ".":
            fault = self.swap("final", at, at, "")
        elif word in _BOUNDARIES and not {before, after} & {"=", "<", ">", "-"}:
            fault = self.swap("boundary", at, at, _BOUNDARIES[word])
        elif word in ("+", "-") and before not in ("", "(", ",", "=", *_BOUNDARIES):
            fault = self.swap("arithmetic", at, at, "+" if word == "-" else " - ")
        return fault

    def call_fault(self, at: int) -> Fault | None:
        if self.word(at + 1) != "(":
            return None
        word, comma, close = self.word(at), self.end_of(at + 2, {","}), self.end_of(at + 2, set())
        if word in _AGGREGATES:
            return self.swap("aggregate", at, at, _AGGREGATES[word])
        if not at + 2 < close < len(self.tokens) or any(t.kind == "parameter" for t in self.tokens[comma:close]):
            return None
        if word in ("coalesce", "ifnull"):
            return self.swap("null", at, close, f"({self.source(at + 2, comma - 1)})")
        if word == "count" and self.tokens[at + 2].identifier not in ("", "distinct"):
            return self.swap("null", at, close, "count(*)")
        return None

    def clause_fault(self, at: int) -> Fault | None:
        word = self.word(at)
        if (self.word(at - 1), word) == ("order", "by"):
            last = self.end_of(at + 1, {*_CLAUSES, "nulls", "rows", "range", "groups"}) - 1
            if self.word(last) in ("asc", "desc"):
                return self.swap("order", last, last, "ASC" if self.word(last) == "desc" else "DESC")
            return self.swap("order", at + 1, last, f"{self.source(at + 1, last)} DESC") if last > at else None
        if word in ("where", "prewhere", "having", "and") and not self.ends_a_range(at):
            last = self.end_of(at + 1, {*_CLAUSES, "and", "or"}) - 1
            if last > at:
                condition = self.source(at + 1, last)
                description = f"the condition `{' '.join(condition.split())}` is dropped"
                return self.swap("predicate", at + 1, last, f"({condition} OR true)", description)
        return None

    def end_of(self, start: int, stops: set[str]) -> int:
        """The first stop that is outside any bracket or CASE, or else what closes the bracket around `start`."""
        depth = 0
        for at in range(start, len(self.tokens)):
            word = self.word(at)
            depth += (word in ("(", "[", "case")) - (word in (")", "]", "end"))
            is_name = self.word(at - 1) in (".", "distinct") or (word in _JOIN_KINDS and self.word(at + 1) == "(")
            if depth < 0 or (depth == 0 and word in stops and not is_name and not self.ends_a_range(at)):
                return at
        return len(self.tokens)

    def ends_a_range(self, at: int) -> bool:
        """Whether this is the AND of a BETWEEN."""
        earlier = (self.word(index) for index in reversed(range(at)))
        return self.word(at) == "and" and next((w for w in earlier if w in ("and", "between")), "") == "between"
