"""Notes which lines of the changed functions each call runs."""

from __future__ import annotations

from types import FrameType

from .. import tracing
from ..report import OPTIONS

LINES: set[tuple[str, int]] = set()


class _LineNoter(tracing.Follower):
    def __init__(self, path: str) -> None:
        self._path, self._wanted = path, frozenset(OPTIONS["replay"]["lines"][path])

    def on_line(self, frame: FrameType) -> None:
        if frame.f_lineno in self._wanted:
            LINES.add((self._path, frame.f_lineno))


def install() -> None:
    """At the start of the process, since a server's threads may be older than the test."""
    noters = {path: _LineNoter(path) for path in OPTIONS["replay"]["lines"]}
    tracing.follow_calls(noters, lambda frame, path: noters[path])
    tracing.pause()  # This thread takes it back at the entry, and until then the test's set-up runs at full speed.
