"""What the servers received on both sides, from the cases and from the tests that reach the change."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from harness.checks.context import CheckContext
from harness.checks.pairing.traffic import SET_UP, Traffic
from harness.checks.suite.both_sides import BothSides
from harness.checks.suite.cases import CheckedCase, OnCaseRows, run_on_base, run_on_patch
from harness.project import PreparedProject


@dataclass(frozen=True)
class Capture:
    before: Traffic
    after: Traffic
    base_again: Callable[[Sequence[str]], Traffic]
    """Runs those tests a second time on the base, which tells what differs by chance."""
    is_whole: bool = True
    """False where time ended a run, so that a statement's absence means nothing."""
    rows: str = ""
    """What the database held at the start, where that is known."""
    on_case_rows: OnCaseRows | None = None


def capture_case(context: CheckContext, prepared: PreparedProject, checked: CheckedCase) -> Capture:
    case = checked.tried.case
    after = checked.after if checked.after.traffic else run_on_patch(context, prepared, case)
    before = checked.tried if checked.tried.traffic else run_on_base(context, prepared, case)

    def again(_: Sequence[str]) -> Traffic:
        return run_on_base(context, prepared, case).traffic or Traffic()

    return Capture(before.traffic or Traffic(), after.traffic or Traffic(), again, True, case.rows, after.on_case_rows)


def capture_tests(both: BothSides) -> Iterator[Capture]:
    if not (after := both.after):
        return
    tests = {*both.tests, SET_UP}
    for run in both.before:
        before, is_whole = run.observed, not (run.observed.done.killed or after.done.killed)
        sides = [each.traffic or Traffic() for each in (before, after)]
        old, new = (side.of_tests(tests) if both.tests else side for side in sides)
        yield Capture(old, new, run.again, is_whole)
        # A further run of the base counts for the tests that this one did not load.
        if not (tests := {test for test in both.tests if before.outcome(test) is None}):
            return
