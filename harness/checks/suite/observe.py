"""Runs a command on a bench with our hooks inside its Python, and gathers what they and the servers saw."""

import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import ParseError

from junitparser import JUnitXml, JUnitXmlError, Skipped, TestCase
from pydantic import TypeAdapter

from harness.core.records import Record
from harness.project import Bench
from harness.sql.changes import ChangedSql, received
from harness.sql.traffic import WHOLE_RUN, Span, Traffic
from harness.workspace.process import Completed, Process
from harness.workspace.scratch import is_plain_file

TestOutcome = Literal["passed", "failed", "skipped", "unrun"]

_HOOKS = Path(__file__).with_name("hooks")
_MAX_REPORT_BYTES = 100 * 2**20


class Orders(Record):
    """What the hooks are to do."""

    root: str = ""
    report: bool = True
    only_tests: Sequence[str] = ()
    only_files: Sequence[str] = ()
    skip_files: Sequence[str] = ()
    stand_ins: Sequence[str] = ()
    watch: Sequence[tuple[str, str]] = ()
    """Paths and names of functions, to learn whether any of them is called."""
    timeline: bool = False
    """Note when each test runs, and keep what the servers receive."""
    timed: Sequence[tuple[str, str]] = ()
    """Functions whose calls the timeline also notes."""


@dataclass(frozen=True)
class TestResult:
    file: str
    outcome: TestOutcome
    message: str = ""
    seconds: float = 0.0


@dataclass(frozen=True)
class Reach:
    """What a run really exercised."""

    statements: int
    sql: frozenset[ChangedSql]
    """That part of the SQL that was asked about which a server received."""
    function_called: bool | None
    """Whether a watched function was called, or None if that could not be observed."""


@dataclass(frozen=True)
class Observed:
    done: Completed
    tests: Mapping[str, TestResult] | None
    """None if the runner reported nothing, so that only its exit status speaks."""
    reach: Reach
    traffic: Traffic = field(default_factory=Traffic)
    """Only with a timeline."""

    def having(self, *outcomes: TestOutcome) -> list[str]:
        return [test for test, result in (self.tests or {}).items() if result.outcome in outcomes]

    def outcome(self, test: str) -> TestOutcome | None:
        return self.tests[test].outcome if self.tests and test in self.tests else None

    def message(self, test: str) -> str:
        return self.tests[test].message if self.tests and test in self.tests else ""

    def files_of(self, tests: Sequence[str]) -> list[str]:
        return sorted({result.file for test, result in (self.tests or {}).items() if test in tests and result.file})

    @property
    def complete(self) -> bool:
        return not self.done.killed and not self.having("unrun")


def start_observed(bench: Bench, command: str, orders: Orders, *, split_errors: bool = False) -> Process:
    outside, inside = bench.exchange.source, bench.sandbox.inside(bench.exchange)
    shutil.copytree(_HOOKS, outside / "hooks" / "querywright_hooks")
    (outside / "hooks" / "sitecustomize.py").write_text("import querywright_hooks\nquerywright_hooks.install()\n")
    (outside / "reports").mkdir()
    orders = orders.model_copy(update={"root": str(bench.sandbox.inside(bench.code))})
    (outside / "orders.json").write_text(orders.model_dump_json())
    env = {"QUERYWRIGHT_ORDERS": str(inside / "orders.json"), "QUERYWRIGHT_REPORTS": str(inside / "reports")}
    if orders.timeline:
        env["DJANGO_TEST_PROCESSES"] = "1"
    # A command that sets its own path would drop the hooks, and the patched code with them.
    command = re.sub(r"(?<![\w$])PYTHONPATH=", "PYTHONPATH=$PYTHONPATH:", command)
    bench.forget_statements()
    return bench.start(command, env=env, python_path=inside / "hooks", split_errors=split_errors)


def gather(bench: Bench, done: Completed, orders: Orders, sql: Sequence[ChangedSql] = ()) -> Observed:
    reports = bench.exchange.source / "reports"
    statements = sum(1 for _ in bench.received())
    reach = Reach(statements, received(sql, (each.text for each in bench.received())), _function_called(reports))
    observed = Observed(done, _read_reports(reports), reach)
    if not orders.timeline:
        return observed
    passed = observed.having("passed") + [WHOLE_RUN] * done.ok
    return replace(observed, traffic=Traffic.of(bench.received(), _read_spans(reports / "timeline"), passed))


def _read_spans(timeline: Path) -> list[Span]:
    spans, row = [], TypeAdapter(Span)
    if is_plain_file(timeline) and timeline.stat().st_size <= _MAX_REPORT_BYTES:
        for line in timeline.read_bytes().splitlines():
            with suppress(ValueError):  # A process may have been killed in the middle of a line.
                spans.append(row.validate_json(line))
    return spans


def _function_called(reports: Path) -> bool | None:
    if is_plain_file(reports / "watch"):
        return True if (reports / "watch").read_bytes() == b"called" else None
    return False if (reports / "watch.started").exists() else None


def _read_reports(folder: Path) -> dict[str, TestResult] | None:
    files = [] if folder.is_symlink() else sorted(folder.glob("*.xml"))
    results: dict[str, TestResult] | None = None
    for file in files:
        if not is_plain_file(file) or file.stat().st_size > _MAX_REPORT_BYTES:
            continue
        try:
            cases = [case for suite in JUnitXml.fromfile(str(file)) for case in suite]
        except (ParseError, JUnitXmlError):
            continue
        results = results or {}
        for case in cases:
            name = "::".join(filter(None, (case.classname, case.name)))
            if name not in results or results[name].outcome != "failed":
                results[name] = _result(case)
    return results


def _result(case: TestCase) -> TestResult:
    file = case._elem.get("file", "")
    for detail in case.result:
        if isinstance(detail, Skipped):
            return TestResult(file, "unrun" if detail.type == "unrun" else "skipped")
        return TestResult(file, "failed", detail.text or detail.message or "")
    return TestResult(file, "passed", seconds=case.time or 0.0)
