"""One state of the patch, with all that is known about it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.checks import purpose
from harness.checks.trial import Trial
from harness.checks.verification import Verification, verify
from harness.core.records import Check, Dispute, Finding, Question, Stopped
from harness.stages.review import Review
from harness.stages.run import Run
from harness.workspace.change import Change

# What shows that a patch has made things worse than the base, as opposed to not good enough.
_BREAKAGE = ("syntax", "undefined_name", "schema", "test")


@dataclass(frozen=True)
class Attempt:
    change: Change
    summary: str = ""
    left_out: Sequence[str] = ()
    verification: Verification = field(default_factory=Verification)
    review: Review | None = None
    upheld: Sequence[Dispute] = ()

    def is_lifted(self, finding: Finding) -> bool:
        return any((d.finding.kind, d.finding.message) == (finding.kind, finding.message) for d in self.upheld)

    @property
    def findings(self) -> list[Finding]:
        found = [*self.verification.findings, *(self.review.findings if self.review else ())]
        return [finding for finding in found if not self.is_lifted(finding)]

    @property
    def checks(self) -> list[Check]:
        """Without a check whose every finding was lifted. The dispute stands in the report in its place."""
        results = [r for r in self.verification.results if not r.findings or not all(map(self.is_lifted, r.findings))]
        checks = [result.check for result in results if result.check]
        if self.review and self.review.cut_short:
            checks.append(Check(name="review", outcome="skipped", detail=self.review.gap or ""))
        return checks

    @property
    def purpose(self) -> Check | None:
        return next((check for check in self.checks if check.name == purpose.NAME), None)

    @property
    def is_verified(self) -> bool:
        return bool(self.purpose) and not self.findings and all(check.outcome == "passed" for check in self.checks)

    @property
    def breaks_things(self) -> bool:
        return any(finding.kind in _BREAKAGE for finding in self.findings)

    @property
    def rank(self) -> tuple[bool, ...]:
        """Higher is better."""
        checked = bool(self.verification.results)
        shown = bool(self.purpose and self.purpose.outcome == "passed")
        return bool(self.change.paths), self.is_verified, checked and not self.breaks_things, shown, not self.findings


@dataclass(frozen=True)
class Draft:
    """How one writer ended."""

    attempt: Attempt
    stopped: Stopped
    gaps: Sequence[str] = ()
    question: Question | None = None


def check(run: Run, change: Change) -> Verification:
    def report(check: Check) -> None:
        run.trace.progress("check", f"{check.name} {check.outcome}: {check.detail}")

    trial = Trial(run.task.text, run.ledger, change, run.suites, time.monotonic() + run.budget.seconds_left)
    verification = verify(trial, run.case, report)
    run.trace.write("verification", tree=change.patched.id, findings=[f.model_dump() for f in verification.findings])
    return verification
