"""Runs a command in a test environment with our hooks inside it, and gathers what they and the servers saw."""

import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeVar
from xml.etree.ElementTree import ParseError

from junitparser import JUnitXml, JUnitXmlError, Skipped, TestCase
from pydantic import TypeAdapter

from harness.checks.pairing.changes import ChangedSql, received
from harness.checks.pairing.traffic import MOST_CALLS_A_TEST, WHOLE_RUN, Span, Traffic
from harness.checks.suite.reach_map import ReachMap, ReachNote, ReachRecorder
from harness.core.records import Record
from harness.dialects.statements import Received
from harness.project import TestEnvironment
from harness.project.files import Files
from harness.workspace.files import Folder
from harness.workspace.process import Completed, Process

TestOutcome = Literal["passed", "failed", "skipped", "unrun"]

_Row = TypeVar("_Row")
_MAX_REPORT_BYTES = 100 * 2**20


class ReplayOptions(Record):
    """Where a test is to stop and wait for commands."""

    test: str
    entry: str
    """Empty for the end of the test."""
    place: str = ""
    """As an `EntryNote` has it. Calls from elsewhere in the test do not stop."""
    instead: str = ""
    """The function to call there in the entry's place, with borrowed arguments."""
    view: str = ""
    """A Django view, as `path:name`, whose addresses are requested there."""
    reference: str = ""
    """Source that defines `reference`, which is called in the entry's place with the same arguments."""
    lines: Mapping[str, Sequence[int]]
    """Those that each call reports, if it runs them."""
    folder: str = ""
    """Holds the pipes `commands` and `replies`."""


class EntryNote(Record):
    """A test ran a watched line by way of an entry. The first call of each function in a watched file is noted too."""

    test: str
    entry: str
    """After any `@` stands the place in the test, which is no part of its name."""
    parameters: Sequence[str]
    place: str = ""
    """For a request in Python, the lines of the test that make it."""
    is_request: bool
    is_direct: bool
    """The entry is that function itself."""
    module: str
    path: str
    line: int


class RunOptions(Record):
    """What the hooks in a test run are to select and to record. They get it as JSON."""

    root: str = ""
    report: bool = True
    only_tests: Sequence[str] = ()
    only_functions: Sequence[str] = ()
    """Tests by their bare names, for when their ids are not known yet."""
    only_files: Sequence[str] = ()
    alone: bool = False
    """Spare the runner the import of any test file but `only_files`."""
    skip_tests: Sequence[str] = ()
    """Those whose outcome is known. They are left out of the run and of its report."""
    skip_files: Sequence[str] = ()
    """Their tests are left out too, and they need not be imported."""
    map: bool = False
    """Note the functions that each test runs."""
    stand_ins: Sequence[str] = ()
    watch: Mapping[str, Sequence[int] | None] = {}
    """Files whose functions are noted when they run, each with the lines to note too, or None for all."""
    functions: Sequence[tuple[str, str, int]] = ()
    """The functions in those files whose calls the timeline notes, by path, name and first line, or 0 for any line."""
    timeline: bool = False
    """Note when each test runs, and keep what the servers receive."""
    seed: int = 0
    """With a timeline, each test's random numbers come from this and its name."""
    most_calls: int = MOST_CALLS_A_TEST
    """How many calls of each function the timeline notes in one test."""
    test_seconds: float = 0
    """After which one test is failed as hanging, if its runner has no such limit of its own. 0 for never."""
    serial: bool = False
    """Run one test at a time, whatever the project's settings say."""
    test_files: Sequence[str] = ()
    """All other code counts as production's. With them, the entries to the watched files are noted."""
    script: str = ""
    """The file that is run, if it is a case's script. All of it counts as one test."""
    replay: ReplayOptions | None = None

    def but(self, **changes: object) -> "RunOptions":
        return self.model_copy(update=changes)

    def with_tests_of(self, other: "RunOptions") -> "RunOptions":
        return self.but(only_tests=other.only_tests, skip_tests=other.skip_tests, skip_files=other.skip_files)


@dataclass(frozen=True)
class TestResult:
    file: str
    outcome: TestOutcome
    message: str = ""
    seconds: float = 0.0
    expected_to_fail: bool = False
    """It failed as it is marked to. Like a skipped test, it vouches for nothing, so that is its outcome."""


@dataclass(frozen=True)
class LineCoverage:
    """What ran of the watched files, each item with its file's path."""

    functions: frozenset[tuple[str, str]] = frozenset()
    lines: frozenset[tuple[str, int]] = frozenset()
    whole: bool = False
    """False where more may have run unobserved."""

    def ran(self, path: str, statement: range) -> bool:
        return any((path, line) in self.lines for line in statement)


@dataclass(frozen=True)
class Exercised:
    """What a run sent to the servers, and what it ran of the code."""

    statements: int
    """How many the servers received."""
    sql: frozenset[ChangedSql]
    """Those of the changed statements that a server received."""
    coverage: LineCoverage


