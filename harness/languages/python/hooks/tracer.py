"""Notes which functions and lines of the watched files run. It needs no coverage package.

It follows threads and child processes, but misses a child that is started with `-I` or an emptied environment.
"""

from __future__ import annotations

import atexit
import dis
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FrameType

from . import entries, tracing
from .report import OPTIONS
from .timeline import time_call

# Following a hot loop line by line is slow, so after about two seconds of that the rest stays unknown.
_MOST_STEPS = 5_000_000
_LOST = b"lost\n"


class Tracer:
    def __init__(self) -> None:
        self._wanted: dict[str, list[int] | None] = OPTIONS["watch"]
        self._functions = {tuple(function) for function in OPTIONS["functions"]}
        self._unseen = {(path, line) for path, lines in self._wanted.items() for line in lines or ()}
        self._may_stop = not (OPTIONS["timeline"] or OPTIONS["map"]) and None not in self._wanted.values()
        self._was_called = False
        # Code objects compare by content, so they go by id, and are kept alive to keep it.
        self._pending: dict[int, tuple[CodeType, set[int]]] = {}
        self.steps = 0
        self._watched_lines: dict[int, frozenset[int]] = {}
        self._entered: set[int] = set()
        self._write = os.write
        self._file = os.open(Path(os.environ["QUERYWRIGHT_REPORTS"], "lines"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def install(self) -> None:
        tracing.follow_calls(self._wanted, self._follower)
        atexit.register(self._stop)

    @property
    def _is_done(self) -> bool:
        return self._may_stop and self._was_called and not self._unseen

    def _stop(self) -> None:
        if not (tracing.is_intact() or tracing.was_taken_back() or self._is_done):
            self._note(_LOST)
        tracing.stop()

    def _first_call(self, path: str, code: CodeType) -> None:
        lines = {line for _, line in dis.findlinestarts(code) if line}
        if code.co_name != "<module>" and len(lines) > 1:
            lines.discard(code.co_firstlineno)  # the heading, which never runs as a part of the body
        wanted = self._wanted[path]
        self._pending[id(code)] = code, lines if wanted is None else lines.intersection(wanted)
        self._watched_lines[id(code)] = frozenset(lines.intersection(wanted or ()))
        self._was_called |= self._is_timed(path, code)
        self._note(f"{code.co_name}\t{path}\n".encode())

    def _is_timed(self, path: str, code: CodeType) -> bool:
        return any((path, code.co_name, line) in self._functions for line in (code.co_firstlineno, 0))

    def _follower(self, frame: FrameType, path: str) -> tracing.Follower | None:
        code = frame.f_code
        if id(code) not in self._pending:
            self._first_call(path, code)
        if self._is_done:
            tracing.stop()
            return None
        end_call = time_call(code.co_name, path, code.co_firstlineno) if self._is_timed(path, code) else None
        pending, unnoted = self._pending[id(code)][1], self._unnoted(frame, path)
        return _CallFollower(self, path, pending, unnoted, end_call) if pending or end_call or unnoted else None

    def _unnoted(self, frame: FrameType, path: str) -> set[int]:
        """The function's watched lines for which the present test's entry is not known yet."""
        code = frame.f_code
        if not OPTIONS["test_files"]:
            return set()
        if id(code) not in self._entered and entries.is_wanted(path, code.co_firstlineno):
            # Any function of the file may lend its arguments to one that no test calls.
            self._entered.add(id(code))
            entries.note(frame, path, code.co_firstlineno)
        return {line for line in self._watched_lines[id(code)] if entries.is_wanted(path, line)}

    def step(self, path: str, line: int, pending: set[int]) -> None:
        self.steps += 1
        if line in pending:
            pending.discard(line)
            self._unseen.discard((path, line))
            self._note(f"{line}\t{path}\n".encode())
        elif pending and self.steps > _MOST_STEPS:
            pending.clear()
            self._note(_LOST)

    def _note(self, row: bytes) -> None:
        with suppress(OSError):  # A daemon closes every file.
            self._write(self._file, row)


@dataclass
class _CallFollower(tracing.Follower):
    tracer: Tracer
    path: str
    pending: set[int]
    """The function's lines that have never run."""
    unnoted: set[int]
    end_call: Callable[[], None] | None

    def on_line(self, frame: FrameType) -> None:
        if frame.f_lineno in self.unnoted:
            self.unnoted.discard(frame.f_lineno)
            entries.note(frame, self.path, frame.f_lineno)
        self.tracer.step(self.path, frame.f_lineno, self.pending)
        self.wants_lines = bool(self.pending or (self.unnoted and self.tracer.steps < _MOST_STEPS // 2))

    def on_end(self) -> None:
        if self.end_call:
            self.end_call()
