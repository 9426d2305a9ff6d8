"""Tells the other hooks of the calls and lines in the repository's files.

From Python 3.12 on that is `sys.monitoring`, which costs libraries nothing. Before that it is `sys.settrace`.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Container
from importlib.machinery import SourceFileLoader
from types import CodeType, FrameType
from typing import Any

from .report import repository_path

_MONITORING: Any = getattr(sys, "monitoring", None)
_TOOL = 4
# Slow to import, and they call none of a project's code meanwhile. Django does: it reads the settings.
_PLAIN_LIBRARIES = frozenset(
    "_pytest aiohttp alembic asyncpg boto3 botocore clickhouse_connect fastapi flask httpx numpy pandas psycopg "
    "psycopg2 pydantic pytest redis requests sqlalchemy starlette".split()
)


class Follower:
    """Of one call."""

    wants_lines = True

    def on_line(self, frame: FrameType) -> None:
        pass

    def on_end(self) -> None:
        """A generator or a coroutine ends each time that it waits."""


_paths: dict[str, str] = {}
"""By file name. Empty for a file that nobody asks about."""
_stand_ins: dict[str, str] = {}
_on_enter: Callable[[FrameType, str], None] | None = None
_followed: Container[str] = ()
_follower_of: Callable[[FrameType, str], Follower | None] = lambda frame, path: None  # noqa: E731
_followers: dict[FrameType, Follower] = {}
_took_over = False


def note_calls(on_enter: Callable[[FrameType, str], None]) -> None:
    """In every file of the repository."""
    global _on_enter
    _on_enter = on_enter
    _install()


def follow_calls(paths: Container[str], follower_of: Callable[[FrameType, str], Follower | None]) -> None:
    global _followed, _follower_of
    _followed, _follower_of = paths, follower_of
    _install()


def name_for(path: str) -> str:
    """The file name to give to code that stands for a file in another language."""
    _stand_ins[f"<{path}>"] = path
    return f"<{path}>"


def is_intact() -> bool:
    """False once a debugger or a profiler has taken tracing over."""
    return bool(_MONITORING) or sys.gettrace() == _trace


def was_taken_back() -> bool:
    return _took_over


def take_back() -> None:
    if not _MONITORING:
        threading.settrace(_trace)
        sys.settrace(_trace)


def pause() -> None:
    """In this thread, until `take_back`. Under `sys.settrace` all code runs slower, also what nobody asks about."""
    if sys.gettrace() is _trace:
        sys.settrace(None)


def stop() -> None:
    _MONITORING.set_events(_TOOL, 0) if _MONITORING else sys.settrace(None)


class _OnImport:
    """An import is the moment to take tracing back from `coverage run`, or to pause it for a library."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        global _took_over
        if "Tracer" in repr(sys.gettrace()):
            _took_over = True
            take_back()
        if sys.gettrace() is not _trace or name.partition(".")[0] not in _PLAIN_LIBRARIES:
            return None
        spec: Any = _untraced(_spec_by_others)(name, path, target)
        if spec and type(spec.loader) is SourceFileLoader and "site-packages" in spec.origin:
            spec.loader.exec_module = _untraced(spec.loader.exec_module)  # type: ignore[method-assign]
        return spec


def _spec_by_others(name: str, path: Any, target: Any) -> Any:
    others = (each for each in sys.meta_path if each is not _OnImport and hasattr(each, "find_spec"))
    return next(filter(None, (each.find_spec(name, path, target) for each in others)), None)


def _untraced(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: object) -> Any:
        was_traced = sys.gettrace() is _trace
        pause()
        try:
            return function(*arguments)
        finally:
            if was_traced and not sys.gettrace():
                sys.settrace(_trace)

    return call


def _install() -> None:
    _paths.clear()
    if not _MONITORING:
        take_back()
        sys.meta_path[:0] = [] if _OnImport in sys.meta_path else [_OnImport]
    elif _MONITORING.get_tool(_TOOL):
        _MONITORING.restart_events()
    else:
        _MONITORING.use_tool_id(_TOOL, "querywright")
        events = _MONITORING.events
        callbacks = {events.PY_START: _on_start, events.PY_RESUME: _on_resume, events.LINE: _on_line}
        callbacks.update({events.PY_YIELD: _on_yield, events.PY_RETURN: _on_exit, events.PY_UNWIND: _on_exit})
        for event, callback in callbacks.items():
            _MONITORING.register_callback(_TOOL, event, callback)
        _MONITORING.set_events(_TOOL, events.PY_START | events.PY_RESUME | events.PY_UNWIND)


def _path_of(file: str) -> str:
    _paths[file] = ""  # Finding the path makes calls too.
    if file in _stand_ins or (file.endswith(".py") and "site-packages" not in file):
        path = _stand_ins.get(file) or repository_path(file)
        _paths[file] = path if path in _followed or (_on_enter and not path.startswith("..")) else ""
    return _paths[file]


def _trace(frame: FrameType, event: str, argument: object) -> Any:
    path = _paths.get(frame.f_code.co_filename)
    if not (_path_of(frame.f_code.co_filename) if path is None else path):
        return None
    path = _paths[frame.f_code.co_filename]
    if _on_enter:
        _on_enter(frame, path)
    if frame.f_trace or path not in _followed or not (follower := _follower_of(frame, path)):
        return frame.f_trace  # That of a generator or a coroutine which goes on.

    def follow(frame: FrameType, event: str, argument: object) -> Any:
        if event == "line":
            follower.on_line(frame)
            frame.f_trace_lines = follower.wants_lines
        elif event == "return":
            follower.on_end()
        return follow

    return follow


def _on_resume(code: CodeType, offset: int, frame: FrameType | None = None) -> Any:
    path = _paths.get(code.co_filename)
    if not (_path_of(code.co_filename) if path is None else path):
        return _MONITORING.DISABLE
    return _on_enter and _on_enter(frame or sys._getframe(1), _paths[code.co_filename])


def _on_start(code: CodeType, offset: int) -> Any:
    frame = sys._getframe(1)
    answer, path = _on_resume(code, offset, frame), _paths[code.co_filename]
    if path in _followed and (follower := _follower_of(frame, path)):
        _followers[frame], events = follower, _MONITORING.events
        _MONITORING.set_local_events(_TOOL, code, events.LINE | events.PY_YIELD | events.PY_RETURN)
    return answer


def _on_line(code: CodeType, line: int) -> None:
    frame = sys._getframe(1)
    if (follower := _followers.get(frame)) and follower.wants_lines:
        follower.on_line(frame)


def _on_yield(code: CodeType, offset: int, value: object) -> None:
    if follower := _followers.get(sys._getframe(1)):
        follower.on_end()


def _on_exit(code: CodeType, offset: int, value: object) -> None:
    if _followers and (follower := _followers.pop(sys._getframe(1), None)):
        follower.on_end()
