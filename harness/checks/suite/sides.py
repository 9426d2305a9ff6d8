"""One project's tests on the base and on the patch, which several checks then read."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from harness.checks.context import CheckContext
from harness.checks.suite.launcher import Timings
from harness.checks.suite.layout import (
    edited_tests,
    function_name,
    is_defined_as,
    is_file_of_tests,
    written_functions,
)
from harness.checks.suite.observe import Observed, RunOptions
from harness.checks.suite.retries import Retried, retry
from harness.checks.suite.runner import SMALL_SUITE, Suite, is_large, timings_of, with_time_of_carried
from harness.checks.suite.sample import FEW_TESTS
from harness.languages.registry import is_program, reader_of
from harness.project import detect_projects, read_config
from harness.project.testing import holds_tests
from harness.workspace.copies import fresh_copy
from harness.workspace.tree import Tree

# No single run may use up the time that the runs after it need.
_SHARE_OF_TIME = 0.4
_SHARE_FOR_THE_SUITE = 0.7
_SLOWDOWN_ALLOWED = 10
_SLOWDOWN_GRACE_SECONDS = 60


@dataclass
class SuiteRuns:
    """The runs of one suite before and after the patch. It starts further ones when a check needs them."""

    context: CheckContext
    suite: Suite
    command: str
    before: Observed | None
    """None if the base has no tests."""
    after: Observed
    sparing: RunOptions = field(default_factory=RunOptions)
    """Which tests were left out of the run on the patch."""
    ran_few_tests: bool = True
    """So few that all of them run on the base's code too."""
    retried: dict[tuple[str, str], Retried] = field(default_factory=dict)
    """By tree and test."""
    known_on_unfixed: Observed | None = None
    """A run on the base's code that holds the patch's own tests."""

    @property
    def hung(self) -> bool:
        """Whether the patched tests were stopped after far longer than the base's took."""
        return bool(self.after.done.killed) and self.after.done.seconds >= _patience(self.suite.baseline())

    def run(self, tree: Tree, options: RunOptions, split_by: Timings | None = None) -> Observed:
        seconds = self.context.seconds_left * _SHARE_OF_TIME
        return self.suite.run(self.command, tree, options, seconds, self.context.sql, split_by=split_by)

    def run_unfixed(self, options: RunOptions) -> Observed:
        return self.suite.start_once(
            self.command, self.context.unfixed, options, self.context.seconds_left * _SHARE_OF_TIME
        )()

    def retry(self, tests: Sequence[str], tree: Tree, failed_in: Observed) -> list[Retried]:
        """What more runs say of tests that failed on that tree. None is retried a second time."""
        for test in tests:
            passed = bool(self.before and self.before.outcome(test) == "passed")
            self.retried.setdefault((tree.id, test), Retried(test, "".join(failed_in.files_of([test])), passed))
        retried = [self.retried[tree.id, test] for test in tests]
        on_patch, on_base = (functools.partial(self.run, each) for each in (tree, self.context.change.base))
        retry(retried, on_patch, on_base, with_suite=not failed_in.carried)
        return retried

    @functools.cached_property
    def written(self) -> list[str]:
        """The passing tests that the patch adds or edits. If it changes more of a file than tests, all in that file."""
        change = self.context.own_change
        names, results = edited_tests(change), self.after.tests or {}
        passing = [test for test in self.after.having("passed") if results[test].file in change.paths]
        return [test for test in passing if names is None or function_name(test) in names]

    @property
    def on_unfixed(self) -> Observed | None:
        """Tells which of the patch's tests fail on the base's code."""
        if self.context.unfixed.id == self.context.change.base.id:
            return self.known_on_unfixed or self.before
        if not self.known_on_unfixed and (self.after.tests is None or self.written):
            self.known_on_unfixed = self.run_unfixed(RunOptions(only_tests=self.written))
        return self.known_on_unfixed

    def place_of(self, test: str) -> tuple[str | None, int | None]:
        """Its file, and the line at which the patch has it."""
        runs = [run for run in (self.after, self.before) if run]
        path = next((file for run in runs for file in run.files_of([test])), None)
        found = reader_of(path).definitions(self.context.change.patched.text(path)) if path else []
        return path, next((each.line for each in found if is_defined_as(test, each.name)), None)

    def confirm_on_base(self, tests: Sequence[str]) -> None:
        """A failure that an earlier review saw may have been chance, and must not excuse the patch's."""
        before = self.before
        if before and (
            stale := [test for test in tests if test in before.carried and before.outcome(test) == "failed"]
        ):
            again = self.run(self.context.change.base, RunOptions(only_files=before.files_of(stale), serial=True))
            self.before = self.suite.completed_baseline = _joined(before, again)

    def complete_base(self, files: Sequence[str] | None = None) -> None:
        """Run those of the files on the base that the baseline did not get to. Without `files`, all."""
        if files is None:
            base = self.context.change.base
            files = [path for path in base.files if is_file_of_tests(path, base)]
        if self.before and not self.before.complete and files:
            finished = set(self.before.files_of(self.before.having("passed", "failed", "skipped")))
            finished -= set(self.before.files_of(self.before.having("unrun")))
            if wanted := [file for file in files if file not in finished and file in self.context.change.base.files]:
                timings = {test: each for test, each in (self.after.tests or {}).items() if each.file in wanted}
                rest = self.run(self.context.change.base, RunOptions(only_files=wanted), timings or None)
                self.before = _joined(self.before, rest)
                self.suite.completed_baseline = self.before


