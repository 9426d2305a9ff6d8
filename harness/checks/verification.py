"""Runs every check on a patch, quick ones first."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from harness.checks import case as case_check
from harness.checks import purpose, tests
from harness.checks.fail_to_pass import find_fail_to_pass
from harness.checks.lint import check_lint
from harness.checks.security import check_security
from harness.checks.shape import check_shape
from harness.checks.suite.sides import run_sides
from harness.checks.syntax import check_syntax
from harness.checks.trial import Result, Trial
from harness.checks.unexamined import check_unexamined
from harness.checks.weakened_tests import check_weakened_tests
from harness.core.records import Case, CaseReport, Check, Finding, Observation
from harness.project import SchemaError

_READING_CHECKS = (check_syntax, check_security, check_shape, check_unexamined)
_LEAST_SECONDS = 1.0


@dataclass(frozen=True)
class TriedCase:
    """The scout's case, with what it gave on the base."""

    case: Case
    before: Observation


@dataclass
class Verification:
    results: list[Result] = field(default_factory=list)
    case: CaseReport | None = None
    shown_by_case: bool = False

    @property
    def checks(self) -> list[Check]:
        return [result.check for result in self.results if result.check]

    @property
    def findings(self) -> list[Finding]:
        return [finding for result in self.results for finding in result.findings]

    @property
    def gaps(self) -> list[str]:
        return [gap for result in self.results for gap in result.gaps]


def verify(trial: Trial, case: TriedCase | None, report: Callable[[Check], None]) -> Verification:
    verification = Verification()

    def add(results: Sequence[Result] | Iterator[Result]) -> None:
        for result in results:
            verification.results.append(result)
            if result.check:
                report(result.check)

    for check in _READING_CHECKS:
        add(check(trial))
    if any(finding.kind == "syntax" for finding in verification.findings):
        add([Result.skipped(tests.NAME, "The patch has a syntax error.")])
        return verification
    if trial.seconds_left < _LEAST_SECONDS:
        add([Result.skipped(tests.NAME, "The time limit was reached.")])
        return verification
    try:
        if case:
            result, verification.case = case_check.check_case(trial, case.case, case.before)
            add([result])
        add(_check_suites(trial))
        add(check_lint(trial))
    except SchemaError as error:
        add([Result.of_findings("schema", [Finding(kind="schema", message=str(error))], "")])
        add([Result.skipped(tests.NAME, "The patched schema does not load.")])
        return verification
    result, sound = purpose.check_purpose(trial, [r.demonstration for r in verification.results if r.demonstration])
    add([result])
    verification.shown_by_case = any(shown.source == case_check.SOURCE for shown in sound)
    return verification


def _check_suites(trial: Trial) -> Iterator[Result]:
    for suite in trial.suites:
        if not (sides := run_sides(trial, suite)):
            yield Result(
                gaps=[f"No {trial.label('tests', suite)} were found. Name them with `test` in .querywright.toml."]
            )
            continue
        yield tests.check_tests(sides)
        yield check_weakened_tests(sides)
        yield find_fail_to_pass(sides)
