"""One state of the patch, with all that is known about it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from harness.checks import purpose
from harness.checks.trial import Result, Trial
from harness.checks.verification import Verification, verify
from harness.core.records import Check, Dispute, Finding, Question, Stopped
from harness.core.trace import Trace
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
    caught: Sequence[Finding] = ()
    """What the engines found in earlier attempts, and no longer find."""

    def is_lifted(self, finding: Finding) -> bool:
        return any(same_finding(dispute.finding, finding) for dispute in self.upheld)

    @property
    def findings(self) -> list[Finding]:
        found = [*self.verification.findings, *(self.review.findings if self.review else ())]
        return [finding for finding in found if not self.is_lifted(finding)]

    @property
    def checks(self) -> list[Check]:
        checks = [check for result in self.verification.results if (check := self._as_it_stands(result))]
        if self.review and self.review.cut_short:
            checks.append(Check(name="review", outcome="skipped", detail=self.review.gap or ""))
        return checks

    def _as_it_stands(self, result: Result) -> Check | None:
        if not (result.check and result.findings and all(map(self.is_lifted, result.findings))):
            return result.check
        if not all(finding.is_difference for finding in result.findings):
            return None  # The dispute stands in the report in its place.
        detail = f"{result.check.detail}, accepted as intended by the reviewing model"
        return result.check.model_copy(
            update={"outcome": "skipped" if result.incomplete else "passed", "detail": detail}
        )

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


def same_finding(a: Finding, b: Finding) -> bool:
    """With a witness, what was accepted is those very rows, whichever test brought the statement to light."""
    return a.kind == b.kind and (a.illustration == b.illustration if a.illustration else a.message == b.message)


def reporter(trace: Trace) -> Callable[[Check], None]:
    return lambda check: trace.progress("check", f"{check.name} {check.outcome}: {check.detail}")


def check(run: Run, change: Change) -> Verification:
    trial = Trial(run.task.text, run.ledger, change, run.suites, time.monotonic() + run.budget.seconds_left)
    verification = verify(trial, run.case, reporter(run.trace))
    run.trace.write("verification", tree=change.patched.id, findings=[f.model_dump() for f in verification.findings])
    return verification
