"""Notes which lines of the changed functions each call runs."""

from __future__ import annotations

import sys
import threading
from pathlib import Path
from types import FrameType
from typing import Any

from ..report import OPTIONS, repository_path

LINES: set[tuple[str, int]] = set()

_WANTED = {path: frozenset(lines) for path, lines in OPTIONS["replay"]["lines"].items()}
_FILE_NAMES = tuple({Path(path).name for path in _WANTED})
_followers: dict[str, Any] = {}


def install() -> None:
    """At the start of the process, since a server's threads may be older than the test."""
    threading.settrace(_on_call)
    sys.settrace(_on_call)


def _on_call(frame: FrameType, event: str, argument: object) -> Any:
    file = frame.f_code.co_filename
    if file not in _followers:
        path = repository_path(file) if file.endswith(_FILE_NAMES) else ""
        _followers[file] = _follower(path) if path in _WANTED else None
    return _followers[file]


def _follower(path: str) -> Any:
    def follow(frame: FrameType, event: str, argument: object) -> Any:
        if event == "line" and frame.f_lineno in _WANTED[path]:
            LINES.add((path, frame.f_lineno))
        return follow

    return follow
