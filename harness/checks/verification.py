"""Runs every check on a patch, quick ones first."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from harness.checks import tests
from harness.checks.case import SOURCE, TriedCase, check_case, check_further_case
from harness.checks.database import check_databases, migrations, queries
from harness.checks.dependencies import check_dependencies
from harness.checks.fail_to_pass import find_fail_to_pass, find_pass_to_pass
from harness.checks.lint import check_lint
from harness.checks.purpose import check_purpose
from harness.checks.security import check_security
from harness.checks.shape import check_shape
from harness.checks.suite.runner import Suite
from harness.checks.suite.sides import run_sides
from harness.checks.syntax import check_syntax
from harness.checks.trial import Result, Trial
from harness.checks.weakened_tests import check_weakened_tests
from harness.core.errors import QuerywrightError
from harness.core.ledger import ChangeKind
from harness.core.records import CaseReport, Check, Finding
from harness.project import SchemaError

_READING_CHECKS = (check_syntax, check_security, check_shape, check_dependencies)
_LEAST_SECONDS = 1.0


@dataclass
class Verification:
    results: list[Result] = field(default_factory=list)
    case: CaseReport | None = None
    further_cases: list[CaseReport] = field(default_factory=list)
    shown_by_case: bool = False
    shown_kinds: list[ChangeKind] = field(default_factory=list)
    """Those of the ledger's kinds whose purpose was shown."""

    @property
    def checks(self) -> list[Check]:
        return [result.check for result in self.results if result.check]

    @property
    def findings(self) -> list[Finding]:
        return [finding for result in self.results for finding in result.findings]

    @property
    def gaps(self) -> list[str]:
        return [gap for result in self.results for gap in result.gaps]

    @property
    def ran_changed_sql(self) -> bool:
        engines = (migrations.NAME, queries.NAME)
        return any(check.name.startswith(engines) and check.outcome != "skipped" for check in self.checks)


def verify(trial: Trial, case: TriedCase | None, report: Callable[[Check], None]) -> Verification:
    verification = Verification()

    def add(results: Iterable[Result]) -> None:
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
            result, verification.case = check_case(trial, case)
            add([result])
        for further in trial.further_cases:
            result, outcome = check_further_case(trial, further)
            verification.further_cases.append(outcome)
            add([result])
        add(check_lint(trial))
        for suite in trial.suites:
            add(_check_project(trial, suite, case, verification))
    except SchemaError as error:
        add([Result.of_findings("schema", [Finding(kind="schema", message=str(error))], "")])
        add([Result.skipped(tests.NAME, "The patched schema does not load.")])
        return verification
    except QuerywrightError as error:
        # A server that will not start, or a full disk, must not cost a finished patch.
        add([Result.skipped("remaining checks", str(error))])
        return verification
    if trial.task:
        result, sound = check_purpose(trial, verification.results)
        add([result])
        verification.shown_kinds = [trial.ledger.kind] if sound else []
        verification.shown_by_case = any(shown.source == SOURCE for shown in sound)
    return verification


def _check_project(trial: Trial, suite: Suite, case: TriedCase | None, so_far: Verification) -> Iterator[Result]:
    if not (sides := run_sides(trial, suite)):
        yield Result(gaps=[f"No {trial.label('tests', suite)} were found. Name them with `test` in .querywright.toml."])
        yield from check_databases(trial, suite, None, case)
        return
    # The bulk of a slow suite comes last, so that it gets only the time that the other checks leave.
    tested = tests.check_tests(sides)
    if not (postponed := sides.has_rest and not tested.findings):
        yield tested
    yield check_weakened_tests(sides)
    if trial.task and trial.ledger.kind != "speed":
        yield find_pass_to_pass(sides) if trial.ledger.kind == "refactor" else find_fail_to_pass(sides)
    yield from check_databases(trial, suite, sides, case)
    if postponed and all(finding.is_difference for finding in so_far.findings):
        sides.run_rest()
        yield tests.check_tests(sides)
    elif postponed:
        yield tested
