"""Decides what becomes of each submission: accepted, or held and sent back. Holds end."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated

from pydantic import BaseModel, Field

from harness.core.budget import Budget
from harness.core.errors import ToolError
from harness.core.ledger import quotes
from harness.core.records import Dispute, Finding
from harness.core.text import counted, one_line
from harness.model.client import ModelClient
from harness.stages.attempt import Attempt, check
from harness.stages.conversation import prompt
from harness.stages.review import review
from harness.stages.run import Run
from harness.workspace.change import Change
from harness.workspace.working_copy import Snapshot

MOST_HOLDS = 4
# The task's words can overrule these. No words mend a syntax error or a failing test.
DISPUTABLE = ("case", "weakened_test", "sql_injection", "shape", "review")


class Objection(BaseModel):
    finding: Annotated[int, Field(description="Its number in the last hold")]
    quote: Annotated[str, Field(description="The task's exact words that overrule it")]
    reason: str


@dataclass(frozen=True)
class Submission:
    summary: str
    objections: Sequence[Objection]


def submit(summary: str, disputes: list[Objection] | None = None) -> Submission:
    """Hand in your change to be checked on a fresh copy. `summary` tells the pull request's reader, in two or three
    sentences, what was wrong and what you changed."""
    return Submission(summary.strip(), disputes or ())


@dataclass
class Judge:
    run: Run
    model: ModelClient
    budget: Budget
    attempts: list[Attempt] = field(default_factory=list)
    _has_disputed: bool = False

    def judge(self, submission: Submission, snapshot: Snapshot) -> str | None:
        """The text of the hold, or None if the draft ends here. Raises `ToolError` for a malformed dispute."""
        disputes = [self._dispute(objection) for objection in submission.objections]
        self._has_disputed |= bool(disputes)
        attempt = self._examine(Change(self.run.base, snapshot.tree), disputes)
        attempt = replace(attempt, summary=submission.summary, left_out=snapshot.left_out)
        repeated = any(_complaint(attempt) == _complaint(earlier) for earlier in self.attempts)
        self.attempts.append(attempt)
        unshown = attempt.purpose if attempt.purpose and attempt.purpose.outcome == "failed" else None
        if attempt.change.paths and not attempt.findings and not unshown:
            return None
        if (repeated and not disputes) or len(self.attempts) > MOST_HOLDS:
            return None
        reason = counted(len(attempt.findings), "finding") if attempt.findings else "the change is not shown to work"
        self.run.trace.progress("check", f"Held and sent back to the writer: {reason}")
        disputable = () if self._has_disputed else DISPUTABLE
        refused = [dispute for dispute in disputes if dispute not in attempt.upheld]
        return prompt("hold", attempt=attempt, unshown=unshown, disputable=disputable, refused=refused)

    def _dispute(self, objection: Objection) -> Dispute:
        held = self.attempts[-1].findings if self.attempts else []
        if self._has_disputed:
            raise ToolError("You have used your one dispute. Mend the findings, or submit without `disputes`.")
        if not 1 <= objection.finding <= len(held) or held[objection.finding - 1].kind not in DISPUTABLE:
            raise ToolError(f"The last hold has no finding {objection.finding} that can be disputed.")
        if not quotes(objection.quote, self.run.task.text):
            raise ToolError("A dispute's `quote` must be the task's exact words.")
        return Dispute(
            finding=held[objection.finding - 1], quote=objection.quote, reason=one_line(objection.reason, 600)
        )

    def _examine(self, change: Change, disputes: Sequence[Dispute]) -> Attempt:
        upheld = self.attempts[-1].upheld if self.attempts else ()
        if not change.paths:
            return Attempt(change, upheld=upheld)
        same_tree = next((a for a in reversed(self.attempts) if a.change.patched.id == change.patched.id), None)
        if same_tree and not disputes:
            return replace(same_tree, upheld=upheld)
        self.run.trace.progress("check", f"Checking {counted(len(change.paths), 'changed file')} on a fresh copy")
        attempt = Attempt(
            change, upheld=upheld, verification=same_tree.verification if same_tree else check(self.run, change)
        )
        # While an executed check fails, an opinion would add cost and decide nothing.
        if attempt.findings and not disputes:
            return attempt
        opinion = review(self.run, self.model, self.budget, change, attempt.verification, [*upheld, *disputes])
        return replace(attempt, review=opinion, upheld=[*upheld, *(d for d in opinion.upheld if d not in upheld)])


def _complaint(attempt: Attempt) -> tuple[bool, frozenset[tuple[str, ...]]]:
    """What a hold says, without what changes between two runs of the same thing."""

    def essence(finding: Finding) -> tuple[str, ...]:
        return finding.kind, finding.message, re.sub(r"0x[0-9a-f]+|\d+\.\d+ ?s", "", finding.witness or "")

    return bool(attempt.change.paths), frozenset(map(essence, attempt.findings))
