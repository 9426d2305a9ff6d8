"""Changes a module as soon as the project has imported it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any


def after_import(module: str, change: Callable[[Any], None]) -> None:
    sys.meta_path.insert(0, _Finder(module, change))


class _Finder:
    """It stays in place, since a framework may look for the module before it imports it."""

    def __init__(self, module: str, change: Callable[[Any], None]) -> None:
        self._module, self._change = module, change

    def find_spec(self, name: str, path: Any = None, target: object = None) -> Any:
        if name != self._module:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec: Any = next(
            filter(None, (each.find_spec(name, path) for each in later if hasattr(each, "find_spec"))), None
        )
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_change(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:  # One loader may serve many modules.
                    self._change(module)

            spec.loader.exec_module = execute_and_change
        return spec
