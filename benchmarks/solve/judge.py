"""A task's repository with its environment and databases, and the verdict on a patch to it."""

import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from benchmarks.solve.catalogue import Answers, Task
from harness.core.records import Record
from harness.core.settings import Settings
from harness.project import PreparedProject, SchemaError, detect_projects, prepare_project, read_config
from harness.workspace.checkout import open_checkout
from harness.workspace.git import GitError
from harness.workspace.sandbox import Sandbox
from harness.workspace.scratch import scratch_folder
from harness.workspace.tree import Tree, TreeEntry

_TEST_SECONDS = 600


class Verdict(Record):
    passed: bool
    log: str


@contextmanager
def open_task(task: Task) -> Iterator[PreparedProject]:
    """Builds and caches the environment and the schema, so that neither agent's clock includes them."""

    def tell(message: str) -> None:
        print(f"{task.name}: {message}", file=sys.stderr)

    settings = Settings.load()
    with scratch_folder() as root:
        task.export(root)
        config = read_config(root)
        project, *_ = detect_projects(root, config)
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
        return self._run(patch, self.answers.tests)

    def passes_visible_tests(self, patch: bytes) -> bool:
        return not self.answers.visible_tests or self._run(patch, self.answers.visible_tests).passed

    def _run(self, patch: bytes, tests: list[str]) -> Verdict:
        try:
            patched = _apply(self.prepared.checkout.base, patch)
            hidden = {
                path: TreeEntry("100644", patched.store.add_blob(data)) for path, data in self.answers.files.items()
            }
            with scratch_folder() as root:
                patched.with_entries(hidden).write_to(root)
                with self.prepared.test_env(patched, root=root) as test_env:
                    done = test_env.run(f"{test_env.project.test} {shlex.join(tests)}", _TEST_SECONDS)
        except (GitError, SchemaError) as error:
            return Verdict(passed=False, log=str(error))
        skipped = re.search(r"(?m)^=.* \d+ skipped", done.output)
        return Verdict(passed=done.ok and not skipped, log=f"{done.output}\n{done.ending}")


def _apply(base: Tree, patch: bytes) -> Tree:
    with base.store.index(base) as index:
        base.store.git("apply", "--cached", "--allow-empty", "--whitespace=nowarn", index=index, stdin=patch)
        return base.store.write_tree(index)
