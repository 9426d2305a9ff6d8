"""Checks each submission, and accepts it or holds it: sends it back to the writer, a limited number of times.

A finding or an unexamined piece holds a submission. The writer must mend a changed result or declare it intended with a
quote from the task, and in a refactoring must mend it. It may dispute what `core/kinds.py` allows. A ruling covers one
finding's id, so it lapses with the code behind it. After the same hold twice, or too many in all, the patch is
delivered as unverified.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

from pydantic import BaseModel, Field

from harness.core.budget import Budget
from harness.core.errors import ToolError
from harness.core.records import Dispute, Finding
from harness.core.rounds import NoteReply
from harness.core.text import counted, one_line
from harness.report.details import illustration
from harness.stages.attempt import Attempt, check
from harness.stages.checkpoint import Requirements
from harness.stages.context import RunContext
from harness.stages.conversation import prompt
from harness.stages.review import Difference, ReviewOutcome, ReviewRequest, file_that_says, review
from harness.stages.rules import may_add_tests
from harness.tools.toolbox import StageAnswer
from harness.workspace.change import Change
from harness.workspace.tree import Tree
from harness.workspace.working_copy import Snapshot

MOST_HOLDS = 5
_MOST_HOLDS_FOR_ADVICE = 2


class Objection(BaseModel):
    finding: Annotated[int, Field(description="Its number in the last hold")]
    quote: Annotated[str, Field(description="The exact words that call for it, or overrule it")]
    reason: str


class SubmittedReply(BaseModel):
    note: Annotated[int, Field(description="The new note's number")]
    text: Annotated[str, Field(description="To its author: what you did about it, or why you did not")]


class Submission(StageAnswer):
    """Hand in your change to be checked. `summary` tells the pull request's reader in two sentences what was wrong and
    what you changed. `intended` and `disputes` answer a hold."""

    tool = "submit"
    summary: str
    intended: list[Objection] = []
    disputes: list[Objection] = []
    replies: list[SubmittedReply] = []


@dataclass
class SubmissionHandler:
    run: RunContext
    required: Requirements
    budget: Budget
    attempts: list[Attempt] = field(default_factory=list)
    _has_disputed: bool = False
    """Whether the writer has used up its one dispute. A dispute that the reviewer upholds does not count."""
    _heard: list[tuple[str, str]] = field(default_factory=list)
    """The id of each finding that the writer has answered, with the tree that it was about."""
    _advised: list[int] = field(default_factory=list)
    """How much advice each hold for advice gave."""

    @property
    def passed_with_advice(self) -> bool:
        """Whether a submission passed, and was sent back only so that its tests could be improved."""
        return bool(self._advised)

    def handle(self, submission: Submission, snapshot: Snapshot) -> str | None:
        """The text of the hold, or None if the draft ends here. Raises `ToolError` for a malformed dispute."""
        disputes = [self._dispute(each, snapshot.tree) for each in (*submission.intended, *submission.disputes)]
        # A refused claim is not put to the reviewer again for the same patch, since it might then pass by chance.
        disputes = [each for each in disputes if (snapshot.tree.id, each.finding.id) not in self._heard]
        self._heard += [(snapshot.tree.id, dispute.finding.id) for dispute in disputes]
        attempt, reviewed = self._examine(Change(self.run.base, snapshot.tree), submission.summary.strip(), disputes)
        attempt = replace(
            attempt,
            summary=submission.summary.strip(),
            left_out=snapshot.left_out,
            caught=self._caught(attempt),
            replies=self._replies(submission),
        )
        repeats = sum(_hold_key(attempt) == _hold_key(earlier) for earlier in self.attempts)
        self.attempts.append(attempt)
        unshown = attempt.purpose if attempt.purpose and attempt.purpose.outcome == "failed" else None
        refused = [dispute for dispute in disputes if not attempt.is_lifted(dispute.finding)]
        self._has_disputed |= any(not dispute.finding.is_difference for dispute in refused)
        out_of_reach = attempt.verification.beyond_the_writer
        unexamined = [entry for entry in attempt.unexamined if entry.id not in out_of_reach]
        if attempt.change.paths and not (attempt.findings or unshown or (unexamined and not self.budget.nearly_spent)):
            return self._advice(attempt)
        if repeats > bool(disputes) or len(self.attempts) > MOST_HOLDS:
            return None
        reason = "the change is not shown to work" if unshown else f"{counted(len(unexamined), 'piece')} not examined"
        reason = counted(len(attempt.findings), "finding") if attempt.findings else reason
        self.run.trace.progress("check", f"Held and sent back to the writer: {reason}")
        return prompt(
            "hold",
            attempt=attempt,
            unshown=unshown,
            unexamined=unexamined,
            may_dispute=not self._has_disputed,
            may_add_tests=may_add_tests(self.run, self.required.ledger),
            refused=refused,
            refusals=reviewed.refusals if reviewed else (),
            overruled=reviewed.overruled if reviewed else (),
            ledger=self.required.ledger,
        )

    def _advice(self, attempt: Attempt) -> str | None:
        """A hold for code that the new tests miss. It does not affect the status, and repeats only while it shrinks."""
        advice = attempt.verification.advice
        shrinks = not self._advised or len(advice) < self._advised[-1]
        if not (advice and shrinks) or len(self._advised) >= _MOST_HOLDS_FOR_ADVICE or self.budget.nearly_spent:
            return None
        self._advised.append(len(advice))
        self.run.trace.progress("check", f"Sent back to the writer: the tests miss {counted(len(advice), 'thing')}")
        return prompt("advice", advice=advice)

    def _replies(self, submission: Submission) -> list[NoteReply]:
        """The writer's replies to notes, with those of earlier submissions."""
        notes = dict(enumerate(self.run.to_answer, 1))
        given = [NoteReply(note=notes[r.note], text=r.text.strip()) for r in submission.replies if r.note in notes]
        return [*(self.attempts[-1].replies if self.attempts else ()), *given]

    def _dispute(self, objection: Objection, tree: Tree) -> Dispute:
        held = self.attempts[-1].findings if self.attempts else []
        finding = held[objection.finding - 1] if 1 <= objection.finding <= len(held) else None
        if not finding or not (
            finding.policy.disputable or (finding.is_difference and self.required.ledger.allows_differences)
        ):
            raise ToolError(
                f"The last hold has no finding {objection.finding} that can be disputed or called intended."
            )
        if self._has_disputed and not finding.is_difference:
            raise ToolError(f"You have used your one dispute. Mend finding {objection.finding}, or leave it out.")
        dispute = Dispute(finding=finding, quote=objection.quote, reason=one_line(objection.reason, 600))
        if self.run.task.says(dispute.quote):
            return dispute
        if not (finding.policy.refutable or finding.is_difference):
            raise ToolError("`quote` must be the task's exact words.")
        if not (path := file_that_says(dispute.quote, tree, first=finding.path)):
            raise ToolError("`quote` must be the task's exact words, or an exact line of production code.")
        return dispute.model_copy(update={"path": path})

    def _caught(self, attempt: Attempt) -> list[Finding]:
        earlier = [finding for each in self.attempts for finding in each.verification.findings if finding.details]
        # An edit gives a finding a new id, though the same rows may still show it.
        shown = set(map(illustration, attempt.verification.findings))
        return [old for rows, old in {illustration(each): each for each in earlier}.items() if rows not in shown]

    def _examine(
        self, change: Change, summary: str, disputes: Sequence[Dispute]
    ) -> tuple[Attempt, ReviewOutcome | None]:
        """Check the change, and have it reviewed if that can decide anything."""
        upheld = self.attempts[-1].upheld if self.attempts else self.run.memory.accepted
        if not change.paths:
            return Attempt(change, upheld=upheld), None
        same_tree = next((a for a in reversed(self.attempts) if a.change.patched.id == change.patched.id), None)
        if same_tree and not disputes:
            return replace(same_tree, upheld=upheld), None
        if same_tree and not same_tree.verification.stopped_early:
            verification = same_tree.verification
        else:
            self.run.trace.progress("check", f"Checking {counted(len(change.paths), 'changed file')} on a fresh copy")
            verification = check(self.run, self.required, change, thorough=bool(disputes or upheld))
        attempt = Attempt(change, summary, upheld=upheld, verification=verification)
        request = self._review_request(attempt, disputes)
        # While an executed check fails, an opinion would add cost and decide nothing.
        if attempt.findings and not (disputes or request.differences):
            return attempt, None
        reviewed = review(self.run, self.required, self.budget, request)
        return replace(attempt, review=reviewed.review, upheld=[*upheld, *reviewed.upheld]), reviewed

    def _review_request(self, attempt: Attempt, disputes: Sequence[Dispute]) -> ReviewRequest:
        """A right fix changes results, so if those are the only findings, the reviewer rules on them at once."""
        only_differences = all(finding.is_difference for finding in attempt.findings)
        is_shown = attempt.purpose is not None and attempt.purpose.outcome == "passed"
        at_once = only_differences and is_shown and self.required.ledger.changes_results
        differences = [
            Difference(finding, next((d for d in disputes if d.finding.id == finding.id), None))
            for finding in attempt.findings
            if finding.is_difference
        ]
        contested = [dispute for dispute in disputes if not dispute.finding.is_difference]
        last = self.attempts[-1].findings if self.attempts else []

        def is_open(finding: Finding) -> bool:
            return not any(dispute.finding.id == finding.id for dispute in contested)

        return ReviewRequest(
            attempt.change,
            attempt.verification,
            attempt.summary,
            [each for each in differences if each.declared or at_once],
            contested,
            attempt.standing_disputes,
            reported=[f for f in attempt.findings if is_open(f) and not f.is_difference],
            raised=[f for f in last if is_open(f) and f.policy.is_opinion and f.path],
        )


def _hold_key(attempt: Attempt) -> tuple[str, frozenset[tuple[str, ...]]]:
    """A key that is equal for two holds with the same cause, whatever their timings and addresses."""

    def key(finding: Finding) -> tuple[str, ...]:
        return (
            finding.kind,
            finding.message,
            re.sub(r"0x[0-9a-f]+|\d+\.\d+ ?s", "", illustration(finding) or finding.witness or ""),
        )

    unexamined = [(entry.path, entry.name, entry.reason) for entry in attempt.unexamined if not attempt.findings]
    # A changed result that outlasts an edit may be the intended one, which the writer has yet to say.
    about_tree = not attempt.change.paths or (attempt.findings and all(f.is_difference for f in attempt.findings))
    return attempt.change.patched.id if about_tree else "", frozenset([*map(key, attempt.findings), *unexamined])
