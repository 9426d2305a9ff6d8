"""Committed `.env` files, and variables in texts as compose fills them in. The host's variables play no part."""

import io
import re
from collections.abc import Mapping

from dotenv.parser import parse_stream

from harness.project.ci.expressions import UNKNOWN
from harness.project.effort import counted_text
from harness.project.files import Files

# A default may hold a variable of its own, as in ${A:-${B}}.
_VARIABLE = re.compile(r"\$(?:\$|(\w+)|\{(\w+)(:?[-+?])?((?:[^{}]|\{[^{}]{0,500}\}){0,500})\})")


def dotenv_at(files: Files, path: str) -> dict[str, str]:
    values: dict[str, str] = {}
    with files.bounded(path):
        for line in parse_stream(io.StringIO(counted_text(files.text(path)))):
            if line.key and line.value is not None:
                is_literal = line.original.string.partition("=")[2].lstrip().startswith("'")
                values[line.key] = line.value if is_literal else interpolated(line.value, values)
    return values


def interpolated(text: str, variables: Mapping[str, str]) -> str:
    """A variable that has neither a value nor a default becomes `UNKNOWN`."""

    def value(match: re.Match[str]) -> str:
        if not (name := match[1] or match[2]):
            return "$"
        sign = match[3] or ""
        is_set = bool(variables.get(name)) if sign.startswith(":") else name in variables
        if sign.endswith("+"):
            return interpolated(match[4], variables) if is_set else ""
        if sign.endswith("-") and not is_set:
            return interpolated(match[4], variables)
        return counted_text(variables[name]) if is_set else UNKNOWN

    return _VARIABLE.sub(value, text)
