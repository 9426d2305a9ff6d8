"""What one round leaves for the next, and the report that can be given from it without a model."""

from collections.abc import Sequence
from dataclasses import replace

from harness.checks.suite.layout import LESSONS_FILE, is_production
from harness.core.records import AgentResult, Dispute, Finding
from harness.core.rounds import DeliveredPatch, Memory
from harness.core.text import counted, one_line
from harness.report.details import illustration
from harness.stages.attempt import Attempt, Candidate, check, same_finding
from harness.stages.recall import tables_in
from harness.stages.run import Run
from harness.workspace.tree import Tree

_SUMMARY_CHARACTERS = 4000
_GAP_CHARACTERS = 1000
_MOST_ITEMS = 30
_MOST_CAUGHT = 2


def restore(run: Run) -> None:
    memory = run.memory
    run.has_ledger = run.situation.memory is not None
    run.further_cases, run.accepted = list(memory.cases), memory.accepted
    run.retired, run.lasting_gaps = list(memory.retired), list(memory.gaps)


def check_again(run: Run) -> Candidate:
    """Run every check on the patch as it stands. What a model said counts only for the tree that it saw."""
    change, delivery = run.so_far, run.memory.delivery
    if not change.paths:
        return Candidate(Attempt(change), "submitted")
    run.trace.progress("check", f"Checking {counted(len(change.paths), 'changed file')} on a fresh copy")
    attempt = Attempt(change, run.memory.summary, verification=check(run, change), upheld=run.accepted)
    if not delivery:
        return Candidate(attempt, "submitted")
    if delivery.tree != _identity(run.start):
        gap = "The patch has changed since a model saw it, so its opinions have lapsed and its summary may be stale."
        return Candidate(attempt, "submitted", [gap])
    attempt = replace(attempt, review=delivery.review, caught=delivery.caught, left_out=delivery.left_out)
    run.gaps += delivery.stage_gaps
    return Candidate(attempt, delivery.stopped, delivery.ending_gaps, repeats=delivery)


def remember(run: Run, draft: Candidate | None, result: AgentResult) -> Memory:
    """`draft` is None if the round only replied."""
    stated = [entry for entry in run.ledger.entries if not entry.is_lesson]
    known = {
        "ledger": run.ledger.with_entries(stated),
        "cases": run.cases,
        "retired": run.retired,
        "gaps": _few(run.lasting_gaps),
    }
    memory = run.memory.model_copy(update=known)
    if draft:
        change = draft.attempt.change
        tables = tables_in(run, change.patched, list(filter(is_production, change.paths)))
        memory = memory.model_copy(update={"tables": tables, "summary": result.summary[:_SUMMARY_CHARACTERS]})
    if draft and draft.attempt.verification.results:
        memory = memory.model_copy(
            update={"accepted": _accepted(run, result), "delivery": _delivery(run, draft, result)}
        )
    return Memory.model_validate(run.trace.redact.within(memory.model_dump(mode="json")))


def _accepted(run: Run, result: AgentResult) -> list[Dispute]:
    accepted = [each.model_copy(update={"finding": _slim(each.finding)}) for each in result.disputes]
    if any(check.outcome == "skipped" for check in result.checks):  # What was not looked for may still be there.
        accepted += [old for old in run.accepted if not any(same_finding(old.finding, a.finding) for a in accepted)]
    return accepted


def _delivery(run: Run, draft: Candidate, result: AgentResult) -> DeliveredPatch:
    attempt = draft.attempt
    return draft.repeats or DeliveredPatch(
        tree=_identity(attempt.change.patched),
        stopped=draft.stopped,
        review=attempt.review,
        caught=[_slim(finding) for finding in attempt.caught[:_MOST_CAUGHT]],
        left_out=list(attempt.left_out[:_MOST_ITEMS]),
        ending_gaps=_few(draft.gaps),
        stage_gaps=_few(run.stage_gaps),
        model=result.model,
        usage=result.usage,
    )


def _identity(tree: Tree) -> str:
    """A new lesson changes nothing that a model judged."""
    return (tree.with_entries({LESSONS_FILE: None}) if LESSONS_FILE in tree.files else tree).id


def _slim(finding: Finding) -> Finding:
    """Enough to know it again. The witness may be a log, and the checks give it afresh."""
    if finding.policy.is_opinion:
        return finding
    slim: dict[str, object] = {
        "witness": None,
        "statements": [],
        "details": None,
        "illustration": illustration(finding),
    }
    return finding.model_copy(update=slim)


def _few(gaps: Sequence[str]) -> list[str]:
    return [one_line(gap, _GAP_CHARACTERS) for gap in dict.fromkeys(gaps)][:_MOST_ITEMS]
