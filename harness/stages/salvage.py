"""Chooses what to deliver when the writer's last state is not its best."""

from collections.abc import Sequence

from harness.core.records import Stopped
from harness.stages.attempt import Attempt, Candidate, check
from harness.stages.run import Run
from harness.workspace.change import Change
from harness.workspace.working_copy import Snapshot

_EARLIER_STATES_TO_TRY = 3


def salvage(run: Run, submitted: Sequence[Attempt], states: Sequence[Snapshot], stopped: Stopped) -> Candidate:
    """`states` is the copy's history if the writer was stopped, and empty if it ended on a submission."""
    upheld = submitted[-1].upheld if submitted else run.accepted
    known = {attempt.change.patched.id: attempt for attempt in submitted}

    def examined(state: Snapshot) -> Attempt:
        if state.tree.id not in known:
            change = Change(run.base, state.tree)
            run.trace.progress("check", "Checking the work so far on a fresh copy")
            known[state.tree.id] = Attempt(
                change, left_out=state.left_out, verification=check(run, change), upheld=upheld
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
