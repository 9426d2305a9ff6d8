"""The object that a CREATE, ALTER or DROP statement is about, and the query or code inside it.

sqlglot gives up on much DDL, and the server knows best what DDL does. So only the statement's head is read here.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from harness.core.engines import Engine
from harness.sql.tokens import Token

_KINDS = frozenset(
    """table view dictionary function procedure type domain index sequence trigger policy rule schema database extension
    role user aggregate""".split()
)
_MODIFIERS = frozenset(
    "or replace global local temp temporary unlogged foreign materialized recursive unique constraint event".split()
)
_BEFORE_THE_NAME = (["concurrently"], ["if", "not", "exists"], ["if", "exists"], ["only"])
_MODES = ("in", "inout")
_QUERY_STARTS = ("select", "with", "values", "table", "(")


@dataclass(frozen=True)
class DefinedObject:
    kind: str
    """table, view, function, index and so on. A materialized view is a view."""
    name: str
    """In lower case, without its schema and quotes."""
    name_span: tuple[int, int]
    """With its schema."""
    arguments: Sequence[Sequence[Token]]
    """What the parentheses after the name list: a routine's arguments, or a table's columns."""
    clauses: Sequence[Token]
    """What follows the name, without the query and without what parentheses hold."""
    query_span: tuple[int, int] | None
    """That of a view, of CREATE TABLE AS, or of MODIFY QUERY."""

    def after(self, keyword: str) -> Token | None:
        """The value of a clause, such as ENGINE, RETURNS or LANGUAGE."""
        tokens = (token for token in self.clauses if token.syntax != "=")
        return next((value for word, value in itertools.pairwise(tokens) if word.syntax == keyword), None)

    def input_types(self, text: str, dialect: Engine) -> list[str]:
        """Of a routine's arguments, as they stand in the statement's text."""
        from harness.sql.grammar import is_type

        types = []
        for argument in (each for each in self.arguments if "out" not in (t.syntax for t in each[:2])):
            declared = itertools.takewhile(lambda token: token.syntax not in ("default", "="), argument)
            words = [text[token.start : token.end] for token in declared if token.syntax not in _MODES]
            # The name is optional, and a type may have several words.
            types.append(" ".join(words if is_type(" ".join(words), dialect) else words[1:]))
        return types


def defined_object(tokens: Sequence[Token]) -> DefinedObject | None:
    """None for other statements, and for those whose object has no name or is of a rare kind."""
    if not tokens or tokens[0].syntax not in ("create", "alter", "drop"):
        return None
    words = [*(token.syntax for token in tokens), ""]
    at = next(index for index in range(1, len(words)) if words[index] not in _MODIFIERS)
    first = at + 1
    for phrase in _BEFORE_THE_NAME:
        first += len(phrase) * (words[first : first + len(phrase)] == phrase)
    last = first
    while words[last + 1 : last + 2] == ["."]:
        last += 2
    if words[at] not in _KINDS or last >= len(tokens) or not tokens[last].identifier or words[last] == "on":
        return None
    clauses = _outside_parentheses(tokens[last + 1 :])
    query = _query_span(clauses) if words[at] in ("view", "table") else None
    clauses = [token for token in clauses if not query or token.start < query[0]]
    return DefinedObject(
        kind=words[at],
        name=tokens[last].identifier,
        name_span=(tokens[first].start, tokens[last].end),
        arguments=_listed(tokens[last + 2 :]) if words[last + 1] == "(" else [],
        clauses=clauses,
        query_span=query,
    )


def _listed(tokens: Sequence[Token]) -> list[list[Token]]:
    """The items up to the closing parenthesis."""
    items: list[list[Token]] = [[]]
    depth = 0
    for token in tokens:
        if (depth := depth + (token.syntax in ("(", "[")) - (token.syntax in (")", "]"))) < 0:
            break
        if token.syntax == "," and not depth:
            items.append([])
        else:
            items[-1].append(token)
    return [item for item in items if item]


def _outside_parentheses(tokens: Sequence[Token]) -> list[Token]:
    """The outermost parentheses themselves are kept."""
    depths = itertools.accumulate((token.syntax == "(") - (token.syntax == ")") for token in tokens)
    return [token for token, depth in zip(tokens, depths, strict=True) if depth == (token.syntax == "(")]


def _query_span(clauses: list[Token]) -> tuple[int, int] | None:
    words = [token.syntax for token in clauses if token.syntax != ";"]
    for at in range(1, len(words)):
        is_led = words[at - 1] == "as" or words[at - 2 : at] == ["modify", "query"]
        if is_led and words[at] in _QUERY_STARTS and "generated" not in words[:at]:
            has_option = words[-1] in ("data", "option") and "with" in words[-4:] and words[-2] != "."
            end = max(index for index, word in enumerate(words) if word == "with") if has_option else len(words)
            return clauses[at].start, clauses[end - 1].end
    return None
