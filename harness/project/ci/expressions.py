"""GitHub's `${{ }}` expressions, as far as they can be known from the workflow's file."""

import json
import math
import operator
import re
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from harness.project.effort import counted_text, spend

UNKNOWN = "\ufffc"
"""Stands for a value that only a real run has, such as a secret or another job's output."""

Context = Mapping[str, object]

# An atomic group, since `*+` on a group can match wrongly before Python 3.11.5.
_EMBEDDED = re.compile(r"\$\{\{((?>(?:'[^']*'|(?!\$\{\{|\}\})[^'])*))\}\}")
_NUMBER = r"0x[\da-fA-F]{1,16}|-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
_TOKEN = re.compile(rf"'(?:[^']|'')*'|[=!<>]=|&&|\|\||(?:{_NUMBER})(?![\w-])|[\w*-]+|\S")
_CONSTANTS = {"true": True, "false": False, "null": None}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_FUNCTIONS: dict[str, Callable[..., object]] = {
    "always": lambda: True,
    "success": lambda: True,
    "failure": lambda: False,
    "cancelled": lambda: False,
    "contains": lambda whole, part: _contains(whole, part),
    "startswith": lambda whole, part: as_text(whole).lower().startswith(as_text(part).lower()),
    "endswith": lambda whole, part: as_text(whole).lower().endswith(as_text(part).lower()),
    "format": lambda text, *parts: _String(
        re.sub(r"\{\{|\}\}|\{(\d+)\}", lambda slot: as_text(parts[int(slot[1])]) if slot[1] else slot[0][0], text)
    ),
    "join": lambda parts, separator=",": _join(parts, separator),
    "tojson": lambda value: _to_json(value),
    "fromjson": lambda text: json.loads(as_text(text), parse_float=_Number, parse_int=_Number),
}


# The workflow's own values are read as plain text, so that 3.10 stays 3.10. Such a "false" or "0" is taken for what
# it looks like. These two classes mark the text whose type is certain.
class _String(str):
    pass


class _Number(str):
    pass


class _Filtered(list[object]):
    """The result of `.*`, whose later keys apply to each item."""


def evaluate(value: object, context: Context) -> object:
    """A value from the file with its expressions filled in. One that is nothing but an expression may be a list."""
    if not isinstance(value, str):
        return value
    spend(len(value))
    if whole := _EMBEDDED.fullmatch(value.strip()):
        return _evaluate(whole[1], context)
    return _EMBEDDED.sub(lambda match: as_text(_evaluate(match[1], context)), value)


def fill(value: object, context: Context) -> str:
    return as_text(evaluate(value, context))


def may_run(condition: object, context: Context) -> bool:
    """False only where an `if:` is known to be false."""
    text = as_text(condition).strip()
    return not text or _is_true(evaluate(text, context) if "${{" in text else _evaluate(text, context))


def as_text(value: object) -> str:
    return "" if value is None else counted_text(value if isinstance(value, str) else json.dumps(value))


def _is_true(value: object) -> bool:
    if isinstance(value, _Number):
        return _as_number(value) != 0
    return value != "" if isinstance(value, _String) else value not in (None, False, "", "false", "0")


def _as_number(value: object) -> float:
    spend(len(value) if isinstance(value, str) else 0, items=0)
    if value is None or isinstance(value, bool) or value == "":
        return float(bool(value))
    if not isinstance(value, str) or not re.fullmatch(_NUMBER, text := value.strip()):
        return math.nan
    return int(text, 16) if text.startswith("0x") else float(text)


def _compare(left: object, right: object, holds: Callable[[Any, Any], bool]) -> object:
    """Strings are compared without regard to case, and values of different types as numbers."""
    if _is_unknown(left) or _is_unknown(right):
        return UNKNOWN
    pair = left, right
    if all(isinstance(each, str) and not isinstance(each, _Number) for each in pair):
        as_strings = holds(as_text(left).lower(), as_text(right).lower())
        numbers = _as_number(left), _as_number(right)
        may_be_numbers = holds is not operator.eq and str in map(type, pair) and not any(map(math.isnan, numbers))
        return UNKNOWN if may_be_numbers and holds(*numbers) != as_strings else as_strings
    return holds(
        *(_as_number(each == "true" if type(each) is str and each in ("true", "false") else each) for each in pair)
    )


