"""What Django, Flask and Python itself keep between calls, or know about the columns."""

from __future__ import annotations

import functools
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from ..entries import role_of
from .connections import loaded


class ProcessState:
    """Each call must start as the first one did, or a cache would answer it from the rows of an earlier one."""

    def __init__(self) -> None:
        memoised = (each for each in gc.get_objects() if type(each) is functools._lru_cache_wrapper)
        self._memoised = [each for each in memoised if _is_production(each) and not _takes_nothing(each)]
        self.request_error: BaseException | None = None
        """Django turns it into a page."""
        if signal := loaded("django.core.signals", "got_request_exception"):
            signal.connect(self._note_error)
        if signal := loaded("django.test.signals", "template_rendered"):
            signal.send = lambda *_, **__: []  # The test client would keep a copy of every template's context.

    def _note_error(self, **_: object) -> None:
        self.request_error = sys.exc_info()[1]

    def reset(self) -> None:
        self.request_error = None
        for each in self._memoised:
            each.cache_clear()
        if caches := loaded("django.core.cache", "caches"):
            for cache in caches.all():
                cache.clear()
        self._outbox.clear()

    @property
    def _outbox(self) -> list[Any]:
        return loaded("django.core.mail", "outbox") or []

    def mail(self) -> list[dict[str, Any]]:
        return [{"to": each.recipients(), "subject": each.subject, "body": each.body} for each in self._outbox]


def _is_production(function: Any) -> bool:
    code = getattr(function.__wrapped__, "__code__", None)
    return bool(code and role_of(code.co_filename) == "production")


def _takes_nothing(function: Any) -> bool:
    """Such a function mostly holds the settings or the connection pool."""
    return not function.__wrapped__.__code__.co_argcount


def cache_tables() -> list[str]:
    caches = loaded("django.core.cache", "caches")
    return [cache._table for cache in caches.all() if hasattr(cache, "cache_model_class")] if caches else []


def column_choices() -> dict[str, list[str]]:
    """By `table.column`, the values that Django's models allow, which the database does not know."""
    apps = loaded("django.apps", "apps")
    fields = [field for model in apps.get_models() for field in model._meta.local_fields] if apps and apps.ready else []
    return {
        f"{field.model._meta.db_table}.{field.column}": [str(value) for value, _ in field.flatchoices]
        + [""] * (field.blank and field.empty_strings_allowed)
        for field in fields
        if field.choices
    }


def current_flask_app() -> Any:
    has_one = loaded("flask", "has_app_context")
    return loaded("flask", "current_app")._get_current_object() if has_one and has_one() else None


@contextmanager
def in_another_thread(flask_app: Any) -> Iterator[None]:
    """Both frameworks give a thread connections of its own, which have to be closed after it."""
    try:
        with flask_app.app_context() if flask_app else nullcontext():
            yield
    finally:
        if handler := loaded("django.db", "connections"):
            handler.close_all()
