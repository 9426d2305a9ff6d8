"""Runs the registered checks on a patch, and gathers what they say."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field, replace

from harness.checks import lint, registry
from harness.checks.account import Unexamined, account_for, identified
from harness.checks.context import MEND_IT, CheckContext, CheckResult, Purpose
from harness.checks.runs import Runs
from harness.checks.suite.cases import SOURCE, TriedCase
from harness.checks.suite.progress import now_and_then
from harness.core.decisions import Decision
from harness.core.errors import QuerywrightError
from harness.core.ledger import ChangeKind
from harness.core.records import AccountEntry, CaseReport, Check, Finding
from harness.languages.piece import Piece
from harness.project import SchemaError

_LEAST_SECONDS = 1.0


@dataclass
class Verification:
    results: list[CheckResult] = field(default_factory=list)
    pieces: Sequence[Piece] = ()
    case: CaseReport | None = None
    further_cases: list[CaseReport] = field(default_factory=list)
    stopped_early: bool = False
    """Whether findings spared the patch some of a slow suite, which a `thorough` check would run."""
    decisions: Sequence[Decision] = ()
    """What people have accepted."""

    @property
    def _purposes(self) -> list[Purpose]:
        return [purpose for result in self.results for purpose in result.purposes]

    @property
    def shown_by(self) -> list[str]:
        """The source of each execution that showed a purpose."""
        return [shown.source for purpose in self._purposes for shown in purpose.shown_by]

    @property
    def shown_kinds(self) -> list[ChangeKind]:
        return [purpose.kind for purpose in self._purposes if purpose.shown_by]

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
    def gaps(self) -> list[str]:
        return [gap for result in self.results for gap in result.gaps]

    @property
    def advice(self) -> list[Finding]:
        """Worth sending back to the writer, though it rules nothing out. The gaps state it too."""
        return [finding for result in self.results for finding in result.advice]

    def account(self, is_lifted: Callable[[Finding], bool] = lambda _: False) -> list[AccountEntry]:
        claims = [claim for result in self.results for claim in result.claims]
        return account_for(self.pieces, claims, self.findings, is_lifted)

    def short_of_more_than(self, pieces: Set[str]) -> list[Check]:
        """The checks that did not run in full, but for those that left only the pieces with these ids unexamined."""
        short = []
        for result in self.results:
            doubted = {claim.piece.id for claim in result.claims if isinstance(claim, Unexamined)}
            is_short = result.check and (result.check.outcome == "skipped" or result.incomplete)
            if result.check and is_short and not (doubted and doubted <= pieces):
                short.append(result.check)
        return short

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
    for check in registry.READING:
        verification.add(check.run(Runs(context)), report)
    return verification


def verify(context: CheckContext, case: TriedCase | None, report: Callable[[Check], None]) -> Verification:
    verification = read(context, report)
    runs = Runs(context, case, verification.results)
    with runs.servers:
        verification.add(_running_checks(runs), report)
    cases = [result.case for result in verification.results if result.case]
    scouted = cases.pop(0) if case and cases else None
    return replace(verification, case=scouted, further_cases=cases, stopped_early=bool(runs.spared))


def _say_what_runs(runs: Runs, check: registry.RegisteredCheck) -> None:
    """The tests count their own progress."""
    name = check.module.removesuffix(".check").removeprefix("database.").replace("_", " ")
    if runs.context.suites and name != "tests":
        step = registry.RUNNING.index(check) + 1
        runs.context.suites[0].progress(f"Still at step {step} of {len(registry.RUNNING)}: {name}")


def _running_checks(runs: Runs) -> Iterator[CheckResult]:
    code = runs.context.code
    try:
        if any(finding.kind == "syntax" for finding in runs.findings):
            yield CheckResult.skipped("tests", "The patch has a syntax error.", code, MEND_IT)
        elif runs.context.seconds_left < _LEAST_SECONDS:
            yield CheckResult.skipped("tests", "The time limit was reached.", code)
        else:
            for suite in runs.context.suites:
                suite.prepared.provide_for(runs.context.change.patched)
            lint.start(runs)
            for check in registry.RUNNING:
                with now_and_then(functools.partial(_say_what_runs, runs, check)):
                    yield from check.run(runs)
    except SchemaError as error:
        if error.on_substitute:
            yield CheckResult.skipped(
                "tests", f"The patched schema does not load here. {error}", code, error.on_substitute
            )
            return
        yield CheckResult.of_findings("schema", [Finding(kind="schema", message=str(error), subject="schema")], "")
        yield CheckResult.skipped("tests", "The patched schema does not load.", code, MEND_IT)
    except QuerywrightError as error:
        # A server that will not start, or a full disk, must not cost a finished patch.
        yield CheckResult.skipped("remaining checks", str(error), code, "Remove that cause, and check again.")
