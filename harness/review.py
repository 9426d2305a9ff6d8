"""Runs the checks on a person's change. No model is involved."""

import time
from collections.abc import Callable
from pathlib import Path

from harness.checks.trial import Trial
from harness.checks.verification import Verification, verify
from harness.core.budget import DEFAULT_SECONDS
from harness.core.ledger import Ledger
from harness.core.records import Progress, ReviewResult, ReviewStatus
from harness.core.secrets import Redactor
from harness.core.settings import Settings
from harness.core.text import counted
from harness.core.trace import open_trace
from harness.stages.attempt import reporter
from harness.stages.prepare import open_suites, survey
from harness.workspace.change import Change
from harness.workspace.checkout import open_checkout
from harness.workspace.history import rewound
from harness.workspace.sandbox import Sandbox


def review_change(project: Path, ref: str, on_progress: Callable[[Progress], None] | None = None) -> ReviewResult:
    """Check the working tree, with its uncommitted changes, against where it parted from `ref`."""
    settings = Settings.load()
    with open_checkout(project) as now, open_trace(None, Redactor.of(settings), on_progress) as trace:
        checkout = rewound(now, ref)
        change = Change(checkout.base, now.base)
        if not change.paths:
            return ReviewResult(status="clean", verdict=f"Nothing has changed since {ref}.")
        found = survey(checkout, configured_by=change.patched)
        seconds = found.config.limits.max_seconds or DEFAULT_SECONDS
        with open_suites(found, settings, Sandbox.required(settings), trace, seconds) as suites:
            trace.progress("check", f"Checking {counted(len(change.paths), 'changed file')}")
            trial = Trial("", Ledger(), change, suites, time.monotonic() + seconds)
            checked = verify(trial, None, reporter(trace))
            gaps = [*checked.gaps, *(gap for suite in suites for gap in suite.workshop.gaps)]
        status, verdict = _judged(trial, checked)
        result = ReviewResult(
            status=status,
            verdict=verdict,
            gaps=list(dict.fromkeys(gaps)),
            checks=checked.checks,
            findings=checked.findings,
            files=change.paths,
        )
        return ReviewResult.model_validate(trace.redact.within(result.model_dump(mode="json")))


def _judged(trial: Trial, checked: Verification) -> tuple[ReviewStatus, str]:
    if checked.findings:
        return "findings", f"{counted(len(checked.findings), 'finding')}. If you meant one, it is yours to accept."
    if skipped := next((check for check in checked.checks if check.outcome == "skipped"), None):
        return "incomplete", f"Nothing was found, but not everything ran ({skipped.name}): {skipped.detail}"
    if any(result.incomplete for result in checked.results) or (trial.sql and not checked.ran_changed_sql):
        return "incomplete", "Nothing was found, but the changed SQL could not be compared with the base's."
    return "clean", "Nothing was found by the checks below. That is evidence, not a proof."