def _contains(whole: object, part: object) -> object:
    if not isinstance(whole, list):
        return not isinstance(whole, Mapping) and as_text(part).lower() in as_text(whole).lower()
    spend(items=len(whole))
    found = [_compare(item, part, operator.eq) for item in whole]
    return True in found or (UNKNOWN if UNKNOWN in found else False)


def _join(parts: object, separator: object) -> str:
    texts = list(map(as_text, parts if isinstance(parts, list) else [parts]))
    spend(len(texts) * len(as_text(separator)), items=len(texts))
    return _String(as_text(separator).join(texts))


def _to_json(value: object) -> str:
    return _String(as_text(value if isinstance(value, _Number) else json.dumps(value, indent=2, ensure_ascii=False)))


def _is_unknown(value: object) -> bool:
    return isinstance(value, str) and UNKNOWN in value


def _evaluate(expression: str, context: Context) -> object:
    with suppress(IndexError, TypeError, ValueError, RecursionError):
        return _Parser(expression, context).either()
    return UNKNOWN


class _Parser:
    def __init__(self, expression: str, context: Context) -> None:
        self._tokens: deque[str] = deque(_TOKEN.findall(expression))
        self._context = context
        spend(items=len(self._tokens) // 4)

    def either(self) -> object:
        value = self._both()
        while self._take("||"):
            other = self._both()
            # `secrets.X || 'default'` is its default wherever the secret is not given.
            value = other if not _is_true(value) or (_is_unknown(value) and _is_true(other)) else value
        return value

    def _both(self) -> object:
        value = self._equality()
        while self._take("&&"):
            other = self._equality()
            value = value if not _is_true(value) or (_is_unknown(value) and _is_true(other)) else other
        return value

    def _equality(self) -> object:
        value = self._order()
        while sign := self._take("==", "!="):
            value = _compare(value, self._order(), operator.eq)
            value = value if sign == "==" or _is_unknown(value) else not value
        return value

    def _order(self) -> object:
        value = self._operand()
        while sign := self._take(*_ORDERS):
            value = _compare(value, self._operand(), _ORDERS[sign])
        return value

    def _operand(self) -> object:
        token = self._tokens.popleft()
        if token == "!":
            negated = self._operand()
            return negated if _is_unknown(negated) else not _is_true(negated)
        value: object
        if token == "(":
            value = self.either()
            self._take(")")
        elif token[0] == "'":
            return _String(token[1:-1].replace("''", "'"))
        elif re.fullmatch(_NUMBER, token):
            return _Number(f"{_as_number(token):.15g}")
        elif token in _CONSTANTS:
            return _CONSTANTS[token]
        elif self._take("("):
            value = self._call(token.lower())
        else:
            value = self._context.get(token, UNKNOWN)
        while opening := self._take(".", "["):
            key = self._tokens.popleft() if opening == "." else as_text(self.either())
            self._take("]" if opening == "[" else "")
            value = _member(value, key)
        return _String(value) if token == "env" and isinstance(value, str) else value

    def _call(self, name: str) -> object:
        arguments = []
        while not self._take(")"):
            arguments.append(self.either())
            self._take(",")
        if name == "case":
            pairs = zip(arguments[:-1:2], arguments[1::2], strict=True)
            chosen = (UNKNOWN if _is_unknown(test) else value for test, value in pairs if _is_true(test))
            return next(chosen, arguments[-1])
        return _FUNCTIONS[name](*arguments) if name in _FUNCTIONS and not any(map(_is_unknown, arguments)) else UNKNOWN

    def _take(self, *wanted: str) -> str | None:
        return self._tokens.popleft() if self._tokens and self._tokens[0] in wanted else None


def _member(value: object, key: str) -> object:
    """A mapping whose `*` is UNKNOWN has more keys in a real run."""
    if isinstance(value, _Filtered):
        spend(items=len(value))
        members = [member for item in value if (member := _member(item, key)) is not None]
        return _Filtered(part for each in members for part in (each if isinstance(each, _Filtered) else [each]))
    if isinstance(value, Mapping) and (key != "*" or key in value):
        return value.get(key, value.get("*"))
    if isinstance(value, Mapping | list) and key == "*":
        spend(items=len(value))
        return _Filtered(value.values() if isinstance(value, Mapping) else value)
    if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
        return value[int(key)]
    return value if _is_unknown(value) else None
