"""What the checks showed of each case, and of each part of a request with several."""

from harness.checks.suite.cases import SOURCE
from harness.checks.verification import Verification
from harness.core.ledger import CHANGING_RESULTS, Ledger, TaskPart
from harness.core.records import CaseReport, Part


def needs_own_case(step: TaskPart, ledger: Ledger) -> bool:
    """Where a task has several fixes or features, a case that shows one says nothing about the others."""
    return step.kind in CHANGING_RESULTS and sum(other.kind in CHANGING_RESULTS for other in ledger.steps) > 1


def showing_cases(checked: Verification) -> list[CaseReport]:
    newest = [checked.case] if checked.case and checked.shown_by_case else []
    return newest + [each for each in checked.further_cases if f'{SOURCE} "{each.case.title}"' in checked.shown_by]


def parts_of(ledger: Ledger, checked: Verification) -> list[Part]:
    showing = {report.case.title for report in showing_cases(checked)}
    return [
        Part(
            text=step.text,
            done=step.kind in checked.shown_kinds and (step.case in showing or not needs_own_case(step, ledger)),
        )
        for step in ledger.steps
    ]
