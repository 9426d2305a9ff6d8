"""What one round leaves for the next, and the report that can be given from it without a model."""

from collections.abc import Sequence
from dataclasses import replace

from harness.checks.suite.layout import LESSONS_FILE, is_production
from harness.core.records import AgentResult, Dispute, Finding
from harness.core.rounds import DeliveredPatch, Memory
from harness.core.text import counted, one_line
from harness.report.details import illustration
from harness.stages.attempt import Attempt, Candidate, check, same_finding
from harness.stages.checkpoint import Requirements
from harness.stages.context import RunContext
from harness.stages.recall import tables_in
from harness.workspace.tree import Tree

_SUMMARY_CHARACTERS = 4000
_GAP_CHARACTERS = 1000
_MOST_ITEMS = 30
_MOST_CAUGHT = 2


def check_again(run: RunContext, required: Requirements) -> Candidate:
    """Run every check on the patch as it stands. What a model said counts only for the tree that it saw."""
    change, delivery = run.so_far, run.memory.delivery
    if not change.paths:
        return Candidate(Attempt(change), "submitted")
    run.trace.progress("check", f"Checking {counted(len(change.paths), 'changed file')} on a fresh copy")
    attempt = Attempt(change, run.memory.summary, verification=check(run, required, change), upheld=run.memory.accepted)
    if not delivery:
        return Candidate(attempt, "submitted")
    if delivery.tree != _identity(run.start):
        gap = "The patch has changed since a model saw it, so its opinions have lapsed and its summary may be stale."
        return Candidate(attempt, "submitted", [gap])
    attempt = replace(attempt, review=delivery.review, caught=delivery.caught, left_out=delivery.left_out)
    run.checkpoint.add_gaps(*delivery.stage_gaps)
    return Candidate(attempt, delivery.stopped, delivery.ending_gaps, repeats=delivery)


def remember(run: RunContext, candidate: Candidate | None, result: AgentResult) -> Memory:
    """`candidate` is None if the round only replied."""
    required = run.checkpoint.requirements
    stated = [entry for entry in required.ledger.entries if not entry.is_lesson]
    known = {
        "ledger": required.ledger.with_entries(stated),
        "cases": required.cases,
        "retired": required.retired,
        "gaps": _capped(run.checkpoint.lasting_gaps),
    }
    memory = run.memory.model_copy(update=known)
    if candidate:
        change = candidate.attempt.change
        tables = tables_in(run, change.patched, list(filter(is_production, change.paths)))
        memory = memory.model_copy(update={"tables": tables, "summary": result.summary[:_SUMMARY_CHARACTERS]})
    if candidate and candidate.attempt.verification.results:
        memory = memory.model_copy(
            update={"accepted": _accepted(run, result), "delivery": _delivery(run, candidate, result)}
        )
    return Memory.model_validate(run.trace.redact.within(memory.model_dump(mode="json")))


def _accepted(run: RunContext, result: AgentResult) -> list[Dispute]:
    accepted = [each.model_copy(update={"finding": _for_storage(each.finding)}) for each in result.disputes]
    if any(check.outcome == "skipped" for check in result.checks):  # A skipped check's finding may still be there.
        accepted += [
            old for old in run.memory.accepted if not any(same_finding(old.finding, a.finding) for a in accepted)
        ]
    return accepted


def _delivery(run: RunContext, candidate: Candidate, result: AgentResult) -> DeliveredPatch:
    attempt = candidate.attempt
    return candidate.repeats or DeliveredPatch(
        tree=_identity(attempt.change.patched),
        stopped=candidate.stopped,
        review=attempt.review,
        caught=[_for_storage(finding) for finding in attempt.caught[:_MOST_CAUGHT]],
        left_out=list(attempt.left_out[:_MOST_ITEMS]),
        ending_gaps=_capped(candidate.gaps),
        stage_gaps=_capped([*run.checkpoint.gaps, *run.model.gaps]),
        model=result.model,
        usage=result.usage,
    )


def _identity(tree: Tree) -> str:
    """The tree's id without the lessons file, since a new lesson changes nothing that a model judged."""
    return (tree.with_entries({LESSONS_FILE: None}) if LESSONS_FILE in tree.files else tree).id


def _for_storage(finding: Finding) -> Finding:
    """Keeps enough to recognise the finding later. The witness may be a log, and the checks give it afresh."""
    if finding.policy.is_opinion:
        return finding
    slim: dict[str, object] = {
        "witness": None,
        "statements": [],
        "details": None,
        "illustration": illustration(finding),
    }
    return finding.model_copy(update=slim)


def _capped(gaps: Sequence[str]) -> list[str]:
    return [one_line(gap, _GAP_CHARACTERS) for gap in dict.fromkeys(gaps)][:_MOST_ITEMS]
