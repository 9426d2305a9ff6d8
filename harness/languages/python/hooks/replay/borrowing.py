"""Arguments for a function that no test calls: what a test has under the same name or type, or else plain ones."""

from __future__ import annotations

import datetime
import decimal
import gc
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

from ..entries import frames_in_test, role_of
from .connections import is_instance, kind_of, loaded

# The rows are generated around whatever values the statements hold, so any ordinary one will do.
_PLAIN: dict[str, Callable[[], object]] = {
    "int": lambda: 1,
    "str": lambda: "a",
    "bool": lambda: False,
    "float": lambda: 10.0,
    "Decimal": lambda: decimal.Decimal(10),
    "date": datetime.date.today,
    "datetime": lambda: datetime.datetime.now(datetime.timezone.utc),
    "timedelta": lambda: datetime.timedelta(days=1),
}
_TYPES_BY_NAME = (
    (r"id|pk|.*_id|limit|count|size|days", "int"),
    (r"today|day|date|.*_(?:on|date)", "date"),
    (r"now|since|.*_at", "datetime"),
    (r"session", "Session"),
    (r"db|conn|connection", "Connection"),
)


def borrowed(function: Any, owner: Any, neighbours: dict[str, Any]) -> dict[str, Any]:
    """`owner` holds the function. Raises `LookupError` for a parameter that nothing tells about."""
    known: dict[str, Any] = {}
    for frame in frames_in_test(sys._getframe()):
        if role_of(frame.f_code.co_filename) == "test":
            known.update(getattr(frame.f_locals.get("self"), "__dict__", {}), **frame.f_locals)
    known.pop("self", None)
    return _arguments(function, owner, {**known, **neighbours})


def _arguments(function: Any, owner: Any, known: dict[str, Any]) -> dict[str, Any]:
    arguments = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.default is parameter.empty and not str(parameter).startswith("*"):
            values = _instances(owner, known) if name == "self" else _values(parameter, owner, known)
            arguments[name] = next(values, _PLAIN)
            if arguments[name] is _PLAIN:
                raise LookupError(f"no test has a value for `{name}`")
    return arguments


def _instances(owner: Any, known: dict[str, Any]) -> Iterator[Any]:
    yield from (value for value in known.values() if type(value) is owner)
    if hasattr(owner, "_base_manager"):
        yield from owner._base_manager.order_by("pk")[:1]
    else:
        yield owner(**_arguments(owner, None, known))


def _values(parameter: inspect.Parameter, owner: Any, known: dict[str, Any]) -> Iterator[Any]:
    """The likeliest first, such as the test's `order`, any `Order`, and its key for `order_id`."""
    name, annotation = parameter.name, parameter.annotation
    if name in known or name == "cls":
        yield known.get(name, owner)
    declared = "" if annotation is parameter.empty else str(getattr(annotation, "__name__", annotation))
    kind = re.split(r"[\[ |]", declared)[0].rpartition(".")[2]
    kind = kind or next((kind for pattern, kind in _TYPES_BY_NAME if re.fullmatch(pattern, name)), "")
    noun = name[:-3] if name.endswith("_id") else name
    for value in _objects({noun.replace("_", ""), kind.lower()} - {each.lower() for each in _PLAIN}, known):
        if noun == name or hasattr(value, "id"):
            yield value if noun == name else value.id
    if kind in _PLAIN:
        yield _PLAIN[kind]()
    if kind in ("Session", "Connection"):
        yield from (value for value in known.values() if kind_of(value) and name == "db")
        engines = (each for each in gc.get_objects() if is_instance(each, "sqlalchemy.engine", "Engine"))
        for engine in engines:
            yield loaded("sqlalchemy.orm", "Session")(engine) if kind == "Session" or name == "db" else engine.connect()
        yield from (value for value in known.values() if kind_of(value))


def _objects(classes: set[str], known: dict[str, Any]) -> Iterator[Any]:
    """Of the classes with these names, in lower case: the test's own, and then the first row of a Django model."""
    yield from (value for value in known.values() if type(value).__name__.lower() in classes)
    apps = loaded("django.apps", "apps")
    for model in apps.get_models() if apps and apps.ready else ():
        if model.__name__.lower() in classes:
            yield from model._base_manager.order_by("pk")[:1]
