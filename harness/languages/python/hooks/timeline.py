"""Notes when each test and each changed function runs, so that a server's log can be sorted by them."""

from __future__ import annotations

import functools
import json
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

from .report import OPTIONS
from .seeding import seed

# Bound now, because tests may freeze the clock or fake the file system later.
_clock, _sleep, _write = time.clock_gettime, time.sleep, os.write
_FILE = os.open(Path(os.environ["QUERYWRIGHT_REPORTS"], "timeline"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
# PostgreSQL logs whole milliseconds, so each edge has to lie a little away from any statement.
_EDGE_SECONDS = 0.0012

_test_started_at = 0.0
_calls: dict[tuple[str, int], int] = {}


def begin_test(name: str) -> None:
    global _test_started_at
    if OPTIONS["timeline"]:
        _test_started_at = _start()
        _calls.clear()
        # Both sides draw the same numbers, so that chance makes no difference between their statements.
        seed(f"{OPTIONS['seed']} {name}")


def end_test(name: str) -> None:
    if OPTIONS["timeline"]:
        _note("test", name, _test_started_at)


def time_call(name: str, path: str, line: int) -> Callable[[], None] | None:
    """What notes the call's end. A coroutine ends each time that it waits, and its span grows."""
    calls = _calls[path, line] = _calls.get((path, line), 0) + 1
    if not OPTIONS["timeline"] or calls > OPTIONS["most_calls"]:
        return None
    return functools.partial(_note, "call", name, _start(), path, line)


def give_up() -> None:
    """Tests that overlap cannot be told apart by time."""
    OPTIONS["timeline"] = False
    Path(os.environ["QUERYWRIGHT_REPORTS"], "parallel").touch()


def _start() -> float:
    now = _clock(time.CLOCK_REALTIME)
    _sleep(_EDGE_SECONDS)
    return now


def _note(kind: str, name: str, start: float, path: str = "", line: int = 0) -> None:
    span = {
        "kind": kind,
        "name": name,
        "start": start,
        "end": _clock(time.CLOCK_REALTIME),
        "thread": threading.get_ident(),
        "path": path,
        "line": line,
    }
    _write(_FILE, json.dumps(span).encode() + b"\n")
    _sleep(_EDGE_SECONDS)
