"""What the servers received on both sides, from the cases and from the tests that reach the change."""

from collections.abc import Iterator
from dataclasses import dataclass

from harness.checks.case import CheckedCase, OnCaseRows, run_on_base, run_on_patch
from harness.checks.suite.both_sides import BothSides
from harness.checks.suite.observe import Observed
from harness.checks.trial import Trial
from harness.project import Workshop
from harness.sql.traffic import SET_UP, Traffic


@dataclass(frozen=True)
class Capture:
    before: Traffic
    after: Traffic
    is_whole: bool = True
    """False where time ended a run, so that a statement's absence means nothing."""
    rows: str = ""
    """What the database held at the start, where that is known."""
    on_case_rows: OnCaseRows | None = None


def capture_case(trial: Trial, workshop: Workshop, checked: CheckedCase) -> Capture:
    case = checked.tried.case
    after = checked.after if checked.after.traffic else run_on_patch(trial, workshop, case)
    before = checked.tried if checked.tried.traffic else run_on_base(trial, workshop, case)
    return Capture(before.traffic or Traffic(), after.traffic or Traffic(), True, case.rows, after.on_case_rows)


def capture_tests(both: BothSides) -> Iterator[Capture]:
    if not (after := both.after):
        return

    def of(run: Observed, tests: set[str]) -> Traffic:
        traffic = run.traffic or Traffic()
        return traffic.of_tests(tests) if both.tests else traffic

    first, *further = both.before
    yield Capture(
        of(first, tests := {*both.tests, SET_UP}), of(after, tests), not (first.done.killed or after.done.killed)
    )
    if unloaded := {test for test in both.tests if first.outcome(test) is None}:
        yield from (Capture(of(run, unloaded), of(after, unloaded), not run.done.killed) for run in further)
