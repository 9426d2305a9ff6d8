"""Stops a case's script at its call of the entry, as if it were a test."""

from __future__ import annotations

import sys
from typing import Any

from .interception import intercept


class InterceptOnImport:
    """Waits until the script imports the entry's module, since it may have to set up a framework first."""

    def __init__(self, entry: str) -> None:
        self._entry = entry

    def find_spec(self, name: str, path: Any = None, target: object = None) -> Any:
        if name != self._entry.partition(":")[0]:
            return None
        # This finder stays in place, since a framework may look for the module before it imports it.
        others = (
            each.find_spec(name, path) for each in sys.meta_path if each is not self and hasattr(each, "find_spec")
        )
        spec: Any = next(filter(None, others), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_intercept(module: Any) -> None:
                execute(module)
                intercept(self._entry)

            spec.loader.exec_module = execute_and_intercept
        return spec
