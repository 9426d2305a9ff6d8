"""Notes the entry through which a test reaches changed code: a request, a command, or the outermost production call."""

from __future__ import annotations

import inspect
import itertools
import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from .report import OPTIONS, repository_path

# An ASGI application runs in a task or a thread of its own, whose stack does not lead back to these.
ASGI_ENTRIES = (
    "starlette.testclient:_TestClientTransport.handle_request",
    "httpx._transports.asgi:ASGITransport.handle_async_request",
    "httpx2._transports.asgi:ASGITransport.handle_async_request",
)
FRAMEWORK_ENTRIES = (
    *ASGI_ENTRIES,
    "django.test.client:ClientHandler.__call__",
    "django.core.management:call_command",
    "werkzeug.test:run_wsgi_app",
    "click.testing:CliRunner.invoke",
)
_BY_FRAME = {
    (entry.partition(":")[0], entry.replace(":", ".").rpartition(".")[2]): entry for entry in FRAMEWORK_ENTRIES
}
_RUNNERS = ("_pytest", "unittest.case", "unittest.async_case", "asyncio.events")
_TEST_FILES = frozenset(OPTIONS["test_files"])

_write = os.write
_FILE = os.open(Path(os.environ["QUERYWRIGHT_REPORTS"], "entries"), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
_test: str = OPTIONS["script"]
_noted: set[tuple[str, int]] = set()
_roles: dict[str, str] = {OPTIONS["script"]: "test"} if OPTIONS["script"] else {}
_names: dict[CodeType, str] = {}


def begin_test_body(test: str) -> None:
    global _test
    _test = test
    _noted.clear()
    if _is_replayed() and OPTIONS["replay"]["entry"]:
        from .replay.interception import intercept

        intercept(OPTIONS["replay"]["entry"])


def end_test_body(values: dict[str, Any]) -> None:
    """`values` are the test's fixtures, or its attributes."""
    global _test
    if _is_replayed() and OPTIONS["replay"]["view"]:
        from .replay.visits import visit

        visit(OPTIONS["replay"]["view"], values)
    elif _is_replayed() and not OPTIONS["replay"]["entry"]:
        from .replay.interception import stop_here

        stop_here(values)
    _test = ""


def _is_replayed() -> bool:
    return bool(OPTIONS["replay"] and OPTIONS["replay"]["test"] == _test)


def is_wanted(path: str, line: int) -> bool:
    """Each line is noted once in each test."""
    return bool(_test) and (path, line) not in _noted


def note(frame: FrameType, path: str, line: int) -> None:
    """`line` is a watched one, or the first of a function in a watched file."""
    if not is_wanted(path, line):
        return
    _noted.add((path, line))
    name = frame.f_code.co_name
    for entry, parameters in _entries(frame):
        row = {"test": _test, "entry": entry, "parameters": parameters, "is_request": entry in FRAMEWORK_ENTRIES}
        row.update(is_direct=entry.endswith((f":{name}", f".{name}")))
        row.update(place=place_in_test(frame) if entry in FRAMEWORK_ENTRIES else "")
        row.update(path=path, module=frame.f_globals.get("__name__", ""), line=line)
        with suppress(OSError):  # A daemon closes every file.
            _write(_FILE, json.dumps(row).encode() + b"\n")


def role_of(file: str) -> str:
    """`test`, `production`, or nothing for a library."""
    if file not in _roles:
        path = repository_path(file) if file.endswith(".py") else ".."
        is_library = path.startswith("..") or "site-packages" in path
        _roles[file] = "" if is_library else "test" if path in _TEST_FILES else "production"
    return _roles[file]


def frames_in_test(frame: FrameType | None) -> Iterator[FrameType]:
    """From the innermost outwards, up to the test runner."""
    while frame and not frame.f_globals.get("__name__", "").startswith(_RUNNERS):
        yield frame
        frame = frame.f_back


def place_in_test(frame: FrameType) -> str:
    """The lines of the test and its helpers that lead to a request. Empty where the stack does not show them."""
    outwards = list(frames_in_test(frame))
    above = itertools.takewhile(lambda each: not _framework_entry(each), reversed(outwards))
    return " ".join(str(each.f_lineno) for each in above if role_of(each.f_code.co_filename) == "test")


def _framework_entry(frame: FrameType) -> str:
    return _BY_FRAME.get((frame.f_globals.get("__name__", ""), frame.f_code.co_name), "")


def _entries(innermost: FrameType) -> list[tuple[str, list[str]]]:
    """With the names of their parameters. Several where the stack cannot tell."""
    frames = list(frames_in_test(innermost))[::-1]
    if not any(role_of(frame.f_code.co_filename) == "test" for frame in frames):
        requests: list[tuple[str, list[str]]] = [
            (each, []) for each in ASGI_ENTRIES if each.partition(":")[0] in sys.modules
        ]
        # A coroutine that is handed to `asyncio.run` is the outermost frame of its task.
        return requests + _outermost(frames[:1])
    return _outermost(frames)


def _outermost(frames: list[FrameType]) -> list[tuple[str, list[str]]]:
    for frame in frames:
        code, module = frame.f_code, frame.f_globals.get("__name__", "")
        if entry := _framework_entry(frame):
            return [(entry, [])]
        if role_of(code.co_filename) == "production":
            if code not in _names:
                _names[code] = _name_in(frame.f_globals, code)
            if _names[code]:
                parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
                return [(f"{module}:{_names[code]}", list(parameters))]
    return []


def _name_in(module: dict[str, Any], code: CodeType) -> str:
    """The name by which callers reach the code, decorators included. Empty for an inner function."""
    classes = [(f"{name}.", vars(value)) for name, value in list(module.items()) if issubclass(type(value), type)]
    for prefix, members in [("", module), *classes]:
        function = function_in(members.get(code.co_name))
        if inspect.isfunction(function) and getattr(inspect.unwrap(function), "__code__", None) is code:
            return f"{prefix}{code.co_name}"
    return ""


def function_in(member: Any) -> Any:
    """Of a property, a static method or a class method. Anything else stands for itself."""
    if type(member) is property:
        return member.fget
    return member.__func__ if type(member) in (staticmethod, classmethod) else member
