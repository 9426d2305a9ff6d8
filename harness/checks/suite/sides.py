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

# No single run may use up the time that the runs after it need.
_SHARE_OF_TIME = 0.4
_SLOWDOWN_ALLOWED = 5
_SLOWDOWN_GRACE_SECONDS = 60
_REST_NOT_RUN = "the related tests and the other checks come first, and they already hold the patch"


@dataclass
class Sides:
    trial: Trial
    suite: Suite
    command: str
    before: Observed | None
    """None if the base has no tests."""
    after: Observed
    related: list[str]

    @property
    def hung(self) -> bool:
        """Whether the patched tests were stopped after far longer than the base's took."""
        return bool(self.after.done.killed) and self.after.done.seconds >= _patience(self.suite.baseline())

    @property
    def has_rest(self) -> bool:
        """Whether only the related tests have run so far."""
        return self.after.done.killed == _REST_NOT_RUN

    def run(self, tree: Tree, orders: Orders) -> Observed:
        return self.suite.run(self.command, tree, orders, self.trial.seconds_left * _SHARE_OF_TIME, self.trial.sql)

    def run_rest(self) -> None:
        related = replace(self.after, done=replace(self.after.done, killed=None))
        self.after = _joined(related, self.run(self.trial.change.patched, Orders(skip_files=self.related)))

    def complete_base(self, files: Sequence[str]) -> None:
        """Run those of the files on the base that the baseline did not get to."""
        if self.before and not self.before.complete and files:
            finished = set(self.before.files_of(self.before.having("passed", "failed", "skipped")))
            finished -= set(self.before.files_of(self.before.having("unrun")))
            if wanted := [file for file in files if file not in finished and file in self.trial.change.base.files]:
                self.before = _joined(self.before, self.run(self.trial.change.base, Orders(only_files=wanted)))


def run_sides(trial: Trial, suite: Suite) -> Sides | None:
    """Run the patched tests, or for a slow suite only the related ones. None if neither side has tests."""
    before, patched = suite.baseline(), trial.change.patched
    command = suite.workshop.project.test or _command_for_new_tests(suite, patched)
    if not command:
        return None
    related = [path for path in related_test_files(trial.change) if suite.workshop.project.holds(path)]
    first = related if suite.is_slow else []
    seconds = min(trial.seconds_left * _SHARE_OF_TIME, _patience(before))
    after = suite.run(command, patched, Orders(only_files=first), seconds)
    if first and after.tests is not None and after.complete:
        after = replace(after, done=replace(after.done, killed=_REST_NOT_RUN))
    return Sides(trial, suite, command, before, after, related)


def _patience(before: Observed | None) -> float:
    if before and before.complete:
        return before.done.seconds * _SLOWDOWN_ALLOWED + _SLOWDOWN_GRACE_SECONDS
    return float("inf")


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
        base.with_files_of(patched, filter(holds_tests, patched.files)).write_to(root)
        projects = detect_projects(root, read_config(root))
    return next((project.test for project in projects if project.path == suite.workshop.project.path), None)
