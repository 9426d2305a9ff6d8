"""GitHub's `${{ }}` expressions, as far as they can be known from the workflow's file."""

import json
import re
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress

from harness.project.effort import counted_text, spend

UNKNOWN = "\ufffc"
"""Stands for a value that only a real run has, such as a secret or another job's output."""

Context = Mapping[str, object]

_EMBEDDED = re.compile(r"\$\{\{((?:(?!\$\{\{).)*?)\}\}", re.DOTALL)
_TOKEN = re.compile(r"'(?:[^']|'')*'|[=!<>]=|&&|\|\||\d+\.\d+|[\w*-]+|\S")
_FUNCTIONS: dict[str, Callable[..., object]] = {
    "always": lambda: True,
    "success": lambda: True,
    "failure": lambda: False,
    "cancelled": lambda: False,
    "contains": lambda whole, part: as_text(part).lower() in as_text(whole).lower(),
    "startswith": lambda whole, part: as_text(whole).lower().startswith(as_text(part).lower()),
    "endswith": lambda whole, part: as_text(whole).lower().endswith(as_text(part).lower()),
    "format": lambda text, *parts: re.sub(r"\{(\d)\}", lambda slot: as_text(parts[int(slot[1])]), text),
    "fromjson": lambda text: json.loads(text, parse_float=str, parse_int=str),
}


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
    return value not in (None, False, "", "false", "0")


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
        value = self._comparison()
        while self._take("&&"):
            other = self._comparison()
            value = value if not _is_true(value) or (_is_unknown(value) and _is_true(other)) else other
        return value

    def _comparison(self) -> object:
        value = self._operand()
        if operator := self._take("==", "!=", "<", ">", "<=", ">="):
            other = self._operand()
            if _is_unknown(value) or _is_unknown(other) or operator not in ("==", "!="):
                return UNKNOWN
            return (as_text(value).lower() == as_text(other).lower()) == (operator == "==")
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
        elif token[0] == "'" or token[0].isdigit() or token in ("true", "false", "null"):
            return None if token == "null" else token.removeprefix("'").removesuffix("'").replace("''", "'")
        elif self._take("("):
            value = self._call(token.lower())
        else:
            value = self._context.get(token, UNKNOWN)
        while opening := self._take(".", "["):
            key = self._tokens.popleft() if opening == "." else as_text(self.either())
            self._take("]" if opening == "[" else "")
            value = _member(value, key)
        return value

    def _call(self, name: str) -> object:
        arguments = []
        while not self._take(")"):
            arguments.append(self.either())
            self._take(",")
        return _FUNCTIONS[name](*arguments) if name in _FUNCTIONS and not any(map(_is_unknown, arguments)) else UNKNOWN

    def _take(self, *wanted: str) -> str | None:
        return self._tokens.popleft() if self._tokens and self._tokens[0] in wanted else None


def _member(value: object, key: str) -> object:
    """A mapping whose `*` is UNKNOWN has more keys in a real run."""
    if isinstance(value, Mapping):
        return value.get(key, value.get("*"))
    return value if _is_unknown(value) else None
