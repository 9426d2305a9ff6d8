"""Chooses what to deliver: among the states of one draft, and among several drafts."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import replace

from harness.checks.suite.layout import is_production
from harness.checks.suite.observe import RunOptions
from harness.core.records import Alternative, Stopped
from harness.project.testing import belongs_to_tests, holds_tests
from harness.stages.attempt import Attempt, Candidate, check
from harness.stages.checkpoint import Requirements
from harness.stages.context import RunContext
from harness.workspace.change import Change
from harness.workspace.working_copy import Snapshot

_EARLIER_STATES_TO_TRY = 3


def best_state(
    run: RunContext, required: Requirements, submitted: Sequence[Attempt], states: Sequence[Snapshot], stopped: Stopped
) -> Candidate:
    """The writer's last state, unless an earlier one is better.

    `states` is the working copy's history if the writer was stopped, and empty if it ended on a submission.
    """
    upheld = submitted[-1].upheld if submitted else run.memory.accepted
    known = {attempt.change.patched.id: attempt for attempt in submitted}

    def examined(state: Snapshot) -> Attempt:
        if state.tree.id not in known:
            change = Change(run.base, state.tree)
            run.trace.progress("check", "Checking the work so far on a fresh copy")
            known[state.tree.id] = Attempt(
                change, left_out=state.left_out, verification=check(run, required, change), upheld=upheld
            )
        return known[state.tree.id]

    if states and states[-1].tree.id in (run.base.id, run.published.id):  # nothing new to check
        change = Change(run.base, states[-1].tree)
        last = known.get(change.patched.id) or Attempt(change, left_out=states[-1].left_out)
    else:
        last = examined(states[-1]) if states else submitted[-1]
    if stopped == "submitted" and not last.change.paths:
        return Candidate(last, stopped)  # the writer took its change back on purpose
    if last.breaks_things:
        others = {state.tree.id: state for state in states if state.tree.id not in (run.base.id, *known)}
        for state in list(reversed(others.values()))[:_EARLIER_STATES_TO_TRY]:
            if run.budget.seconds_left <= 0 or not examined(state).breaks_things:
                break
    best = max([last, *reversed(known.values())], key=lambda attempt: attempt.rank)
    if best is last:
        return Candidate(last, stopped)
    trouble = last.findings[0].message if last.findings else "It showed less."
    return Candidate(
        best, stopped, [f"An earlier state of the patch is delivered, because the last was worse. {trouble}"]
    )


def best_draft(run: RunContext, drafts: Sequence[Candidate]) -> Candidate:
    """By the checks, then by how many of all the drafts' tests it passes, then by its likeness to the others."""
    criteria: list[tuple[Callable[[Candidate], tuple[float, ...]], str]] = [
        (_checks_passed, "It passed fewer checks."),
        (lambda draft: (_agreement(run, draft, drafts),), "It passed fewer of the tests that the drafts wrote."),
        (lambda draft: (_likeness(draft, drafts),), "Its diff is less like the others."),
    ]
    remaining = dict(enumerate(drafts, 1))
    why_not: dict[int, str] = {}
    for score, shortfall in criteria:
        if len(remaining) > 1:
            scores = {number: score(draft) for number, draft in remaining.items()}
            why_not |= {number: shortfall for number in scores if scores[number] < max(scores.values())}
            remaining = {number: draft for number, draft in remaining.items() if number not in why_not}
    chosen = min(remaining)
    alternatives = [
        Alternative(
            draft=number,
            summary=draft.attempt.summary,
            files=draft.attempt.change.paths,
            why_not=why_not.get(number, "It did as well as an earlier draft."),
        )
        for number, draft in enumerate(drafts, 1)
        if number != chosen
    ]
    return replace(drafts[chosen - 1], alternatives=alternatives)


def _checks_passed(draft: Candidate) -> tuple[float, ...]:
    shortfalls = sum(check.outcome != "passed" for check in draft.attempt.checks)
    return (*draft.attempt.rank, draft.stopped == "submitted", -shortfalls)


def _agreement(run: RunContext, draft: Candidate, drafts: Sequence[Candidate]) -> int:
    """How many of all the drafts' tests pass on this draft's code. The scout's case is among the checks already."""
    passed = 0
    for author in (other.attempt.change for other in drafts):
        test_files = [path for path in author.paths if belongs_to_tests(path)]
        tree = draft.attempt.change.patched.with_files_of(author.patched, test_files)
        for suite in run.suites:
            project = suite.prepared.project
            files = [path for path in test_files if holds_tests(path) and project.holds(path)]
            if files and project.test and run.budget.seconds_left > 0:
                observed = suite.run(project.test, tree, RunOptions(only_files=files), run.budget.seconds_left / 2)
                passed += int(observed.done.ok) if observed.tests is None else len(observed.having("passed"))
    return passed


def _likeness(draft: Candidate, drafts: Sequence[Candidate]) -> float:
    own = _edited_words(draft.attempt.change)
    others = (_edited_words(other.attempt.change) for other in drafts)
    # The ratio depends on the order of its arguments, which must not decide between two drafts.
    return round(sum(difflib.SequenceMatcher(None, min(own, other), max(own, other)).ratio() for other in others), 6)


def _edited_words(change: Change) -> list[str]:
    files = [file for file in change.texts if is_production(file.path)]
    lines = [line for file in files for line in (file.path, *file.removed_lines.values(), *file.added_lines.values())]
    return " ".join(lines).split()
