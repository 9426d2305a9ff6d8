"""Puts a stand-in in the entry's place, which hands the test's call to the worker."""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
from pathlib import Path
from typing import Any

from .. import tracing
from ..entries import frames_in_test, function_in, place_in_test, role_of
from ..report import OPTIONS, repository_path
from ..seeding import seed
from .worker import Worker, run_to_end


def resolve(target: str) -> tuple[Any, str, Any]:
    """The module or class that holds `module:name` or `file.py:name`, the name there, and the member itself."""
    module, _, path = target.partition(":")
    module = _module_at(module) if module.endswith(".py") else module
    *classes, name = path.split(".")
    owner = functools.reduce(getattr, classes, importlib.import_module(module))
    return owner, name, vars(owner)[name]


def _module_at(path: str) -> str:
    """By the name under which it is imported already, or else from the outermost package around it."""
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if inspect.ismodule(module) else None
        if file and role_of(file) and repository_path(file) == path:
            return name
    whole = Path(OPTIONS["root"], path)
    roots = [folder for folder in whole.parents if str(folder) in sys.path and not (folder / "__init__.py").exists()]
    return ".".join(whole.relative_to(roots[0]).with_suffix("").parts).replace(".__init__", "")


def stop_here(values: dict[str, Any]) -> None:
    """At the end of a test, whose rows and values serve a function that it never calls."""
    tracing.take_back()
    worker = Worker("", lambda **values: None, resolve)
    run_to_end(worker.serve((), values))


def intercept(target: str) -> None:
    seed(0)
    tracing.take_back()
    owner, name, member = resolve(target)
    original = function_in(member)
    worker = Worker(target, original, resolve)

    def stand_in(*args: Any, **kwargs: Any) -> Any:
        if _is_called_by_the_test(worker):
            run_to_end(worker.serve(args, kwargs))
        return original(*args, **kwargs)

    async def async_stand_in(*args: Any, **kwargs: Any) -> Any:
        if _is_called_by_the_test(worker):
            await worker.serve(args, kwargs)
        return await original(*args, **kwargs)

    replacement = functools.wraps(original)(async_stand_in if worker.is_async else stand_in)
    if type(member) is property:
        setattr(owner, name, member.getter(replacement))
    else:
        setattr(owner, name, replacement if member is original else type(member)(replacement))
    # A test may have imported it by name.
    for module in [each for each in list(sys.modules.values()) if inspect.ismodule(each)]:
        if role_of(vars(module).get("__file__") or "") == "test":
            vars(module).update({key: replacement for key, value in vars(module).items() if value is original})


def _is_called_by_the_test(worker: Worker) -> bool:
    if worker.is_serving and OPTIONS["replay"]["reference"]:
        raise RuntimeError("The reference calls the function that it is to check.")
    caller, place = sys._getframe(2), OPTIONS["replay"]["place"]
    # Trying the earlier requests would use up keys and mocks on which the test counts.
    if worker.is_serving or (place and place != place_in_test(caller)):
        return False
    return not any(role_of(frame.f_code.co_filename) == "production" for frame in frames_in_test(caller))
