"""A clock that shows the same time on both sides."""

from __future__ import annotations

import asyncio
import ctypes
import datetime
import gc
import heapq
import inspect
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..entries import role_of

_LONGER_THAN_ANY_REPLAY = 10**6


class Clock:
    """Stands still while a call runs, but for its sleeps. At other times it is the real one, or the test's."""

    def __init__(self) -> None:
        self.frozen_at: float | None = None
        self.was_read = False
        self._time, self._sleep = time.time, time.sleep
        replacements = {"time": self.now, "time_ns": lambda: int(self.now() * 1e6) * 1000, "sleep": self.sleep}
        originals = {id(getattr(time, name)): replacement for name, replacement in replacements.items()}
        modules = [vars(each) for each in list(sys.modules.values()) if inspect.ismodule(each)]
        for module in [vars(time), *(each for each in modules if role_of(each.get("__file__") or ""))]:
            module.update({name: originals[id(value)] for name, value in module.items() if id(value) in originals})
        utc = datetime.timezone.utc
        _replace(datetime.datetime, "now", lambda cls, tz=None: cls.fromtimestamp(self.now(), tz))
        _replace(datetime.datetime, "utcnow", lambda cls: cls.fromtimestamp(self.now(), utc).replace(tzinfo=None))
        _replace(datetime.date, "today", lambda cls: cls.fromtimestamp(self.now()))

    def now(self) -> float:
        self.was_read = True
        return self._time() if self.frozen_at is None else self.frozen_at

    def sleep(self, seconds: float) -> None:
        if self.frozen_at is None:
            self._sleep(seconds)
        else:
            self.frozen_at += seconds


def _replace(builtin: type, name: str, method: Any) -> None:
    """In the class itself, which every module shares. Python offers no way to assign to a built-in class."""
    gc.get_referents(vars(builtin))[0][name] = classmethod(method)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(builtin))


@contextmanager
def timers_held() -> Iterator[None]:
    """A timeout that the test has set in its event loop would otherwise cancel the replay."""
    loop: Any = asyncio._get_running_loop()
    held, started = list(getattr(loop, "_scheduled", ())), loop.time() if loop else 0
    for timer in held:
        timer._when += _LONGER_THAN_ANY_REPLAY
    yield
    if held:
        for timer in held:
            timer._when -= _LONGER_THAN_ANY_REPLAY - (loop.time() - started)
        heapq.heapify(loop._scheduled)
