"""Notes when each test and each changed function runs, so that a server's log can be sorted by them."""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from pathlib import Path
from types import FrameType
from typing import Any

from .report import ORDERS

# Bound now, because tests may freeze the clock or fake the file system later.
_clock, _sleep, _write = time.clock_gettime, time.sleep, os.write
_FILE = os.open(Path(os.environ["QUERYWRIGHT_REPORTS"], "timeline"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
# PostgreSQL logs whole milliseconds, so each edge has to lie a little away from any statement.
_EDGE_SECONDS = 0.0012
_MOST_CALLS_A_TEST = 30

_test_started_at = 0.0
_calls = 0


def begin_test(name: str) -> None:
    global _test_started_at, _calls
    if ORDERS["timeline"]:
        _test_started_at, _calls = _start(), 0


def end_test(name: str) -> None:
    if ORDERS["timeline"]:
        _note("test", name, _test_started_at)


def time_calls(root: str, functions: list[list[str]]) -> None:
    wanted = {(f"{root}/{path}", name) for path, name in functions}
    names = {name for _, name in wanted}

    def on_call(frame: FrameType, event: str, argument: object) -> Any:
        global _calls
        code = frame.f_code
        if code.co_name not in names or (os.path.realpath(code.co_filename), code.co_name) not in wanted:
            return None
        if frame.f_trace:  # a coroutine goes on, and its span grows
            return frame.f_trace
        _calls += 1
        if _calls > _MOST_CALLS_A_TEST:
            return None
        frame.f_trace_lines, started_at = False, _start()

        def on_return(frame: FrameType, event: str, argument: object) -> Any:
            if event == "return":
                _note("call", code.co_name, started_at)
            return on_return

        return on_return

    if wanted:
        threading.settrace(on_call)
        sys.settrace(on_call)


def _start() -> float:
    now = _clock(time.CLOCK_REALTIME)
    _sleep(_EDGE_SECONDS)
    return now


def _note(kind: str, name: str, start: float) -> None:
    span = {
        "kind": kind,
        "name": name,
        "start": start,
        "end": _clock(time.CLOCK_REALTIME),
        "thread": threading.get_ident(),
    }
    _write(_FILE, json.dumps(span).encode() + b"\n")
    _sleep(_EDGE_SECONDS)