@dataclass(frozen=True)
class Observed:
    """One finished run of a command, with all that was recorded of it."""

    done: Completed
    tests: Mapping[str, TestResult] | None
    """None if the runner reported nothing, so that only its exit status speaks."""
    reach: Exercised
    traffic: Traffic | None = None
    """Only with a timeline, which tests that run in parallel do not give."""
    entries: Sequence[EntryNote] = ()
    map: ReachMap = field(default_factory=ReachMap)
    carried: frozenset[str] = frozenset()
    """The tests that did not run, and whose results are an earlier run's."""

    def having(self, *outcomes: TestOutcome) -> list[str]:
        return [test for test, result in (self.tests or {}).items() if result.outcome in outcomes]

    def outcome(self, test: str) -> TestOutcome | None:
        return self.tests[test].outcome if self.tests and test in self.tests else None

    @property
    def expected_failures(self) -> list[str]:
        return [test for test, result in (self.tests or {}).items() if result.expected_to_fail]

    def message(self, test: str) -> str:
        return self.tests[test].message if self.tests and test in self.tests else ""

    def files_of(self, tests: Sequence[str]) -> list[str]:
        return sorted({result.file for test, result in (self.tests or {}).items() if test in tests and result.file})

    @property
    def complete(self) -> bool:
        return not self.done.killed and not self.having("unrun")


def start_observed(
    test_env: TestEnvironment, command: str, options: RunOptions, *, split_errors: bool = False
) -> Process:
    outside, inside = test_env.exchange.source, test_env.sandbox.inside(test_env.exchange)
    (outside / "reports").mkdir()
    options = options.but(root=str(test_env.sandbox.inside(test_env.code)))
    (outside / "options.json").write_text(options.model_dump_json())
    env = {"QUERYWRIGHT_RUN_OPTIONS": str(inside / "options.json"), "QUERYWRIGHT_REPORTS": str(inside / "reports")}
    command, hooked = test_env.project.runner.with_hooks(
        command, {**test_env.spec.env, **env}, outside / "hooks", inside / "hooks", serial=options.serial
    )
    test_env.forget_statements()
    return test_env.start(command, env=env | hooked, split_errors=split_errors)


def gather(test_env: TestEnvironment, done: Completed, options: RunOptions, sql: Sequence[ChangedSql] = ()) -> Observed:
    reports = test_env.exchange.source / "reports"
    tests = tests_so_far(test_env)
    if tests is None and options.report:
        tests = _results_in(_own_reports(test_env))
    statements, seen, heard = 0, set[ChangedSql](), set[int]()
    has_timeline = options.timeline and not (reports / "parallel").exists()
    spans = _read_rows(reports / "timeline", Span) if has_timeline else []
    recorder = ReachRecorder(spans if options.map else ())

    def tallied() -> Iterator[Received]:
        nonlocal statements
        for each in test_env.received():
            statements += 1
            recorder.hear(each)
            if sql and hash(each.text) not in heard:
                heard.add(hash(each.text))
                seen.update(received(sql, [each.text]))
            yield each

    log, traffic = tallied(), None
    if has_timeline:
        passed = [test for test, result in (tests or {}).items() if result.outcome == "passed"]
        traffic = Traffic.of(log, spans, passed + [WHOLE_RUN] * done.ok)
    collections.deque(log, maxlen=0)  # The traffic keeps only the start of a long log.
    exercised = Exercised(statements, frozenset(seen), _read_coverage(reports / "lines"))
    entries, notes = _read_rows(reports / "entries", EntryNote), _read_rows(reports / "map", ReachNote)
    return Observed(done, tests, exercised, traffic, entries, recorder.map(notes))


def _left_in_reports(file: Path) -> bytes | None:
    """The command may have replaced the file, or the folder of reports, by a link to the host's."""
    return Folder(file.parents[1]).read_if_plain(f"{file.parent.name}/{file.name}", _MAX_REPORT_BYTES)


def _read_rows(file: Path, kind: type[_Row]) -> list[_Row]:
    rows, adapter = [], TypeAdapter(kind)
    for line in (_left_in_reports(file) or b"").splitlines():
        with suppress(ValueError):  # A process may have been killed in the middle of a line.
            rows.append(adapter.validate_json(line))
    return rows


def _read_coverage(file: Path) -> LineCoverage:
    if (content := _left_in_reports(file)) is None:
        return LineCoverage()
    rows = [row.partition("\t") for row in set(content.decode(errors="replace").split("\n"))]
    return LineCoverage(
        frozenset((path, word) for word, _, path in rows if path and not word.isdecimal()),
        frozenset((path, int(word)) for word, _, path in rows if word.isdecimal()),
        whole=("lost", "", "") not in rows,
    )


def _own_reports(test_env: TestEnvironment) -> Iterator[bytes | None]:
    """The JUnit files that a runner without our hooks has just written among the code, as Maven and Gradle do."""
    root = test_env.code.source
    with suppress(OSError):
        started = (test_env.exchange.source / "options.json").lstat().st_mtime_ns
        for path in (path for path in Files(root).paths if path.endswith(".xml")):
            if (root / path).lstat().st_mtime_ns >= started:
                content = Folder(root).read_if_plain(path, _MAX_REPORT_BYTES)
                yield content if b"<testcase" in (content or b"") else None


def tests_so_far(test_env: TestEnvironment) -> dict[str, TestResult] | None:
    """The hooks rewrite their reports as they go, and list the tests that are still to run."""
    folder = test_env.exchange.source / "reports"
    return _results_in(map(_left_in_reports, [] if folder.is_symlink() else sorted(folder.glob("*.xml"))))


def _results_in(contents: Iterable[bytes | None]) -> dict[str, TestResult] | None:
    results: dict[str, TestResult] | None = None
    for content in filter(None, contents):
        try:
            cases = [case for suite in JUnitXml.fromstring(content) for case in suite]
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
            is_expected = (detail.type or "").endswith("xfail")
            return TestResult(file, "unrun" if detail.type == "unrun" else "skipped", expected_to_fail=is_expected)
        return TestResult(file, "failed", detail.text or detail.message or "")
    return TestResult(file, "passed", seconds=case.time or 0.0)
