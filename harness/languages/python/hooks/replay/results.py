"""What a call gave, as a tree of lists, dictionaries and strings that means the same in any language.

A string that starts with a quotation mark is a text. Any other is a value as it is printed.
"""

from __future__ import annotations

import datetime
import decimal
import enum
import hashlib
import inspect
import itertools
import json
import numbers
import re
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from .arguments import is_django_object, sqlalchemy_state
from .connections import is_instance, kind_of

_CARRIES_DATA = re.compile(r"etag|last-modified|link|content-(range|disposition)|x-(?!.*(id|time|limit-.*)$).*")
_DEEPEST = 8
_MOST_ITEMS = 5000


def tree(value: Any, depth: int = _DEEPEST) -> Any:
    """Lazy queries are evaluated. What an ORM object has not loaded is left out."""
    if is_instance(value, "django.utils.functional", "Promise"):
        value = str(value)
    if isinstance(value, enum.Enum):
        value = value.value
    if isinstance(value, (bytes, bytearray, memoryview)):
        value = bytes(value).decode(errors="replace")
    if isinstance(value, str):
        return '"' + value.encode(errors="replace").decode()
    if value is None:
        return None
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.timezone.utc)
    if isinstance(value, (bool, datetime.date, datetime.time, datetime.timedelta, uuid.UUID)):
        return str(value)
    if isinstance(value, (numbers.Real, decimal.Decimal)):
        return _number(value)
    if not depth or kind_of(value) or inspect.isroutine(value) or inspect.isclass(value):
        return f"<{type(value).__name__}>"
    if (rows := _rows_of(value)) is not None:
        return tree(rows, depth)
    if isinstance(value, Mapping):
        return {str(key): tree(each, depth - 1) for key, each in value.items()}
    if isinstance(value, (set, frozenset)):
        return sorted((tree(each, depth - 1) for each in value), key=json.dumps)
    if is_instance(value, "django.http.response", "HttpResponseBase"):
        value = value.render() if hasattr(value, "render") else value
        return response(value.status_code, value.headers, value.getvalue())
    if is_django_object(value) or sqlalchemy_state(value):
        return _stored_object(value, depth)
    if isinstance(value, Iterable) and not is_instance(value, "pydantic", "BaseModel") and _has_rows(value):
        return [tree(each, depth - 1) for each in itertools.islice(value, _MOST_ITEMS)]
    names = [*getattr(value, "__dict__", ()), *getattr(type(value), "__slots__", ())]
    if fields := {name: getattr(value, name, None) for name in names if not name.startswith("_")}:
        return {"(class)": type(value).__name__, **tree(fields, depth - 1)}
    return '"' + re.sub(r" at 0x[0-9a-f]+", "", str(value))


def _rows_of(value: Any) -> list[Any] | None:
    """For the results that do not give their rows when they are iterated. None for any other value."""
    if is_instance(value, "clickhouse_connect.driver.query", "QueryResult"):
        return list(value.named_results())
    if is_instance(value, "clickhouse_connect.driver.summary", "QuerySummary"):
        return []  # It tells only what the statement cost.
    if is_instance(value, "clickhouse_connect.driver.common", "StreamContext"):
        with value:
            return list(value)
    if is_instance(value, "pandas", "DataFrame"):
        return list(value.reset_index(drop=not any(value.index.names)).to_dict("records"))
    return value.to_pylist() if is_instance(value, "pyarrow", "Table") else None


def _number(value: Any) -> str:
    """With its type, where its digits do not show that. Zero has none, since an empty sum is often a plain 0."""
    # A float's last digits depend on the order of a sum.
    number = decimal.Decimal(f"{value:.12g}" if isinstance(value, float) else str(value))
    if not (number and number.is_finite()):
        return str(number) if number else "0"
    digits = f"{number.normalize(decimal.Context(prec=1000)):f}"
    if isinstance(value, float):
        return f"{digits} (float)"
    return f"{digits} (decimal)" if isinstance(value, decimal.Decimal) and "." not in digits else digits


def _has_rows(value: Any) -> bool:
    """A cursor is iterable even after a statement that returns nothing."""
    return bool(getattr(value, "description", True)) and getattr(value, "returns_rows", True)


def _stored_object(value: Any, depth: int) -> dict[str, Any]:
    """Without its related objects, since which of them are loaded is a matter of speed."""
    related: set[str] = set()
    if state := sqlalchemy_state(value):
        related = set(state.mapper.relationships.keys())
        if state.expired_attributes and state.persistent and not getattr(state, "async_session", None):
            state.session.refresh(value)
    fields = {name: each for name, each in vars(value).items() if not name.startswith("_") and name not in related}
    return {"(class)": type(value).__name__, **tree(fields, min(depth - 1, 3))}


def response(status: int, headers: Any, body: bytes) -> dict[str, Any]:
    content = json.loads(body) if body and "json" in headers.get("Content-Type", "") else body
    heading = {"status": str(status), "location": tree(headers.get("Location"))}
    return {**heading, "headers": _headers_with_data(headers, body), "body": tree(content)}


def _headers_with_data(headers: Any, body: bytes) -> dict[str, Any]:
    """As an object of a class, so that a header which only one side sends is no difference."""
    # A framework's ETag is a digest of the body, and would differ where that is only reworded.
    digests = [hashlib.new(name, body or b"").hexdigest() for name in ("md5", "sha1")]
    kept = {name.lower(): str(value) for name, value in headers.items() if _CARRIES_DATA.fullmatch(name.lower())}
    own = {name: tree(value) for name, value in kept.items() if not any(each in value for each in digests)}
    return {"(class)": "Headers", **own}


async def of_entry(entry: str, value: Any) -> Any:
    """The frameworks' entries return their responses in forms of their own."""
    if entry.startswith("werkzeug."):
        body, status, headers = value
        content = b"".join(body)
        getattr(body, "close", lambda: None)()
        return response(int(status.split()[0]), headers, content)
    if entry.startswith(("starlette.", "httpx")):
        content = await value.aread() if entry.startswith("httpx") else value.read()
        return response(value.status_code, value.headers, content)
    if entry.startswith("click."):
        return tree({"exit status": value.exit_code, "output": value.output})
    return tree([each async for each in value] if inspect.isasyncgen(value) else value)
