"""Runs every check on a patch, quick ones first."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from harness.checks import tests
from harness.checks.account import Unexamined, account_for, identified
from harness.checks.case import SOURCE, CheckedCase, TriedCase, check_case, run_cases
from harness.checks.changed_lines import check_changed_lines
from harness.checks.context import QUERIES, CheckContext, CheckResult
from harness.checks.fail_to_pass import find_fail_to_pass, find_pass_to_pass
from harness.checks.installed import check_installed
from harness.checks.lint import check_lint
from harness.checks.outcomes import check_outcomes
from harness.checks.purpose import check_purposes, judge_purposes, shown_pieces
from harness.checks.security import check_security
from harness.checks.shape import check_shape
from harness.checks.suite.both_sides import BothSides, run_both_sides
from harness.checks.suite.retries import flaky_gaps
from harness.checks.suite.runner import Suite
from harness.checks.suite.sides import run_first, run_sides
from harness.checks.syntax import check_syntax
from harness.checks.weakened_tests import check_weakened_tests
from harness.core.errors import QuerywrightError
from harness.core.ledger import ChangeKind
from harness.core.records import AccountEntry, CaseReport, Check, Finding
from harness.languages.piece import Piece
from harness.project import SchemaError

_READING_CHECKS = (check_syntax, check_security, check_shape, check_installed)
_SLOW_CHECKS = "the suite and the checks on the database"
_LEAST_SECONDS = 1.0
_MEND_IT = "Mend the findings."


@dataclass
class Verification:
    results: list[CheckResult] = field(default_factory=list)
    pieces: Sequence[Piece] = ()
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

    def account(self, is_lifted: Callable[[Finding], bool] = lambda _: False) -> list[AccountEntry]:
        claims = [claim for result in self.results for claim in result.claims]
        return account_for(self.pieces, claims, self.findings, is_lifted)

    @property
    def beyond_the_writer(self) -> set[str]:
        """The ids of the pieces that no edit can get examined."""
        claims = (claim for result in self.results for claim in result.claims if isinstance(claim, Unexamined))
        return {claim.piece.id for claim in claims if not claim.doubt.is_up_to_the_writer}

    def add(self, results: Iterable[CheckResult], report: Callable[[Check], None]) -> None:
        for result in results:
            taken = {finding.id for finding in self.findings} if result.findings else set()
            self.results.append(replace(result, findings=identified(result.findings, self.pieces, taken)))
            if result.check:
                report(result.check)


def read(context: CheckContext, report: Callable[[Check], None]) -> Verification:
    """The checks that run nothing of the project's."""
    verification = Verification(pieces=context.pieces)
    for check in _READING_CHECKS:
        verification.add(check(context), report)
    return verification


def verify(context: CheckContext, case: TriedCase | None, report: Callable[[Check], None]) -> Verification:
    verification = read(context, report)

    def add(results: Iterable[CheckResult]) -> None:
        verification.add(results, report)

    if any(finding.kind == "syntax" for finding in verification.findings):
        add([CheckResult.skipped(tests.NAME, "The patch has a syntax error.", context.code, _MEND_IT)])
        return verification
    if context.seconds_left < _LEAST_SECONDS:
        add([CheckResult.skipped(tests.NAME, "The time limit was reached.", context.code)])
        return verification
    try:
        cases = list(run_cases(context, case))
        add(map(check_case, cases))
        reports = [each.report for each in cases]
        verification.case, verification.further_cases = (reports[0], reports[1:]) if case else (None, reports)
        add(check_lint(context))
        for suite in context.suites:
            add(_check_project(context, suite, cases, verification))
    except SchemaError as error:
        add([CheckResult.of_findings("schema", [Finding(kind="schema", message=str(error), subject="schema")], "")])
        add([CheckResult.skipped(tests.NAME, "The patched schema does not load.", context.code, _MEND_IT)])
        return verification
    except QuerywrightError as error:
        # A server that will not start, or a full disk, must not cost a finished patch.
        add([CheckResult.skipped("remaining checks", str(error), context.code, "Remove that cause, and check again.")])
        return verification
    if context.task:
        purposes = judge_purposes(context, verification.results)
        add([check_purposes(context, purposes), CheckResult(claims=list(shown_pieces(context, purposes)))])
        verification.shown_kinds = [purpose.kind for purpose in purposes if purpose.shown_by]
        verification.shown_by = [shown.source for purpose in purposes for shown in purpose.shown_by]
    return verification


def _check_project(
    context: CheckContext, suite: Suite, cases: Sequence[CheckedCase], so_far: Verification
) -> Iterator[CheckResult]:
    if context.task and not context.thorough and suite.is_slow:
        # This only saves the writer a wait. A patch that is not held meets the whole suite below.
        for first in run_first(context, suite):
            tested = tests.check_tests(first)
            yield tested if tested.findings else CheckResult(gaps=flaky_gaps(list(first.retried.values())))
            if so_far.holds:
                break
        if so_far.holds:
            so_far.stopped_early = True
            reason = "The suite is slow, and the patch is already held."
            yield CheckResult.skipped(context.label(_SLOW_CHECKS, suite), reason, context.code_of(suite), _MEND_IT)
            return
    after = [each.after.reach.coverage for each in cases if each.after.reach]
    before = [each.tried.coverage for each in cases]
    if not (sides := run_sides(context, suite)):
        yield CheckResult(
            gaps=[f"No {context.label('tests', suite)} were found. Name them with `test` in .querywright.toml."]
        )
        yield check_changed_lines(context, suite, after, before)
        yield from _check_databases(context, suite, BothSides(), cases)
        return
    yield (tested := tests.check_tests(sides))
    yield check_weakened_tests(sides)
    both = run_both_sides(sides)
    before += [run.observed.reach.coverage for run in both.before]
    yield check_changed_lines(context, suite, [*after, sides.after.reach.coverage], before)
    kinds = context.ledger.kinds if context.task else []
    if "fix" in kinds or "feature" in kinds:
        yield find_fail_to_pass(sides)
    if "refactor" in kinds:
        yield find_pass_to_pass(sides)
    yield from _check_databases(context, suite, both, cases)
    if "test" in kinds and not tested.findings:
        from harness.checks.mutation.check import check_new_tests

        yield from check_new_tests(sides)
    if context.only_refactors and not any(finding.kind == "test" for finding in so_far.findings):
        yield check_outcomes(sides)


def _check_databases(
    context: CheckContext, suite: Suite, both: BothSides, cases: Sequence[CheckedCase]
) -> Iterator[CheckResult]:
    if suite.prepared.project.engines and context.code_of(suite):
        # The engines are slow to import.
        from harness.checks.database import check_databases

        yield from check_databases(context, suite, both, cases)
    elif pieces := [
        piece for piece in context.code_of(suite) if _changes_sql(piece) or suite.prepared.project.databases
    ]:
        remedy = "See with `querywright doctor` what was detected, and set `engine` in .querywright.toml."
        yield CheckResult.skipped(QUERIES, "The project has no database to run the change on.", pieces, remedy)


def _changes_sql(piece: Piece) -> bool:
    texts = [[each.text for each in side] for side in (piece.sql_before, piece.sql_after)]
    return texts[0] != texts[1] or piece.kind == "migration"
