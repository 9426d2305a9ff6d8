"""Turns the chosen draft into the result. The tree that was checked is the one delivered."""

from collections.abc import Sequence

from harness.checks.shape import breaches
from harness.core.ledger import Entry, Ledger
from harness.core.records import (
    AgentResult,
    Alternative,
    Constraint,
    ConstraintStatus,
    Finding,
    Question,
    Status,
    Stopped,
)
from harness.core.text import counted, listed, one_line
from harness.core.trace import Trace
from harness.stages.attempt import Attempt, Draft, same_finding
from harness.stages.run import Run


def finalize(run: Run, draft: Draft, alternatives: Sequence[Alternative] = (), model: str = "") -> AgentResult:
    attempt = draft.attempt
    status = _status(draft)
    result = AgentResult(
        run_id=run.trace.run_id,
        status=status,
        stopped=draft.stopped,
        verdict=_verdict(status, draft),
        summary=attempt.summary,
        cost_usd=round(run.budget.cost, 6),
        gaps=list(dict.fromkeys(_gaps(run, draft))),
        constraints=_constraints(run.ledger, attempt),
        checks=attempt.checks,
        findings=attempt.findings,
        files=attempt.change.paths,
        tree=attempt.change.patched.id,
        case=attempt.verification.case,
        disputes=[d for d in attempt.upheld if not d.finding.is_difference or _still_found(d.finding, attempt)],
        caught=list(attempt.caught),
        question=draft.question,
        alternatives=list(alternatives),
        model=model,
        usage=run.budget.usage(),
    )
    # The patch is left as it is, because it has to give the checked tree.
    redacted = AgentResult.model_validate(run.trace.redact.within(result.model_dump(mode="json")))
    return redacted.model_copy(update={"patch": attempt.change.patch})


def unstarted(
    trace: Trace, stopped: Stopped, verdict: str, *, question: Question | None = None, plan: Sequence[str] = ()
) -> AgentResult:
    """The result of a run that ended before any work on a patch."""
    status: Status = "needs_answer" if question else "no_patch"
    return AgentResult(
        run_id=trace.run_id, status=status, stopped=stopped, verdict=verdict, question=question, plan=list(plan)
    )


def _still_found(finding: Finding, attempt: Attempt) -> bool:
    return any(same_finding(finding, found) for found in attempt.verification.findings)


def _status(draft: Draft) -> Status:
    if draft.stopped == "question":
        return "needs_answer"
    if not draft.attempt.change.paths:
        return "no_patch"
    return "verified" if draft.stopped == "submitted" and draft.attempt.is_verified else "unverified"


def _verdict(status: Status, draft: Draft) -> str:
    attempt = draft.attempt
    if status == "needs_answer":
        return "The task needs an answer before the work can go on."
    if draft.stopped == "cancelled":
        return "The run was cancelled."
    if status == "no_patch":
        return draft.gaps[0] if draft.gaps else "The writer made no change."
    if status == "verified" and attempt.purpose:
        return f"No new failure. {attempt.purpose.detail}"
    if attempt.findings:
        more = f" There are {counted(len(attempt.findings), 'finding')} in all." if len(attempt.findings) > 1 else ""
        return one_line(attempt.findings[0].message).rstrip(".") + "." + more
    if draft.stopped != "submitted":
        return draft.gaps[0]
    short = next(check for check in attempt.checks if check.outcome != "passed")
    return short.detail if short is attempt.purpose else f"Not checked in full ({short.name}): {short.detail}"


def _gaps(run: Run, draft: Draft) -> list[str]:
    attempt = draft.attempt
    gaps = [*draft.gaps, *attempt.verification.gaps]
    if attempt.review and attempt.review.gap:
        gaps.append(attempt.review.gap)
    elif attempt.change.paths and not attempt.review:
        gaps.append("No model reviewed the diff.")
    if attempt.left_out:
        gaps.append(f"Left out of the patch as litter or out of scope: {listed(list(attempt.left_out), 10)}.")
    if not run.sandbox.isolated:
        gaps.append("The sandbox was switched off, so the repository's code could have interfered with the checks.")
    return [*gaps, *run.gaps, *(gap for workshop in run.workshops for gap in workshop.gaps)]


def _constraints(ledger: Ledger, attempt: Attempt) -> list[Constraint]:
    report = attempt.verification.case
    # One case speaks for one constraint, however much of the task the scout quoted.
    of_case = ledger.closest_to(report.case.task_quote) if report else None
    constraints = []
    for number, entry in enumerate(ledger.entries, 1):
        status, evidence = _standing(number, entry, attempt, about_case=entry is of_case)
        constraints.append(Constraint(text=entry.text, quote=entry.quote, status=status, evidence=evidence))
    return constraints


def _standing(number: int, entry: Entry, attempt: Attempt, *, about_case: bool) -> tuple[ConstraintStatus, str]:
    if not attempt.verification.results:
        return "unchecked", ""
    if entry.rule:
        broken = breaches(entry, attempt.change)
        if not broken:
            return "shown", "patch shape"
        return ("reviewed", "an upheld dispute") if all(map(attempt.is_lifted, broken)) else ("violated", "patch shape")
    if about_case and any(finding.kind in ("case", "reference") for finding in attempt.findings):
        return "violated", "the case or its reference query"
    opinion = attempt.review.opinions.get(number) if attempt.review else None
    if opinion and not opinion.kept:
        standing = any(finding.kind == "review" and entry.quote in finding.message for finding in attempt.findings)
        return ("violated", one_line(opinion.reason)) if standing else ("reviewed", "an upheld dispute")
    if about_case and attempt.verification.shown_by_case:
        return "shown", "the case"
    return ("reviewed", one_line(opinion.reason)) if opinion else ("unchecked", "")