def run_sides(context: CheckContext, suite: Suite) -> SuiteRuns | None:
    """Run the tests that the patch can affect, with the changed code watched. None if neither side has tests."""
    if not (command := suite.prepared.project.test or _command_for_new_tests(suite, context.change.patched)):
        return None
    watch = {**context.watching.watch, **{part.path: None for part in context.named_target if is_program(part.path)}}
    options = context.watching.but(watch=watch, timeline=True, map=True, serial=True, test_files=context.test_files)
    selection, spared = context.selection, set[str]()
    # New tests are measured against what all the others reach.
    if selection.is_possible and "test" not in context.ledger.kinds:
        known = suite.whole_baseline(context.seconds_left * _SHARE_OF_TIME)
        spared = selection.unaffected(known) - selection.lenders(known) if known and is_large(known) else set()
    run, before = functools.partial(_run, context, suite, command), suite.baseline()
    sparing = selection.sparing(before, spared)
    is_compared = before and before.reach.statements and suite.prepared.project.databases and context.code_of(suite)
    are_few = not before or not is_large(before) or len((before.tests or {}).keys() - spared) <= FEW_TESTS
    if before and is_compared and are_few and (spared or before.complete):
        start_on_base(context, suite, command, context.unfixed, sparing)  # It will be needed, and can run meanwhile.
    after = selection.run(before, spared, options, run) if before else run(options)
    if after.complete and not context.task:
        suite.remember(context.change.patched, with_time_of_carried(after))  # It may be the next review's base.
    return SuiteRuns(context, suite, command, suite.completed_baseline or before, after, sparing, are_few)


def start_on_base(
    context: CheckContext, suite: Suite, command: str, tree: Tree, tests: RunOptions
) -> Callable[[], Observed]:
    """Those tests on the base's code, with what the patch changes watched. Gives what waits for the run."""
    options, baseline = context.watching_base.with_tests_of(tests).but(timeline=True, serial=True), suite.baseline()
    is_same_run = not (options.watch or options.only_tests) and tree.id == context.change.base.id
    if (
        is_same_run
        and baseline
        and baseline.complete
        and baseline.traffic
        and not baseline.carried
        and not is_large(baseline)
    ):
        return lambda: baseline
    seconds = context.seconds_left * _SHARE_OF_TIME
    return suite.for_engines.start_once(command, tree, options, seconds, timings_of(baseline))


def run_first(context: CheckContext, suite: Suite) -> Iterator[SuiteRuns]:
    """Of a slow suite, the tests that are likeliest to fail: those that the patch writes, and those that reach it."""
    before, project = suite.baseline(), suite.prepared.project
    if not (project.test and before and before.tests is not None):
        return
    parts, selection = [], context.selection
    if is_large(before) and before.complete and 2 * len(selection.unaffected(before)) > len(before.tests):
        return  # The run that follows is hardly larger.
    if written := {path: names for path, names in written_functions(context.change).items() if project.holds(path)}:
        parts.append(RunOptions(only_files=list(written), only_functions=sorted(set[str]().union(*written.values()))))
    if reaching := sorted(selection.reaching(before))[:SMALL_SUITE]:
        parts.append(RunOptions(only_tests=reaching))
    for options in parts:
        after = _run(context, suite, project.test, options)
        yield SuiteRuns(context, suite, project.test, suite.completed_baseline or before, after)


def _run(context: CheckContext, suite: Suite, command: str, options: RunOptions) -> Observed:
    seconds = min(context.seconds_left * _SHARE_FOR_THE_SUITE, _patience(suite.baseline()))
    return suite.run(
        command, context.change.patched, options, seconds, context.sql, split_by=timings_of(suite.baseline())
    )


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
    tests = {**(first.tests or {}), **(second.tests or {})}
    return Observed(done, tests, reach, map=first.map, carried=first.carried.difference(second.tests or ()))


def _command_for_new_tests(suite: Suite, patched: Tree) -> str | None:
    # Only the tests come from the patch. Configuration stays the base's.
    base = suite.prepared.checkout.base
    with fresh_copy(base.with_files_of(patched, filter(holds_tests, patched.files))) as root:
        projects = detect_projects(root, read_config(root))
    return next((project.test for project in projects if project.path == suite.prepared.project.path), None)
