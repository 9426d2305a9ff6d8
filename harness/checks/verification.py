"""Runs every check on a patch, quick ones first."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from harness.checks import tests
from harness.checks.case import SOURCE, CheckedCase, TriedCase, check_case, run_cases
from harness.checks.changed_lines import check_changed_lines
from harness.checks.dependencies import check_dependencies
from harness.checks.fail_to_pass import find_fail_to_pass, find_pass_to_pass
from harness.checks.lint import check_lint
from harness.checks.outcomes import check_outcomes
from harness.checks.purpose import check_purposes, judge_purposes
from harness.checks.security import check_security
from harness.checks.shape import check_shape
from harness.checks.suite.retries import flaky_gaps
from harness.checks.suite.runner import Suite
from harness.checks.suite.sides import Sides, run_sides, run_written
from harness.checks.syntax import check_syntax
from harness.checks.trial import QUERIES, REHEARSAL, Result, Trial
from harness.checks.weakened_tests import check_weakened_tests
from harness.core.errors import QuerywrightError
from harness.core.ledger import ChangeKind
from harness.core.records import CaseReport, Check, Finding
from harness.core.text import listed
from harness.project import SchemaError

_READING_CHECKS = (check_syntax, check_security, check_shape, check_dependencies)
_SLOW_CHECKS = "the suite and the checks on the database"
_LEAST_SECONDS = 1.0


@dataclass
class Verification:
    results: list[Result] = field(default_factory=list)
    case: CaseReport | None = None
    further_cases: list[CaseReport] = field(default_factory=list)
    shown_by: list[str] = field(default_factory=list)
    """The source of each execution that showed a purpose."""
    shown_kinds: list[ChangeKind] = field(default_factory=list)
    """Those of the ledger's kinds whose purpose was shown."""
    stopped_early: bool = False
    """Whether findings spared the patch some of a slow suite, which a `thorough` trial would run."""

    @property
    def shown_by_case(self) -> bool:
        return SOURCE in self.shown_by

    @property
    def checks(self) -> list[Check]:
        return [result.check for result in self.results if result.check]

    @property
    def findings(self) -> list[Finding]:
        return [finding for result in self.results for finding in result.findings]

    @property
    def holds(self) -> bool:
        """Whether a finding stands that is more than a changed result."""
        return not all(finding.is_difference for finding in self.findings)

    @property
    def gaps(self) -> list[str]:
        return [gap for result in self.results for gap in result.gaps]

    @property
    def advice(self) -> list[Finding]:
        """Worth sending back to the writer, though it rules nothing out. The gaps state it too."""
        return [finding for result in self.results for finding in result.advice]

    @property
    def ran_changed_sql(self) -> bool:
        return any(check.name.startswith((REHEARSAL, QUERIES)) and check.outcome != "skipped" for check in self.checks)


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
        cases = list(run_cases(trial, case))
        add(map(check_case, cases))
        reports = [each.report for each in cases]
        verification.case, verification.further_cases = (reports[0], reports[1:]) if case else (None, reports)
        add(check_lint(trial))
        for suite in trial.suites:
            add(_check_project(trial, suite, cases, verification))
    except SchemaError as error:
        add([Result.of_findings("schema", [Finding(kind="schema", message=str(error))], "")])
        add([Result.skipped(tests.NAME, "The patched schema does not load.")])
        return verification
    except QuerywrightError as error:
        # A server that will not start, or a full disk, must not cost a finished patch.
        add([Result.skipped("remaining checks", str(error))])
        return verification
    if trial.task:
        purposes = judge_purposes(trial, verification.results)
        add([check_purposes(trial, purposes)])
        verification.shown_kinds = [purpose.kind for purpose in purposes if purpose.shown_by]
        verification.shown_by = [shown.source for purpose in purposes for shown in purpose.shown_by]
    return verification


def _check_project(trial: Trial, suite: Suite, cases: Sequence[CheckedCase], so_far: Verification) -> Iterator[Result]:
    if trial.task and not trial.thorough and suite.is_slow:
        if written := run_written(trial, suite):
            own = tests.check_tests(written)
            yield own if own.findings else Result(gaps=flaky_gaps(list(written.retried.values())))
        if so_far.holds:
            so_far.stopped_early = True
            yield Result.skipped(trial.label(_SLOW_CHECKS, suite), "The suite is slow, and the patch is already held.")
            return
    if not (sides := run_sides(trial, suite)):
        yield Result(gaps=[f"No {trial.label('tests', suite)} were found. Name them with `test` in .querywright.toml."])
        yield from _check_databases(trial, suite, None, cases)
        return
    # The bulk of a slow suite comes last, so that it gets only the time that the other checks leave.
    tested = tests.check_tests(sides)
    if not (postponed := sides.has_rest and not tested.findings):
        yield tested
    yield check_weakened_tests(sides)
    yield check_changed_lines(sides)
    kinds = trial.ledger.kinds if trial.task else []
    if "fix" in kinds or "feature" in kinds:
        yield find_fail_to_pass(sides)
    if "refactor" in kinds:
        yield find_pass_to_pass(sides)
    yield from _check_databases(trial, suite, sides, cases)
    if "test" in kinds and not tested.findings:
        from harness.checks.mutation.check import check_new_tests

        yield from check_new_tests(sides)
    if postponed and (trial.thorough or not so_far.holds):
        sides.run_rest()
        yield tests.check_tests(sides)
    elif postponed:
        so_far.stopped_early = True
        yield tested
    if trial.only_refactors and not any(finding.kind == "test" for finding in so_far.findings):
        yield check_outcomes(sides)


def _check_databases(trial: Trial, suite: Suite, sides: Sides | None, cases: Sequence[CheckedCase]) -> Iterator[Result]:
    if suite.workshop.project.databases and trial.production:
        # The engines are slow to import.
        from harness.checks.database import check_databases

        yield from check_databases(trial, suite, sides, cases)
    elif paths := sorted({sql.path for sql in trial.sql}):
        yield Result.skipped(QUERIES, f"{listed(paths)} changes SQL, but the project has no database to run it on.")
