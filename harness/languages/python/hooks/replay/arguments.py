"""Carries a call's arguments from one side to the other, and makes them anew for every call.

Plain values are copied. A stored ORM object becomes its class and key, and is read again from the rows of the moment.
What cannot be copied, such as a connection or a mock, is each side's own.
"""

from __future__ import annotations

import base64
import copy
import io
import pickle
import sys
from collections.abc import Sequence
from typing import Any

from .connections import another, is_instance, kind_of, loaded, sessions

_DEEPEST_HANDLE = 3


class _Own:
    """Stands for the argument that this side's test passed."""


def is_django_object(value: object) -> bool:
    return is_instance(value, "django.db.models", "Model")


def sqlalchemy_state(value: object) -> Any:
    return vars(value).get("_sa_instance_state") if hasattr(type(value), "_sa_class_manager") else None


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, references: list[dict[str, str]], is_borrowed: bool) -> None:
        super().__init__(file)
        self._references, self._is_borrowed = references, is_borrowed

    def persistent_id(self, value: Any) -> Any:
        if kind_of(value) or is_instance(value, "unittest.mock", "NonCallableMock"):
            raise pickle.PicklingError
        if type(value).__name__ == "Request" and type(value).__module__.startswith("httpx"):
            return "request", type(value), (value.method, str(value.url)), list(value.headers.raw), value.read()
        if is_django_object(value) and (stored := type(value)._base_manager.filter(pk=value.pk).first()):
            names = [field.attname for field in value._meta.concrete_fields if field.attname in vars(value)]
            unsaved = {name: vars(value)[name] for name in names if vars(value)[name] != vars(stored).get(name)}
            number = self._number(value._meta.db_table, value._meta.pk.column, value.pk)
            # A borrowed object was not prepared for this call, so where it differs from its row it is only stale.
            return "django", type(value), number, {} if self._is_borrowed else unsaved
        if (state := sqlalchemy_state(value)) and state.identity and len(state.identity) == 1:
            column = state.mapper.primary_key[0]
            return "sqlalchemy", type(value), self._number(column.table.name, column.name, *state.identity), {}
        return None

    def _number(self, table: str, column: str, key: object) -> int:
        reference = {"table": table, "column": column, "key": str(key)}
        if reference not in self._references:
            self._references.append(reference)
        return self._references.index(reference)


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, keys: Sequence[str], session: Any) -> None:
        super().__init__(io.BytesIO(data))
        self._keys, self._session = keys, session

    def persistent_load(self, reference: Any) -> Any:
        kind, cls, *rest = reference
        if kind == "request":
            return cls(*rest[0], headers=rest[1], content=rest[2])
        key, unsaved = self._keys[rest[0]], rest[1]
        if kind == "django":
            value = cls._base_manager.get(pk=key)
        else:
            typed = loaded("sqlalchemy", "inspect")(cls).primary_key[0].type.python_type(key)
            if (value := self._session.get(cls, typed)) is None:
                raise LookupError(key)
        vars(value).update(unsaved)
        return value


def encode(arguments: dict[str, Any], own: Sequence[str], *, is_borrowed: bool) -> tuple[str, list[dict[str, str]]]:
    """The arguments as text, and the rows that they refer to. Those named in `own` are not copied."""
    references: list[dict[str, str]] = []

    def packed(value: Any) -> Any:
        file = io.BytesIO()
        try:
            _Pickler(file, references, is_borrowed).dump(value)
        except Exception:
            if type(value) is dict:
                return {key: packed(each) for key, each in value.items()}
            return tuple(map(packed, value)) if type(value) is tuple else _Own
        return file.getvalue()

    packs = {name: _Own if name in own else packed(value) for name, value in arguments.items()}
    return base64.b64encode(pickle.dumps(packs)).decode(), references


def decode(text: str, keys: Sequence[str], own: dict[str, Any]) -> dict[str, Any]:
    given = [getattr(each, "sync_session", each) for each in handles_in(own) if "session" in kind_of(each)]
    session = next(iter([*given, *sessions()]), None)

    def unpacked(pack: Any, own: Any) -> Any:
        if type(pack) is dict:
            return {key: unpacked(each, own.get(key)) for key, each in pack.items()}
        if type(pack) is tuple:
            return tuple(map(unpacked, pack, own))
        return own if pack is _Own else _Unpickler(pack, keys, session).load()

    return unpacked(pickle.loads(base64.b64decode(text)), own)  # type: ignore[no-any-return]


def _members(value: Any) -> dict[str, Any]:
    """Of the arguments, or of an object of the project's, such as a repository that holds a connection."""
    from ..entries import role_of

    is_the_projects = role_of(getattr(sys.modules.get(type(value).__module__), "__file__", None) or "")
    return value if type(value) is dict else getattr(value, "__dict__", {}) if is_the_projects else {}


def handles_in(value: Any, depth: int = _DEEPEST_HANDLE) -> list[Any]:
    """The connections and sessions that the arguments hold."""
    if kind_of(value):
        return [value]
    return (
        [handle for each in list(_members(value).values()) for handle in handles_in(each, depth - 1)] if depth else []
    )


async def for_a_second_caller(value: Any, depth: int = _DEEPEST_HANDLE) -> Any:
    """The same, with connections of its own."""
    if kind_of(value):
        return await another(value)
    if not handles_in(value, depth):
        return value
    twin = copy.copy(value)
    _members(twin).update({name: await for_a_second_caller(each, depth - 1) for name, each in _members(value).items()})
    return twin


def with_other_options(arguments: dict[str, Any], numbers: dict[str, int], flips: int) -> dict[str, Any]:
    other = {name: numbers.get(str(value), value) if type(value) is int else value for name, value in arguments.items()}
    flags = [name for name, value in arguments.items() if type(value) is bool]
    return {**other, **{name: not other[name] for bit, name in enumerate(flags) if flips >> bit & 1}}


def in_other_order(arguments: dict[str, Any]) -> dict[str, Any]:
    """As another caller might pass them: each collection reversed, and two values of one type swapped."""
    other = dict(arguments)
    for name, value in arguments.items():
        if type(value) in (list, tuple):
            other[name] = value[::-1]
        elif type(value) is dict:
            other[name] = dict(reversed(list(value.items())))
    names = [name for name, value in other.items() if type(value) in (int, str) or hasattr(value, "__dict__")]
    pairs = ((a, b) for a, b in zip(names, names[1:]) if type(other[a]) is type(other[b]))
    for a, b in [*pairs][:1]:
        other[a], other[b] = other[b], other[a]
    return other
