"""What every check is given: the patch, and the runs of it that several checks read."""

import functools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from harness.checks.context import CheckContext, CheckResult
from harness.checks.suite.both_sides import BothSides, run_both_sides
from harness.checks.suite.cases import CheckedCase, TriedCase, prepared_of, run_cases
from harness.checks.suite.runner import Suite
from harness.checks.suite.sides import SuiteRuns, run_sides
from harness.core.engines import Engine
from harness.core.records import Finding
from harness.dialects.registry import dialect_of

if TYPE_CHECKING:
    from harness.checks.database.evidence import Evidence
    from harness.checks.replay.replays import Replays


@dataclass
class Runs:
    """Each run is made when a check first asks for it, and then kept."""

    context: CheckContext
    scouted: TriedCase | None = None
    results: list[CheckResult] = field(default_factory=list)
    """Of the checks so far."""
    spared: list[Suite] = field(default_factory=list)
    """Slow suites that are not run, because the patch goes back to the writer anyway."""
    servers: ExitStack = field(default_factory=ExitStack)
    linting: list[Future[CheckResult]] = field(default_factory=list)
    _tests: dict[str, SuiteRuns | None] = field(default_factory=dict)
    _both_sides: dict[str, BothSides] = field(default_factory=dict)
    _replays: dict[str, "Replays"] = field(default_factory=dict)

    @property
    def findings(self) -> list[Finding]:
        return [finding for result in self.results for finding in result.findings]

    @property
    def suites(self) -> list[Suite]:
        return [suite for suite in self.context.suites if not any(suite is each for each in self.spared)]

    @functools.cached_property
    def cases(self) -> list[CheckedCase]:
        return list(run_cases(self.context, self.scouted))

    def cases_of(self, suite: Suite) -> list[CheckedCase]:
        return [each for each in self.cases if prepared_of(each.tried.case, self.context.all_suites) is suite.prepared]

    def tests(self, suite: Suite) -> SuiteRuns | None:
        """All of a project's tests on the patch, beside the base's. None if it has none."""
        if (path := suite.prepared.project.path) not in self._tests:
            self._tests[path] = run_sides(self.context, suite)
        return self._tests[path]

    def both_sides(self, suite: Suite) -> BothSides:
        """The tests that reach the change, with the changed code watched."""
        if (path := suite.prepared.project.path) not in self._both_sides:
            self._both_sides[path] = run_both_sides(tests) if (tests := self.tests(suite)) else BothSides()
        return self._both_sides[path]

    def replays(self, suite: Suite) -> "Replays | None":
        """The tests' calls into the changed code, made again on other rows. None where nothing can be replayed."""
        project, tests = suite.prepared.project, self.tests(suite)
        engine, cases = replay_engine(suite), [case for case in self.cases_of(suite) if case.entries]
        has_code = self.context.watching.functions or any(piece.view for piece in self.context.code)
        has_calls = cases or (tests and tests.after.tests and tests.after.reach.statements and has_code)
        if not (engine and tests and has_calls) or suite.why_not_private:
            return None
        if project.path not in self._replays:
            from harness.checks.replay.replays import replay_calls

            self._replays[project.path] = replay_calls(tests, self.both_sides(suite), engine, cases)
        return self._replays[project.path]

    @functools.cached_property
    def databases(self) -> list["Evidence"]:
        """For each project that has a database and a change that may concern it."""
        suites = [suite for suite in self.suites if suite.prepared.project.engines and self.context.code_of(suite)]
        if not suites:
            return []
        from harness.checks.database.evidence import Evidence  # The databases' clients are slow to import.

        return [
            Evidence.of(self.context, suite, self.both_sides(suite), self.cases, self.replays(suite), self.servers)
            for suite in suites
        ]


def replay_engine(suite: Suite) -> Engine | None:
    """The project's database on which calls can be replayed."""
    return next((each for each in suite.prepared.project.engines if "replay" in dialect_of(each).experiments), None)


class CheckFunction(Protocol):
    """A check's file has one of these, named `check`. It yields nothing where it does not apply."""

    def __call__(self, runs: Runs, /) -> Iterable[CheckResult]: ...


def per_suite(check: Callable[[SuiteRuns], Iterable[CheckResult]]) -> CheckFunction:
    """For a check that looks at one project's tests at a time."""

    def on_each(runs: Runs) -> Iterator[CheckResult]:
        for tests in filter(None, map(runs.tests, runs.suites)):
            yield from check(tests)

    return on_each


def per_database(check: Callable[["Evidence"], Iterable[CheckResult]]) -> CheckFunction:
    """For a check that looks at one project's statements and schemas at a time."""
    return lambda runs: (result for evidence in runs.databases for result in check(evidence))
