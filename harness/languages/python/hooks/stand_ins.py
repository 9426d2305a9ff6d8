"""Stands in for modules that are not installed."""

from __future__ import annotations

import importlib.abc
import importlib.machinery
from typing import Any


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
