"""What a call hands to the test's mocks, which mostly stand for other services."""

from __future__ import annotations

import datetime
import decimal
import uuid
from collections.abc import Iterator
from typing import Any
from unittest import mock

from .arguments import is_django_object

_LOGS = frozenset(["debug", "info", "warn", "warning", "error", "exception", "critical", "log", "sleep"])
_PLAIN = (int, float, decimal.Decimal, datetime.date, datetime.time, datetime.timedelta, uuid.UUID)
_DEEPEST = 8
_MOST_CALLS = 500


class MockCalls:
    def __init__(self) -> None:
        self._calls: list[str] = []
        counting = mock.CallableMixin._increment_mock_call  # type: ignore[attr-defined]

        def note(*args: Any, **kwargs: Any) -> Any:
            self._note(args[0]._extract_mock_name(), args[1:], kwargs)
            return counting(*args, **kwargs)

        mock.CallableMixin._increment_mock_call = note  # type: ignore[attr-defined]

    def _note(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        is_wanted = name.rpartition(".")[2] not in _LOGS and len(self._calls) < _MOST_CALLS
        if is_wanted and (values := list(_values([args, kwargs], _DEEPEST))):
            self._calls.append(" ".join(values))

    def clear(self) -> None:
        self._calls.clear()

    def text(self) -> str:
        """One text of the values alone, so that passing the same ones in another way is no difference."""
        return "\n".join(sorted(self._calls))


def _values(value: Any, depth: int) -> Iterator[str]:
    """Any other object is passed over, since looking into it may send a query."""
    if isinstance(value, bytes):
        yield value.decode(errors="replace")
    elif isinstance(value, (str, *_PLAIN)):
        yield str(value)
    elif is_django_object(value):
        yield str(value.pk)
    elif depth and isinstance(value, (dict, list, tuple, set)):
        members = [value[key] for key in sorted(value, key=str)] if isinstance(value, dict) else value
        for each in sorted(members, key=str) if isinstance(value, set) else members:
            yield from _values(each, depth - 1)
