"""Decides what becomes of each submission: accepted, or held and sent back. Holds end."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, get_args

from pydantic import BaseModel, Field

from harness.core.budget import Budget
from harness.core.errors import ToolError
from harness.core.ledger import quotes
from harness.core.records import Dispute, Finding
from harness.core.rehearsal import HazardKind
from harness.core.text import counted, one_line
from harness.model.client import ModelClient
from harness.stages.attempt import Attempt, check, same_finding
from harness.stages.conversation import prompt
from harness.stages.review import review
from harness.stages.run import Run
from harness.workspace.change import Change
from harness.workspace.working_copy import Snapshot

MOST_HOLDS = 5
# The task's words can overrule these. No words mend a syntax error or a failing test.
DISPUTABLE = (
    "case",
    "reference",
    "weakened_test",
    "sql_injection",
    "shape",
    "review",
    "race",
    "n_plus_one",
    *get_args(HazardKind),
)


class Objection(BaseModel):
    finding: Annotated[int, Field(description="Its number in the last hold")]
    quote: Annotated[str, Field(description="The task's exact words that call for it, or overrule it")]
    reason: str


@dataclass(frozen=True)
class Submission:
    summary: str
    intended: Sequence[Objection]
    disputes: Sequence[Objection]


def submit(
    summary: str, intended: list[Objection] | None = None, disputes: list[Objection] | None = None
) -> Submission:
    """Hand in your change to be checked on a fresh copy. `summary` tells the pull request's reader, in two or three
    sentences, what was wrong and what you changed. After a hold, `intended` lists the changed results that the
    task calls for, and `disputes` any other finding that you think is mistaken."""
    return Submission(summary.strip(), intended or (), disputes or ())


@dataclass
class Judge:
    run: Run
    model: ModelClient
    budget: Budget
    attempts: list[Attempt] = field(default_factory=list)
    _has_disputed: bool = False

    def judge(self, submission: Submission, snapshot: Snapshot) -> str | None:
        """The text of the hold, or None if the draft ends here. Raises `ToolError` for a malformed dispute."""
        disputes = [self._dispute(objection) for objection in (*submission.intended, *submission.disputes)]
        self._has_disputed |= any(not dispute.finding.is_difference for dispute in disputes)
        attempt = self._examine(Change(self.run.base, snapshot.tree), disputes)
        attempt = replace(attempt, summary=submission.summary, left_out=snapshot.left_out, caught=self._caught(attempt))
        repeats = sum(_complaint(attempt) == _complaint(earlier) for earlier in self.attempts)
        self.attempts.append(attempt)
        unshown = attempt.purpose if attempt.purpose and attempt.purpose.outcome == "failed" else None
        if attempt.change.paths and not attempt.findings and not unshown:
            return None
        if repeats > bool(disputes) or len(self.attempts) > MOST_HOLDS:
            return None
        reason = counted(len(attempt.findings), "finding") if attempt.findings else "the change is not shown to work"
        self.run.trace.progress("check", f"Held and sent back to the writer: {reason}")
        disputable = () if self._has_disputed else DISPUTABLE
        refused = [dispute for dispute in disputes if dispute not in attempt.upheld]
        return prompt(
            "hold", attempt=attempt, unshown=unshown, disputable=disputable, refused=refused, kind=self.run.ledger.kind
        )

    def _dispute(self, objection: Objection) -> Dispute:
        held = self.attempts[-1].findings if self.attempts else []
        finding = held[objection.finding - 1] if 1 <= objection.finding <= len(held) else None
        if not finding or not (
            finding.kind in DISPUTABLE or (finding.is_difference and self.run.ledger.kind != "refactor")
        ):
            raise ToolError(
                f"The last hold has no finding {objection.finding} that can be disputed or called intended."
            )
        if self._has_disputed and not finding.is_difference:
            raise ToolError("You have used your one dispute. Mend the findings, or submit without `disputes`.")
        if not quotes(objection.quote, self.run.task.text):
            raise ToolError("`quote` must be the task's exact words.")
        return Dispute(finding=finding, quote=objection.quote, reason=one_line(objection.reason, 600))

    def _caught(self, attempt: Attempt) -> list[Finding]:
        earlier = [finding for each in self.attempts for finding in each.verification.findings if finding.illustration]
        gone = [old for old in earlier if not any(same_finding(old, new) for new in attempt.verification.findings)]
        return list({finding.illustration: finding for finding in gone}.values())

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
        standing = [
            d
            for d in disputes
            if not d.finding.is_difference or any(same_finding(d.finding, f) for f in attempt.findings)
        ]
        opinion = review(self.run, self.model, self.budget, change, attempt.verification, standing, upheld)
        return replace(attempt, review=opinion, upheld=[*upheld, *opinion.upheld])


def _complaint(attempt: Attempt) -> tuple[str, frozenset[tuple[str, ...]]]:
    """What a hold says, without what changes between two runs of the same thing."""

    def essence(finding: Finding) -> tuple[str, ...]:
        return (
            finding.kind,
            finding.message,
            re.sub(r"0x[0-9a-f]+|\d+\.\d+ ?s", "", finding.illustration or finding.witness or ""),
        )

    # A changed result that outlasts an edit may be the intended one, which the writer has yet to say.
    about_tree = not attempt.change.paths or (attempt.findings and all(f.is_difference for f in attempt.findings))
    return attempt.change.patched.id if about_tree else "", frozenset(map(essence, attempt.findings))
