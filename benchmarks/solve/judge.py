"""A task's repository with its environment and databases, and the verdict on a patch to it."""

import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.solve.catalogue import Answers, Task
from harness.checks.suite.observe import Observed, RunOptions, gather, start_observed
from harness.core.records import Record
from harness.core.settings import Settings
from harness.project import PreparedProject, SchemaError, TestEnvironment, detect_projects, prepare_project, read_config
from harness.workspace.checkout import open_checkout
from harness.workspace.git import GitError
from harness.workspace.sandbox import Sandbox
from harness.workspace.scratch import scratch_folder
from harness.workspace.tree import Tree, TreeEntry

_TEST_SECONDS = 600


class Verdict(Record):
    passed: bool
    log: str
    is_conclusive: bool = True
    """False if the tests or the checker could not run, which says nothing about the patch."""


@contextmanager
def open_task(task: Task) -> Iterator[PreparedProject]:
    """Builds and caches the environment and the schema, so that neither agent's clock includes them."""

    def tell(message: str) -> None:
        print(f"{task.name}: {message}", file=sys.stderr)

    settings = Settings.load()
    with scratch_folder() as root:
        task.export(root)
        config = read_config(root)
        projects, tests = detect_projects(root, config), task.answers().test_files
        project = next((each for each in projects if any(map(each.holds, tests))), projects[0])
        with (
            open_checkout(root) as checkout,
            prepare_project(project, checkout, config, settings, Sandbox.required(settings), tell) as prepared,
        ):
            for gap in prepared.gaps:
                tell(gap)
            yield prepared


@dataclass(frozen=True)
class Judge:
    prepared: PreparedProject
    answers: Answers

    def verdict(self, patch: bytes) -> Verdict:
        answers = self.answers
        try:
            by_tests = self._by_tests(patch, answers.test_files, answers.must_pass) if answers.test_files else None
            if by_tests and not (by_tests.passed and answers.checker):
                return by_tests
            assert answers.checker
            return self._by_checker(patch, answers.checker)
        except (GitError, SchemaError) as error:
            return Verdict(passed=False, log=str(error), is_conclusive=False)

    def passes_visible_tests(self, patch: bytes) -> bool:
        visible = self.answers.visible_tests
        return not visible or self._by_tests(patch, visible, visible).passed

    def _by_tests(self, patch: bytes, files: Sequence[str], must_pass: Sequence[str]) -> Verdict:
        run = self._run_tests(patch, files)
        named = {name: [test for test in run.tests or {} if _is_under(test, name)] for name in must_pass}
        missing = [name for name, tests in named.items() if not tests]
        failed = {test for tests in named.values() for test in tests if run.outcome(test) != "passed"}
        if not (missing or failed) and (others := run.having("failed", "unrun")):
            # A test that depends on timing must not decide, so another one counts only if it fails twice.
            again = self._run_tests(patch, files, others)
            if failed := {test for test in others if again.outcome(test) != "passed"}:
                failed &= set(self._run_tests(b"", files, sorted(failed)).having("passed"))
        lines = [*(f"Not run: {name}" for name in missing), *(f"Not passed: {test}" for test in sorted(failed))]
        return Verdict(
            passed=not lines,
            log="\n".join([run.done.output, run.done.ending, *lines]),
            is_conclusive=not lines or bool(run.having("failed")),
        )

    def _run_tests(self, patch: bytes, files: Sequence[str], tests: Sequence[str] = ()) -> Observed:
        options = RunOptions(only_files=files, only_tests=tests, alone=True)
        with self._patched(patch) as test_env:
            done = start_observed(test_env, test_env.project.test or "false", options).finish(_TEST_SECONDS)
            return gather(test_env, done, options)

    def _by_checker(self, patch: bytes, checker: Path) -> Verdict:
        with self._patched(patch) as test_env:
            runner, options = test_env.project.runner, RunOptions(report=False)
            (test_env.exchange.source / runner.script_file).write_bytes(checker.read_bytes())
            script = str(test_env.sandbox.inside(test_env.exchange) / runner.script_file)
            command = shlex.join([runner.interpreter, script])
            done = start_observed(test_env, command, options.but(script=script)).finish(_TEST_SECONDS)
        is_conclusive = done.ok or bool(runner.failed_assertion.search(done.output))
        return Verdict(passed=done.ok, log=f"{done.output}\n{done.ending}", is_conclusive=is_conclusive)

    @contextmanager
    def _patched(self, patch: bytes) -> Iterator[TestEnvironment]:
        patched = _apply(self.prepared.checkout.base, patch)
        hidden = {path: TreeEntry("100644", patched.store.add_blob(data)) for path, data in self.answers.files.items()}
        with scratch_folder() as root:
            patched.with_entries(hidden).write_to(root)
            with self.prepared.test_env(patched, root=root) as test_env:
                yield test_env


def _is_under(test: str, name: str) -> bool:
    """Whether the test has that name, or lies in what has it. Runners join the parts of a name in different ways."""
    test, name = (re.sub(r"\.py(?=::|$)", "", each).replace("::", ".").replace("/", ".") for each in (test, name))
    return test == name or test.startswith((f"{name}.", f"{name}["))


def _apply(base: Tree, patch: bytes) -> Tree:
    with base.store.index(base) as index:
        base.store.git("apply", "--cached", "--allow-empty", "--whitespace=nowarn", index=index, stdin=patch)
        return base.store.write_tree(index)
