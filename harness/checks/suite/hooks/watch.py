"""Notes whether a changed function is called, and stands in for modules that are not installed."""

from __future__ import annotations

import atexit
import importlib.abc
import importlib.machinery
import sys
import threading
from pathlib import Path
from types import FrameType
from typing import Any


def watch(root: str, functions: list[list[str]], verdict: Path) -> None:
    """Write `called` at the first call of any of the functions, each given as a path and a name."""
    wanted = {(f"{root}/{path}", name) for path, name in functions}
    names = {name for _, name in wanted}

    def on_call(frame: FrameType, event: str, argument: object) -> None:
        code = frame.f_code
        if code.co_name in names and (str(Path(code.co_filename).resolve()), code.co_name) in wanted:
            names.clear()
            verdict.write_text("called")
            sys.settrace(None)

    def on_exit() -> None:
        if names and sys.gettrace() is not on_call and not verdict.exists():
            verdict.write_text("unknown")  # a debugger or a coverage tool took over

    verdict.with_suffix(".started").touch()
    atexit.register(on_exit)
    threading.settrace(on_call)
    sys.settrace(on_call)


class StandIns(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, packages: list[str]) -> None:
        self._packages = packages

    def find_spec(self, name: str, path: object = None, target: object = None) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] in self._packages:
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def exec_module(self, module: Any) -> None:
        from unittest.mock import MagicMock

        anything = MagicMock(name=module.__name__)
        module.__getattr__ = lambda name: getattr(anything, name)
