"""Selects tests and records their outcomes as JUnit XML."""

from __future__ import annotations

import json
import os
import re
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

OPTIONS: dict[str, Any] = json.loads(Path(os.environ["QUERYWRIGHT_RUN_OPTIONS"]).read_text())

_ONLY_TESTS, _SKIP_TESTS = set(OPTIONS["only_tests"]), set(OPTIONS["skip_tests"])
_SKIP_FILES = set(OPTIONS["skip_files"])
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_MANY_TESTS = 500
_WRITE_EVERY_SECONDS = 1.0
_MESSAGE_CHARACTERS = 4000


def _now(clock: Callable[[int], float] = time.clock_gettime) -> float:
    """The clock is bound at import, since tests may freeze it later."""
    return clock(time.CLOCK_MONOTONIC)


def repository_path(path: object) -> str:
    return os.path.relpath(os.path.realpath(str(path)), OPTIONS["root"])


def is_selected(test: str, file: str) -> bool:
    tests, files, functions = _ONLY_TESTS, OPTIONS["only_files"], OPTIONS["only_functions"]
    if functions and re.split(r"::|\.", test.partition("[")[0])[-1] not in functions:
        return False
    is_skipped = test in _SKIP_TESTS or file in _SKIP_FILES
    return not is_skipped and (not tests or test in tests) and (not files or file in files)


def need_not_import(file: str) -> bool:
    return file in _SKIP_FILES or (OPTIONS["alone"] and file not in OPTIONS["only_files"])


def claim_process() -> bool:
    """False inside a test that starts a test runner of its own, which is none of our business."""
    return os.environ.setdefault("QUERYWRIGHT_REPORTING", str(os.getpid())) == str(os.getpid())


class JUnitReport:
    """Written as it grows, so that a run that is killed still tells what it finished."""

    def __init__(self) -> None:
        self._path = Path(os.environ["QUERYWRIGHT_REPORTS"], os.urandom(8).hex() + ".xml")
        self._tests: dict[str, tuple[str, str, str]] = {}
        self._seconds: dict[str, float] = {}
        self._lock = threading.Lock()
        self._written_at = self._recorded_at = _now()

    def expect(self, tests: list[tuple[str, str]]) -> None:
        for test, file in tests:
            self._tests.setdefault(test, (file, "unrun", ""))
        self.write()
        self._recorded_at = _now()

    def record(self, test: str, file: str, outcome: str, message: str = "") -> None:
        if self._tests.get(test, ("", "", ""))[1] != "failed":
            self._tests[test] = (file, outcome, message)
        self._seconds.setdefault(test, _now() - self._recorded_at)
        self._recorded_at = _now()
        # Each write is of the whole report, which for thousands of tests would take a tenth of the run.
        pause = _WRITE_EVERY_SECONDS * max(1, len(self._tests) / _MANY_TESTS)
        if outcome == "failed" or _now() - self._written_at > pause:
            self.write()

    def skip_unrun(self) -> None:
        for test, (file, outcome, _) in list(self._tests.items()):
            if outcome == "unrun":
                self._tests[test] = (file, "skipped", "")

    def write(self) -> None:
        with self._lock:
            suite = ElementTree.Element("testsuite", name="querywright")
            for test, (file, outcome, message) in list(self._tests.items()):
                case = ElementTree.SubElement(suite, "testcase", name=_NOT_XML.sub("?", test), file=file)
                case.set("time", f"{self._seconds.get(test, 0):.3f}")
                if outcome != "passed":
                    detail = ElementTree.SubElement(case, "failure" if outcome == "failed" else "skipped", type=outcome)
                    detail.text = _NOT_XML.sub("?", message[-_MESSAGE_CHARACTERS:])
            draft = self._path.with_suffix(".draft")
            ElementTree.ElementTree(suite).write(draft, encoding="utf-8")
            draft.replace(self._path)
            self._written_at = _now()
