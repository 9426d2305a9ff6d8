"""Searches for rows on which the patch disagrees with the scout's slow but obvious function."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from harness.checks.account import found_in
from harness.checks.context import REFERENCE_FUNCTION, CheckContext, CheckResult
from harness.checks.replay.calls import lines_of
from harness.checks.replay.stopped_case import stopped_case
from harness.checks.replay.stopped_test import StoppedProcess
from harness.checks.runs import Runs, replay_engine
from harness.checks.suite.observe import ReplayOptions
from harness.checks.suite.runner import Suite
from harness.core.details import CallDetails
from harness.core.kinds import POLICIES
from harness.core.records import Case, Check, Finding
from harness.core.replay import CallWitness, Replay
from harness.core.text import counted, one_line
from harness.evidence.deadline import Deadline, OutOfTime
from harness.evidence.replay.entry import replay
from harness.evidence.replay.interfaces import NotReplayable, RowStore, StoppedTest
from harness.evidence.replay.search import ChangedCode
from harness.languages.piece import Code, Piece

_SHARE_OF_TIME = 0.5


def check(runs: Runs) -> Iterator[CheckResult]:
    context = runs.context
    for suite in filter(context.code_of, runs.suites):
        for checked in runs.cases_of(suite):
            # Only a patch that passes the case can vouch for the reference on the case's rows.
            if not (checked.tried.case.reference_function and checked.after.observation.passed):
                continue
            try:
                if not checked.can_be_replayed:
                    raise NotReplayable("the case calls from several threads")
                yield _result(context, suite, checked.tried.case)
            except NotReplayable as error:  # A function that the model got wrong costs the patch nothing.
                yield CheckResult(gaps=[f"The scout's reference function was dropped: {one_line(str(error))}."])
            except OutOfTime as error:
                yield CheckResult.skipped(context.label(REFERENCE_FUNCTION, suite), str(error))


def _result(context: CheckContext, suite: Suite, case: Case) -> CheckResult:
    deadline = Deadline(context.seconds_left * _SHARE_OF_TIME)
    deadline.check()
    seen = _replay(context, suite, case, deadline)
    if seen.base_lines:
        raise NotReplayable("it runs the changed code itself")
    witnesses = [
        each for each in seen.witnesses if POLICIES[each.kind].level == "change" and each.aspect != "connection"
    ]
    if not (witnesses or (seen.complete and seen.uses_the_database)):
        deadline.check()
        raise NotReplayable(f"it could be compared on only {counted(seen.data_sets, 'data set')}")
    findings = [_finding(case, witness, context.code_of(suite)) for witness in witnesses]
    agrees = f"`{seen.call}` agrees with the model's reference function on {counted(seen.data_sets, 'data set')}"
    ran = Check(
        name=context.label(REFERENCE_FUNCTION, suite),
        outcome="failed" if findings else "passed",
        detail=f"{counted(len(findings), 'disagreement')} with the model's reference function" if findings else agrees,
    )
    gaps = [f"On the reference function: {gap}" for gap in seen.gaps]
    return CheckResult(ran, findings, gaps, incomplete=not seen.complete)


def _replay(context: CheckContext, suite: Suite, case: Case, deadline: Deadline) -> Replay:
    """Both sides have the patched code. On the first, the reference takes the entry's place."""
    if not (engine := replay_engine(suite)) or suite.why_not_private:
        raise NotReplayable("calls cannot be replayed on this project's database")
    watched: dict[str, list[int]] = {}
    functions = (piece for piece in context.code_of(suite) if piece.kind == "function")
    for path, line in lines_of([Code(piece.path, lines) for piece in functions for lines in piece.lines]):
        watched.setdefault(path, []).append(line)
    with ExitStack() as stack:

        def stopped(source: str) -> StoppedProcess:
            wanted = ReplayOptions(test=case.title, entry=case.reference_entry, reference=source, lines=watched)
            prepared, patched = suite.private.prepared, context.change.patched
            return stack.enter_context(stopped_case(context, case, prepared, patched, wanted, deadline))

        def open_store(test: StoppedTest) -> RowStore:
            assert isinstance(test, StoppedProcess)
            return stack.enter_context(test.row_store(engine))

        nothing: frozenset[tuple[str, int]] = frozenset()
        code = ChangedCode(nothing, nothing, frozenset(), "sort" in case.reference_function, has_reference=True)
        return replay((stopped(case.reference_function), stopped("")), open_store, code, (nothing, nothing), deadline)


def _finding(case: Case, witness: CallWitness, pieces: Sequence[Piece]) -> Finding:
    behind = [piece for piece in pieces if not lines_of(piece.must_run).isdisjoint(witness.lines)] or pieces
    message = f"`{witness.call}` disagrees with the scout's reference function ({witness.kind})."
    details = CallDetails(witness=witness.model_copy(update={"kind": "reference"}))
    subject = f"{witness.kind} {case.reference_function}"
    finding = found_in(behind, "reference", message, witness.sql, subject, details)
    return finding.model_copy(update={"statements": [case.reference_function]})
