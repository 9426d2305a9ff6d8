"""Works out the text of a Python expression without running it. What cannot be known stays a hole."""

import ast
import itertools
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from harness.languages.records import Hole, Text

_UNCHANGED_BY = frozenset("SQL text dedent cleandoc str strip lstrip rstrip".split())
_FORMAT_FIELD = re.compile(r"\{\{|\}\}|\{(\w*)(?:[!:][^{}]*)?\}")
_PERCENT_FIELD = re.compile(r"%%|%(?:\((\w+)\))?[sdr]")
_MOST_PARTS = 500


Value = Text | tuple[Text, ...]


@dataclass
class Strings:
    """Evaluates expressions with the variables known so far. `takes_branches` says which way each `if` goes."""

    variables: dict[str, Value]
    takes_branches: bool
    used_as_pieces: set[Text]
    lines: range = range(0)
    """Of the function. What it makes of a constant is placed in it, and not at the constant."""

    def value(self, node: ast.expr) -> Value:
        return self.unknown(node) if (value := self._value(node)) is None else value

    def text(self, node: ast.expr) -> Text:
        return value if isinstance(value := self._value(node), Text) else self.unknown(node)

    def known(self, node: ast.expr) -> Text | None:
        return value if isinstance(value := self._value(node), Text) and value.is_known_in_part else None

    def unknown(self, node: ast.expr) -> Text:
        return Text((Hole(ast.unparse(node), node.lineno, self._is_from_outside(node)),), node.lineno)

    def _value(self, node: ast.expr) -> Value | None:
        match node:
            case ast.Name(id=name):
                return self.variables.get(name)
            case ast.Attribute(value=ast.Name(id="self" | "cls"), attr=name) if name.isupper():
                return self.variables.get(name)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return tuple(map(self.text, items))
            case ast.IfExp():
                return self._value(node.body if self.takes_branches else node.orelse)
            case ast.BinOp(op=ast.Add()):
                text = self._joined([self._inserted(node.left), self._inserted(node.right)], node)
                is_arithmetic = all(isinstance(part, Hole) or part.isdigit() for part in text.parts)
                return None if is_arithmetic else text
        return self._built(node)

    def _built(self, node: ast.expr) -> Text | None:
        match node:
            case ast.Constant(value=str() | int() as value):
                return Text((str(value),), node.lineno)
            case ast.JoinedStr(values=pieces):
                inserted = [piece.value if isinstance(piece, ast.FormattedValue) else piece for piece in pieces]
                return Text(self._joined(map(self._inserted, inserted), node).parts, node.lineno)
            case ast.BinOp(op=ast.Mod(), left=template, right=ast.Dict(keys=keys, values=values)):
                named = {str(k.value): v for k, v in zip(keys, values, strict=True) if isinstance(k, ast.Constant)}
                return self._filled(template, _PERCENT_FIELD, [], named, node)
            case ast.BinOp(op=ast.Mod(), left=template, right=given):
                values = given.elts if isinstance(given, ast.Tuple) else [given]
                return self._filled(template, _PERCENT_FIELD, values, {}, node)
            case ast.Call(func=ast.Attribute(attr="format", value=template)):
                named = {keyword.arg or "": keyword.value for keyword in node.keywords}
                return self._filled(template, _FORMAT_FIELD, node.args, named, node)
            case ast.Call(func=ast.Attribute(attr="join", value=glue), args=[listed]):
                if isinstance(items := self.value(listed), tuple):
                    return self._joined([each for item in items for each in (self.text(glue), item)][1:], node)
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=[inner]) if name in _UNCHANGED_BY:
                return None if name.endswith("strip") else self.text(inner)
            case ast.Call(func=ast.Attribute(attr=name, value=inner), args=[]) if name in _UNCHANGED_BY:
                return self.text(inner)
        return None

    def _inserted(self, node: ast.expr) -> Text:
        """A hole is named and placed where it enters the text, and not where its variable was set."""
        return self.known(node) or self.unknown(node)

    def _filled(
        self, template: ast.expr, fields: re.Pattern[str], listed: list[ast.expr], named: Mapping[str, ast.expr],
        node: ast.expr,
    ) -> Text | None:  # fmt: skip
        if not (text := self.known(template)):
            return None
        self.used_as_pieces.add(text)
        given = {str(position): value for position, value in enumerate(listed)} | dict(named)
        positions = itertools.count()
        # psycopg's SQL(...).format quotes what it is given.
        quotes = isinstance(template, ast.Call) and ast.unparse(template.func).endswith("SQL")

        def fill(match: re.Match[str]) -> Text:
            if match[0] in ("%%", "{{", "}}"):
                return Text((match[0][0],), text.line)
            value = given.get(match[1] or str(next(positions)))
            unknown = Text((Hole(match[0], node.lineno, from_outside=False),), text.line)
            return self._inserted(value) if value and not quotes else unknown

        pieces = [piece for part in text.parts for piece in _substituted(part, fields, fill, text.line)]
        return self._joined(pieces, node)

    def _joined(self, pieces: Iterable[Text], node: ast.expr) -> Text:
        pieces = list(pieces)
        self.used_as_pieces.update(pieces)
        parts = tuple(part for piece in pieces for part in piece.parts) or ("",)
        line = pieces[0].line if pieces and pieces[0].line in self.lines else node.lineno
        return Text(parts, line) if len(parts) <= _MOST_PARTS else self.unknown(node)

    def _is_from_outside(self, node: ast.expr) -> bool:
        """A function that is handed the text may well check or quote it, so only its own parts and methods count."""
        match node:
            case ast.Name(id=name):
                value = self.variables.get(name)
                return value.is_from_outside if isinstance(value, Text) else name == "request" and value is None
            case ast.Attribute(attr=name, value=owner):
                is_safe = name.startswith("_") or name in ("id", "pk", "isoformat", "strftime", "replace")
                return not is_safe and self._is_from_outside(owner)
            case ast.Call(func=ast.Attribute(attr="join", value=ast.Constant()), args=[ast.Name() as listed]):
                return self._is_from_outside(listed)
            case ast.Subscript(value=owner) | ast.Call(func=ast.Attribute() as owner):
                return self._is_from_outside(owner)
            case ast.BoolOp(values=choices):
                return any(map(self._is_from_outside, choices))
        return False


def _substituted(
    part: str | Hole, fields: re.Pattern[str], fill: Callable[[re.Match[str]], Text], line: int
) -> Iterable[Text]:
    position = 0
    for match in fields.finditer(part) if isinstance(part, str) else ():
        yield Text((match.string[position : match.start()],), line)
        yield fill(match)
        position = match.end()
    yield Text((part[position:] if isinstance(part, str) else part,), line)
