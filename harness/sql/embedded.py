"""The queries inside other SQL: in a view, in a routine's body, and in a string that code completes.

These serve searching and mutating, which take what can be read. Nothing here may show that a change is sound.
"""

import itertools
import re
from collections.abc import Iterator

from harness.core.engines import Engine
from harness.sql.edits import Edit, edited
from harness.sql.parse import QUERY_KINDS, Parsed, Sql, parse, parse_any

HOLE = re.compile(r"\b\w*querywright_[a-z]+_\d+_\w*")
"""A name that stands where code inserts something into a string."""

_MOST_READINGS = 12
_MOST_WASTED = 100_000
"""How many characters may be tried in vain. Each verb in a statement that cannot be read leads to another try."""
_VERBS = (*QUERY_KINDS, "with")
_CLAUSES = ("where", "order", "group", "join", "left", "inner")
# PL/pgSQL's own: `INTO` some variables, as against a table after INSERT or MERGE.
_INTO_VARIABLES = re.compile(r"(?i)\b(?:INSERT|MERGE)\s+INTO\b|(\bINTO\s+(?:STRICT\s+)?[\w.]+(?:\s*,\s*[\w.]+)*)")


def with_holes(text: str) -> str:
    """With a `HOLE` for each template tag, and for each pair of braces that a program fills in."""
    return re.sub(r"\{\{.{0,300}?\}\}|\{%.{0,300}?%\}|\{[\w.]*\}", "querywright_hole_0_", text)


def parse_around_holes(text: str, dialect: Engine | None = None) -> Sql:
    """A hole is taken for a name or a value, or else for a clause that may be absent. Positions stay as they are."""
    holes = list(HOLE.finditer(text))
    tries = min(_MOST_READINGS, _MOST_WASTED // max(len(text), 1))
    some = (chosen for count in range(len(holes)) for chosen in itertools.combinations(holes, count))
    for absent in (*itertools.islice(some, tries), holes):
        reading = edited(text, [Edit(*hole.span(), _blank(hole)) for hole in absent])
        if isinstance(sql := parse(reading, dialect) if dialect else parse_any(reading), Parsed):
            return sql
    return parse(text, dialect or "postgresql")


def queries_within(text: str) -> Iterator[tuple[int, Parsed]]:
    """Each with what must be added to its positions to get those in `text`."""
    sql = parse_around_holes(text)
    if isinstance(sql, Parsed) and sql.kind in QUERY_KINDS:
        yield 0, sql
    elif sql.words and sql.words[0] in _CLAUSES:
        head = "SELECT 1 FROM querywright_hole_0_ "
        yield from ((shift - len(head), query) for shift, query in queries_within(head + text))
    else:
        yield from _among_other_code(sql)


def _among_other_code(code: Sql, depth_left: int = 3) -> Iterator[tuple[int, Parsed]]:
    """A query runs from its verb to a semicolon, to LOOP, or to the parenthesis that closes around it.

    Text in dollar quotes is a body, which may define a routine in its turn.
    """
    read_to = wasted = 0
    for index, first in enumerate(code.tokens):
        if first.syntax in (*_VERBS, "perform") and first.start >= read_to and wasted < _MOST_WASTED:
            depth, end = 0, len(code.text)
            for token in itertools.islice(code.tokens, index, None):
                depth += (token.syntax == "(") - (token.syntax == ")")
                if depth < 0 or token.syntax in (";", "loop"):
                    end = token.start
                    break
            text = re.sub(r"(?i)^perform", "SELECT ", code.text[first.start : end])
            if isinstance(query := parse_around_holes(text), Parsed):
                read_to = end
                yield first.start, query
            wasted += len(text) * (read_to != end)
        elif first.kind == "string" and code.text[first.start] == "$" and first.start >= read_to and depth_left:
            body = _INTO_VARIABLES.sub(lambda found: _blank(found) if found[1] else found[0], first.text)
            shift = code.text.index("$", first.start + 1) + 1
            yield from ((shift + start, query) for start, query in _among_other_code(parse(body), depth_left - 1))


def _blank(found: re.Match[str]) -> str:
    return re.sub(r"\S", " ", found[0])
