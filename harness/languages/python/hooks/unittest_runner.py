"""Hooks into unittest's text runner, which Django's runner also uses."""

from __future__ import annotations

import sys
import traceback
import unittest
from collections.abc import Callable, Iterator
from typing import Any

from . import collector, reach, watchdog
from .entries import begin_test_body, end_test_body
from .report import OPTIONS, JUnitReport, claim_process, is_selected, need_not_import, repository_path
from .timeline import begin_test, end_test, give_up

_OUTCOMES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addUnexpectedSuccess": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "xfail",
}
_borrowed_by: dict[type, str] = {}


def install() -> None:
    original_run = unittest.TextTestRunner.run

    def run(runner: Any, suite: Any) -> Any:
        collector.begin_tests()
        if not claim_process():
            return original_run(runner, suite)
        if hasattr(suite, "subsuites"):
            OPTIONS["map"] = False  # Its tests run elsewhere, and are only reported here.
            give_up()
        else:
            reach.begin_runner()
        report = JUnitReport()
        make_result = runner._makeResult
        runner.failfast = False
        runner._makeResult = lambda: _recording(make_result(), report)
        _select(suite)
        report.expect([(test.id(), _file(test)) for test in _tests(suite)])
        result = original_run(runner, suite)
        # What is left belongs to a class whose set-up failed or skipped, which has its own entry.
        report.skip_unrun()
        report.write()
        return result

    unittest.TextTestRunner.run = run  # type: ignore[method-assign,assignment]
    _spare_imports(unittest.TestLoader)


def _spare_imports(loader: Any) -> None:
    """Importing all of a large project's test files takes far longer than running a few of them."""
    matches, load = loader._match_path, loader.loadTestsFromModule

    def match_path(self: Any, name: str, path: str, pattern: str) -> bool:
        return matches(self, name, path, pattern) and not need_not_import(repository_path(path))

    def load_module(self: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
        suite = load(self, module, *args, **kwargs)
        # A class from a helper runs only if the file that borrows it is imported, so it counts as that file's.
        for kind in set(map(type, _tests(suite))) if not hasattr(module, "__path__") else ():
            if not kind.__module__.rpartition(".")[2].startswith(("test", "loader")):
                _borrowed_by.setdefault(kind, module.__name__)
        return suite

    loader._match_path, loader.loadTestsFromModule = match_path, load_module


def _members(suite: Any) -> list[Any]:
    """Django's parallel suite keeps its members under another name."""
    return suite.subsuites if hasattr(suite, "subsuites") else suite._tests  # type: ignore[no-any-return]


def _tests(suite: Any) -> Iterator[Any]:
    if isinstance(suite, unittest.TestSuite):
        for member in _members(suite):
            yield from _tests(member)
    else:
        yield suite


def _select(suite: Any) -> bool:
    """Drop what is not selected, and say whether anything is left. A module that failed to import always stays."""
    if not isinstance(suite, unittest.TestSuite):
        return not _file(suite) or is_selected(suite.id(), _file(suite))
    _members(suite)[:] = [member for member in _members(suite) if _select(member)]
    return bool(_members(suite))


def _file(test: Any) -> str:
    module = _borrowed_by.get(type(test), type(test).__module__)
    path = getattr(sys.modules.get(module), "__file__", None)
    return repository_path(path) if path and not module.startswith("unittest.") else ""


def _recording(result: Any, report: JUnitReport) -> Any:
    def wrap(name: str, outcome: str) -> Callable[..., None]:
        original = getattr(result, name)

        def add(test: Any, *details: Any) -> None:
            original(test, *details)
            test = getattr(test, "test_case", test)
            error = details[-1] if details and isinstance(details[-1], tuple) else None
            if error or name != "addSubTest":
                report.record(
                    test.id(), _file(test), outcome, "".join(traceback.format_exception(*error)) if error else ""
                )

        return add

    for name, outcome in {**_OUTCOMES, "addSubTest": "failed"}.items():
        setattr(result, name, wrap(name, outcome))
    start, stop = result.startTest, result.stopTest

    def start_test(test: Any) -> None:
        start(test)
        reach.begin_test(_file(test))
        begin_test(test.id())
        begin_test_body(test.id())
        watchdog.begin_test()

    def stop_test(test: Any) -> None:
        watchdog.end_test()
        end_test_body(vars(test))
        end_test(test.id())
        reach.end_test(test.id())
        stop(test)

    result.startTest, result.stopTest = start_test, stop_test
    return result
