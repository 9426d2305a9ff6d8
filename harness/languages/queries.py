"""The statements that a file holds or puts together, in a form that a server can run."""

import functools
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from harness.languages.records import Hole
from harness.languages.registry import reader_of
from harness.languages.sql_texts import looks_like_sql, script_texts
from harness.sql import dbt
from harness.sql.edits import Edit, edited
from harness.sql.embedded import queries_within
from harness.sql.parse import QUERY_KINDS, TEMPLATE_TAG, parse_any
from harness.sql.tokens import Token, placeholders, tokenize

Position = Literal["quoted", "value", "order", "other"]

_START = re.compile(r"(?is)(?>(?:\s|--[^\n]*\n|/\*.*?\*/|\()*)(?:select|with|insert|update|delete)\s")
_SENTENCE = re.compile(r"\s*[A-Z][a-z]")
_ANY_SQL = re.compile(r"(?i)\b(?:select|insert|update|delete)\b")
_FILLED_IN = re.compile(r"(\{\{.*?\}\}|\{[%#].*?[%#]\}|(?<!')\{\w*\})", re.DOTALL)
_BEFORE_A_VALUE = frozenset("= <> != < > <= >= like ilike between limit offset".split())
_CLAUSES = frozenset("select from where group order limit values set having".split())
_MARK = "querywright_hole_"


@dataclass(frozen=True)
class Query:
    path: str
    line: int
    name: str
    """Of the function, variable or named query that holds it."""
    parts: tuple[str | Hole, ...]
    view: str = ""
    """The view that it defines."""
    is_function_body: bool = False
    is_template: bool = False
    """Whether it stands in a file of SQL that some program renders."""

    @functools.cached_property
    def holes(self) -> dict[Hole, Position]:
        holes = [part for part in self.parts if isinstance(part, Hole)]
        tokens = tokenize(self._spelled({})) if holes else []
        places: dict[Hole, Position] = {}
        for index, token in enumerate(tokens):
            for hole in (holes[int(number)] for number in re.findall(rf"{_MARK}(\d+)_", token.text)):
                if places.get(hole) != "other":  # One hole may stand in several places.
                    places[hole] = _position(tokens, index)
        return places

    @property
    def obstacle(self) -> str | None:
        """Why it cannot be run as it stands."""
        if self.is_function_body:
            return "It is part of a function's body."
        open_holes = (hole.code for hole, position in self.holes.items() if position in ("order", "other"))
        return next((f"Its text depends on `{code}`." for code in open_holes), None)

    def sql(self, values: Mapping[Hole, str] | None = None) -> str:
        """A hole that is given no text, and stands where a value does, becomes a bind parameter."""
        text, holes = self._spelled(values or {}), [part for part in self.parts if isinstance(part, Hole)]
        for hole in (hole for hole, position in self.holes.items() if position in ("quoted", "value")):
            mark = f"{_MARK}{holes.index(hole)}_"
            text = re.sub(rf"'{mark}'|(?<![\w'%.]){mark}(?![\w'%.])", f":value{holes.index(hole)}", text)
        return _numbered(text.strip().removesuffix(";"))

    def _spelled(self, values: Mapping[Hole, str]) -> str:
        holes = [part for part in self.parts if isinstance(part, Hole)]
        return "".join(
            part if isinstance(part, str) else values.get(part, f"{_MARK}{holes.index(part)}_") for part in self.parts
        )


def queries_in(path: str, source: str, models: Callable[[], Mapping[str, str]] = dict) -> list[Query]:
    """`models` gives the files in which a dbt reference is looked up."""
    if not (_ANY_SQL.search(source) or (path.endswith(".sql") and TEMPLATE_TAG.search(source))):
        return []
    found = _in_script(path, source, models) if path.endswith(".sql") else _in_program(path, source)
    return sorted(found, key=lambda query: query.line)


def _in_program(path: str, source: str) -> Iterator[Query]:
    for text, name in reader_of(path).built_texts(source).items():
        outline = "".join(part if isinstance(part, str) else "{}" for part in text.parts)
        if _START.match(outline) and looks_like_sql(outline.upper()) and not _SENTENCE.match(outline):
            parts = (piece for part in text.parts for piece in _with_tags_as_holes(part, text.line))
            yield Query(path, text.line + outline[: -len(outline.lstrip())].count("\n"), name, tuple(parts))


def _in_script(path: str, source: str, models: Callable[[], Mapping[str, str]]) -> Iterator[Query]:
    for found in script_texts(source):
        text = found.text if found.whole else dbt.rendered(found.text, models())
        sql, is_template = parse_any(text), bool(TEMPLATE_TAG.search(text))
        if not (defined := sql.definition):
            if sql.kind in QUERY_KINDS or sql.is_unread_query or (is_template and not sql.kind):
                yield Query(
                    path, found.line, found.name, _with_tags_as_holes(text, found.line), is_template=is_template
                )
        elif defined.kind == "view" and defined.query_span and not (defined.after("to") or defined.after("engine")):
            # ClickHouse's materialized views are left out, since they read only the rows being inserted.
            parts = _with_tags_as_holes(text[slice(*defined.query_span)], found.line)
            yield Query(path, found.line, defined.name, parts, defined.name, is_template=is_template)
        elif defined.kind in ("function", "procedure"):
            for _, query in queries_within(text):
                yield Query(path, found.line, found.name, (query.text,), is_function_body=True)


def _with_tags_as_holes(part: str | Hole, line: int) -> tuple[str | Hole, ...]:
    """For a template that is filled in elsewhere."""
    if isinstance(part, Hole):
        return (part,)
    pieces = _FILLED_IN.split(part)
    return tuple(Hole(piece, line, from_outside=False) if index % 2 else piece for index, piece in enumerate(pieces))


def _position(tokens: list[Token], index: int) -> Position:
    if tokens[index].kind == "string":
        return "quoted"
    before = [token.syntax for token in reversed(tokens[:index])] + ["", ""]
    clause = next((word for word in before if word in _CLAUSES), "")
    following = tokens[index + 1].syntax if index + 1 < len(tokens) else ""
    is_alone = tokens[index].kind == "word" and re.fullmatch(rf"{_MARK}\d+_", tokens[index].text) and following != "."
    is_listed = before[:2] == ["(", "in"] or (clause == "values" and before[0] in ("(", ","))
    if is_alone and (before[0] in _BEFORE_A_VALUE or is_listed):
        return "value"
    return "order" if clause == "order" else "other"


def _numbered(sql: str) -> str:
    """Each `%s` gets its number, so that a version of the statement can repeat or drop one."""
    places = [place for place in placeholders(tokenize(sql)) if place.text == "%s"]
    numbered = edited(sql, [Edit(place.start, place.end, f"${place.name}") for place in places])
    return numbered.replace("%%", "%") if places else sql
