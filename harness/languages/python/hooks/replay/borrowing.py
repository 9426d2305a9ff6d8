"""Arguments for a function that no test calls, taken by name from a test that calls one of its neighbours."""

from __future__ import annotations

import inspect
import sys
from typing import Any

from ..entries import frames_in_test, role_of


def borrowed(signature: inspect.Signature, neighbours: dict[str, Any]) -> dict[str, Any]:
    """Raises `LookupError` for a parameter that nothing in the test is named like."""
    known: dict[str, Any] = {}
    for frame in frames_in_test(sys._getframe()):
        if role_of(frame.f_code.co_filename) == "test":
            known.update(getattr(frame.f_locals.get("self"), "__dict__", {}), **frame.f_locals)
    known.pop("self", None)
    known.update(neighbours)
    arguments = {}
    for name, parameter in signature.parameters.items():
        if parameter.default is parameter.empty and parameter.kind not in (
            parameter.VAR_POSITIONAL,
            parameter.VAR_KEYWORD,
        ):
            arguments[name] = known[name] if name in known else _by_its_class(name, known)
    return arguments


def _by_its_class(name: str, known: dict[str, Any]) -> Any:
    """An `Order` for `order`, and its key for `order_id`."""
    noun = name[:-3] if name.endswith("_id") else name
    for key, value in known.items():
        if noun == key or noun.replace("_", "") == type(value).__name__.lower():
            if noun == name:
                return value
            if hasattr(value, "id"):
                return value.id
    raise LookupError(f"no test of its file has a value for `{name}`")
