"""One project's tests on the two sides of a patch, which several checks then read."""

import functools
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from harness.checks.suite.layout import (
    edited_tests,
    function_name,
    is_defined_as,
    related_test_files,
    written_functions,
)
from harness.checks.suite.observe import Observed, Orders
from harness.checks.suite.retries import Retried, retry
from harness.checks.suite.runner import Suite
from harness.checks.trial import Trial
from harness.project import detect_projects, read_config
from harness.project.testing import belongs_to_tests, holds_tests
from harness.sql.python_source import definitions, parse
from harness.workspace.copies import fresh_copy
from harness.workspace.tree import Tree

# No single run may use up the time that the runs after it need.
_SHARE_OF_TIME = 0.4
_SLOWDOWN_ALLOWED = 5
_SLOWDOWN_GRACE_SECONDS = 60
_NEAREST_SECONDS = 8.0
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
    retried: dict[tuple[str, str], Retried] = field(default_factory=dict)
    """By tree and test."""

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

    def run_unfixed(self, orders: Orders) -> Observed:
        return self.suite.run_once(self.command, self.unfixed, orders, self.trial.seconds_left * _SHARE_OF_TIME)

    def retry(self, tests: Sequence[str], tree: Tree, failed_in: Observed) -> list[Retried]:
        """What more runs say of tests that failed on that tree. None is retried a second time."""
        for test in tests:
            passed = bool(self.before and self.before.outcome(test) == "passed")
            self.retried.setdefault((tree.id, test), Retried(test, "".join(failed_in.files_of([test])), passed))
        retried = [self.retried[tree.id, test] for test in tests]
        retry(retried, functools.partial(self.run, tree), functools.partial(self.run, self.trial.change.base))
        return retried

    @functools.cached_property
    def unfixed(self) -> Tree:
        """The base with the patch's tests."""
        change = self.trial.change
        return change.base.with_files_of(change.patched, filter(belongs_to_tests, change.paths))

    @functools.cached_property
    def written(self) -> list[str]:
        """The passing tests that the patch adds or edits. If it changes more of a file than tests, all in that file."""
        change = self.trial.own_change
        names, results = edited_tests(change), self.after.tests or {}
        passing = [test for test in self.after.having("passed") if results[test].file in change.paths]
        return [test for test in passing if names is None or function_name(test) in names]

    @functools.cached_property
    def nearest(self) -> list[str]:
        """As many tests as run in a few seconds, the likeliest to reach the change first."""
        results = self.after.tests or {}
        new_lines = " ".join(line for file in self.trial.change.texts for line in file.added_lines.values())
        new_names = set(re.findall(r"\w+", new_lines))
        changed = {word for _, name in self.trial.changed_functions for word in _words(name)}

        def distance(test: str) -> tuple[bool, int, int]:
            file = results[test].file
            rank = self.related.index(file) if file in self.related else len(self.related)
            return function_name(test) not in new_names, -len(changed & _words(test)), rank

        ranked = sorted(self.after.having("passed", "failed"), key=distance)
        spent = itertools.accumulate((results[test].seconds for test in ranked), initial=0.0)
        return [test for test, before in zip(ranked, spent, strict=False) if before < _NEAREST_SECONDS]

    @functools.cached_property
    def on_unfixed(self) -> Observed | None:
        """One run tells both which of the patch's tests fail on the base's code, and what that code sends."""
        if self.unfixed.id == self.trial.change.base.id:
            return self.before
        captured = self.nearest if self.after.reach.statements and self.after.traffic else []
        if self.after.tests is not None and not (self.written or captured):
            return None
        return self.run_unfixed(Orders(only_tests=[*self.written, *captured], timeline=True))

    def place_of(self, test: str) -> tuple[str | None, int | None]:
        """Its file, and the line at which the patch has it."""
        runs = [run for run in (self.after, self.before) if run]
        path = next((file for run in runs for file in run.files_of([test])), None)
        found = definitions(parse(self.trial.change.patched.text(path or "")))
        return path, next((node.lineno for name, node in found if is_defined_as(test, name)), None)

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
                self.suite.completed_baseline = self.before


def run_sides(trial: Trial, suite: Suite) -> Sides | None:
    """Run the patched tests, or for a slow suite only the related ones. None if neither side has tests."""
    before, patched = suite.baseline(), trial.change.patched
    command = suite.workshop.project.test or _command_for_new_tests(suite, patched)
    if not command:
        return None
    related = [path for path in related_test_files(trial.change) if suite.workshop.project.holds(path)]
    first = related if suite.is_slow else []
    seconds = min(trial.seconds_left * _SHARE_OF_TIME, _patience(before))
    watch = {**trial.watching.watch, **{part.path: None for part in trial.named_target if part.is_python}}
    orders = trial.watching.but(only_files=first, watch=watch, timeline=True)
    after = suite.run(command, patched, orders, seconds, trial.sql)
    if first and after.tests is not None and after.complete:
        after = replace(after, done=replace(after.done, killed=_REST_NOT_RUN))
    return Sides(trial, suite, command, suite.completed_baseline or before, after, related)


def run_written(trial: Trial, suite: Suite) -> Sides | None:
    """Run only the tests that the patch adds or edits. None if there are none, or the runner cannot pick them out."""
    before, project = suite.baseline(), suite.workshop.project
    written = {path: names for path, names in written_functions(trial.change).items() if project.holds(path)}
    if not (written and project.test and before and before.tests is not None):
        return None
    orders = Orders(only_files=list(written), only_functions=sorted(set[str]().union(*written.values())))
    seconds = min(trial.seconds_left * _SHARE_OF_TIME, _patience(before))
    after = suite.run(project.test, trial.change.patched, orders, seconds)
    return Sides(trial, suite, project.test, suite.completed_baseline or before, after, list(written))


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]{3,}", re.sub(r"(?=[A-Z])", " ", name).lower()))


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
    # Only the tests come from the patch. Configuration stays the base's.
    base = suite.workshop.checkout.base
    with fresh_copy(base.with_files_of(patched, filter(holds_tests, patched.files))) as root:
        projects = detect_projects(root, read_config(root))
    return next((project.test for project in projects if project.path == suite.workshop.project.path), None)
