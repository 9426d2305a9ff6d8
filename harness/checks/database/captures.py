"""What the servers received on both sides. It comes from the runs that were made anyway, wherever those will do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness.checks.case import CheckedCase, OnCaseRows, run_on_base, run_on_patch
from harness.checks.suite.observe import Observed
from harness.checks.suite.sides import Sides
from harness.checks.trial import Trial
from harness.project import Workshop
from harness.sql.traffic import Traffic
from harness.workspace.tree import Tree

_SHARE_OF_TIME = 0.2


@dataclass(frozen=True)
class Capture:
    before: Traffic
    after: Traffic
    time_before: Callable[[], Traffic]
    """Runs the base again, noting the calls of the changed functions. Only a race needs those."""
    rows: str = ""
    """What the database held at the start, where that is known."""
    on_case_rows: OnCaseRows | None = None
    gaps: Sequence[str] = ()


def capture_case(trial: Trial, workshop: Workshop, checked: CheckedCase) -> Capture:
    case = checked.tried.case

    def time_before() -> Traffic:
        return run_on_base(trial, workshop, case, trial.watching).traffic or Traffic()

    after = checked.after if checked.after.traffic else run_on_patch(trial, workshop, case)
    before = checked.tried.traffic or time_before()
    return Capture(before, after.traffic or Traffic(), time_before, case.rows, after.on_case_rows)


def capture_tests(sides: Sides) -> Capture:
    trial, tests = sides.trial, set(sides.nearest)

    def run(tree: Tree) -> Traffic:
        orders = trial.watching.but(only_tests=sides.nearest, timeline=True, serial=True)
        seconds = trial.seconds_left * _SHARE_OF_TIME
        return sides.suite.private.run(sides.command, tree, orders, seconds).traffic or Traffic()

    def reused(earlier: Observed | None) -> Traffic | None:
        if not (earlier and earlier.traffic) or earlier.traffic.cut_off:
            return None
        reached = earlier.complete or tests <= set(earlier.having("passed", "failed"))
        return earlier.traffic.of_tests(tests) if reached else None

    after = reused(sides.after) or run(trial.change.patched)
    before = (sides.after.traffic and reused(sides.on_unfixed)) or run(sides.unfixed)
    gaps = [f"Statements were captured from only {len(tests):,} of the tests, those nearest to the change."]
    is_all = len(tests) == len(sides.after.having("passed", "failed"))
    return Capture(before, after, lambda: run(sides.unfixed), gaps=[] if is_all else gaps)
