"""One project's tests on the two sides of a patch, which several checks then read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.checks.suite.layout import holds_tests, related_test_files
from harness.checks.suite.observe import Observed, Orders
from harness.checks.suite.runner import Suite
from harness.checks.trial import Trial
from harness.project import detect_projects, read_config
from harness.workspace.scratch import scratch_folder
from harness.workspace.tree import Tree

# Below this, one run of everything is quicker than starting the runner twice.
_QUICK_SUITE_SECONDS = 20
# No single run may use up the time that the runs after it need.
_SHARE_OF_TIME = 0.5
_SLOWDOWN_ALLOWED = 5
_SLOWDOWN_GRACE_SECONDS = 60


@dataclass
class Sides:
    trial: Trial
    suite: Suite
    command: str
    before: Observed | None
    """None if the base has no tests."""
    after: Observed
    related: list[str]
    hung: bool = False
    """Whether the patched tests were stopped after far longer than the base's took."""

    def run(self, tree: Tree, orders: Orders) -> Observed:
        return self.suite.run(self.command, tree, orders, self.trial.seconds_left * _SHARE_OF_TIME, self.trial.sql)

    def complete_base(self, files: Sequence[str]) -> None:
        """Run those of the files on the base that the baseline had no time for."""
        if self.before and not self.before.complete and files:
            finished = set(self.before.files_of(self.before.having("passed", "failed", "skipped")))
            finished -= set(self.before.files_of(self.before.having("unrun")))
            if wanted := [file for file in files if file not in finished and file in self.trial.change.base.files]:
                self.before = _joined(self.before, self.run(self.trial.change.base, Orders(only_files=wanted)))


def run_sides(trial: Trial, suite: Suite) -> Sides | None:
    """None if the project has no tests on either side."""
    before, patched = suite.baseline(), trial.change.patched
    command = suite.workshop.project.test or _command_for_new_tests(suite, patched)
    if not command:
        return None
    related = [path for path in related_test_files(trial.change) if suite.workshop.project.holds(path)]
    patience = before.done.seconds * _SLOWDOWN_ALLOWED + _SLOWDOWN_GRACE_SECONDS if before and before.complete else None

    def run(orders: Orders) -> tuple[Observed, bool]:
        seconds = trial.seconds_left * _SHARE_OF_TIME
        observed = suite.run(command, patched, orders, min(seconds, patience or seconds))
        return observed, bool(patience and observed.done.killed and observed.done.seconds >= patience)

    slow = before and (not before.complete or before.done.seconds > _QUICK_SUITE_SECONDS)
    after, hung = run(Orders(only_files=related) if slow else Orders())
    sides = Sides(trial, suite, command, before, after, related, hung)
    if slow and related and after.tests is not None and after.complete:
        sides.complete_base(after.files_of(after.having("failed")))
        if all(sides.before and sides.before.outcome(test) == "failed" for test in after.having("failed")):
            rest, sides.hung = run(Orders(skip_files=related))
            sides.after = _joined(after, rest)
        else:
            # The patch will be held anyway, so the writer need not wait for the rest.
            stopped = replace(after.done, killed="the related tests already fail")
            sides.after = replace(after, done=stopped)
    return sides


def _joined(first: Observed, second: Observed) -> Observed:
    done = replace(
        second.done,
        output=first.done.output + second.done.output,
        seconds=first.done.seconds + second.done.seconds,
        killed=first.done.killed or second.done.killed,
    )
    reach = replace(first.reach, statements=first.reach.statements + second.reach.statements)
    return Observed(done, {**(first.tests or {}), **(second.tests or {})}, reach)


def _command_for_new_tests(suite: Suite, patched: Tree) -> str | None:
    with scratch_folder() as root:
        # Only the tests come from the patch. Configuration stays the base's.
        base = suite.workshop.checkout.base
        base.with_files_of(patched, [path for path in patched.files if holds_tests(path)]).write_to(root)
        projects = detect_projects(root, read_config(root))
    return next((project.test for project in projects if project.path == suite.workshop.project.path), None)
