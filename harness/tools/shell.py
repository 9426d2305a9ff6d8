"""The writer's commands, which run in the sandbox on its own copy and its own databases."""

import os
import shlex
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from harness.core.budget import Budget
from harness.core.errors import ToolError
from harness.core.text import clip
from harness.project import PreparedProject, SchemaError, TestEnvironment
from harness.workspace.process import Process
from harness.workspace.tree import Tree
from harness.workspace.working_copy import WorkingCopy

_MOST_IN_BACKGROUND = 4
_POLL_SECONDS = 15
_SHOWN_CHARACTERS = 8000
# The kernel's limit on one argument is 128 KiB.
_COMMAND_BYTES = 100_000


@dataclass(frozen=True)
class _OpenTestEnvironment:
    test_env: TestEnvironment
    schema_key: str
    resources: ExitStack


class Shell:
    def __init__(
        self,
        projects: Sequence[PreparedProject],
        copy: WorkingCopy,
        current_tree: Callable[[], Tree],
        budget: Budget,
        command_seconds: float,
    ) -> None:
        self._projects = projects
        self._copy = copy
        self._current_tree = current_tree
        self._budget = budget
        self._command_seconds = command_seconds
        self._test_envs: dict[str, _OpenTestEnvironment] = {}
        self._background: dict[str, Process] = {}

    def run_command(self, command: str, background: bool | None = None) -> str:
        """Run bash in the repository's root, with the project's environment and databases. Each command has its own
        processes and ports."""
        if not command.strip() or "\0" in command or len(command.encode()) > _COMMAND_BYTES:
            raise ToolError(f"`command` must be text of 1 to {_COMMAND_BYTES:,} bytes, without NUL.")
        if background and self.running >= _MOST_IN_BACKGROUND:
            raise ToolError(f"{self.running} commands are running already. Stop one with poll_command.")
        prepared = next((each for each in self._projects if each.project.path in command), self._projects[0])
        test_env, notice = self._test_env(prepared)
        if prepared.project.path != ".":
            command = f"cd {shlex.quote(os.path.relpath('.', prepared.project.path))}\n{command}"
        process = test_env.start(command)
        if background:
            self._background[name := str(len(self._background) + 1)] = process
            return f"{notice}Started in the background with id {name}."
        return notice + _ended(process, min(self._command_seconds, self._budget.seconds_left))

    def poll_command(self, id: str | int, stop: bool | None = None) -> str:
        """Wait a little for a background command and give its new output. `stop` ends it."""
        if not (process := self._background.get(str(id))):
            raise ToolError(f"No background command has the id {id!r}.")
        if stop:
            process.kill("you stopped it")
        if process.wait(min(_POLL_SECONDS, self._budget.seconds_left)):
            return _ended(process, 0)
        return f"{clip(process.output.take(), _SHOWN_CHARACTERS)}\n[still running]".lstrip("\n")

    @property
    def running(self) -> int:
        return sum(process.running for process in self._background.values())

    def stop_background(self, reason: str) -> None:
        for process in self._background.values():
            process.kill(reason)

    def close(self) -> None:
        self.stop_background("the run ended")
        while self._test_envs:
            self._test_envs.popitem()[1].resources.close()

    def _test_env(self, prepared: PreparedProject) -> tuple[TestEnvironment, str]:
        """The project's test environment, and a notice if it was opened anew because the schema changed."""
        tree = self._current_tree() if prepared.project.databases else self._copy.base
        key, known = prepared.schema_key(tree), self._test_envs.get(prepared.project.path)
        if known and (known.schema_key == key or self.running):
            return known.test_env, ""
        notice = "[The database was rebuilt from the changed schema.]\n" if known else ""
        if known:
            self._test_envs.pop(prepared.project.path).resources.close()
        resources = ExitStack()
        try:
            test_env = resources.enter_context(prepared.test_env(tree, root=self._copy.root))
        except SchemaError as error:
            notice = f"[Your schema does not load, so the database has the original one. {error}]\n"
            test_env = resources.enter_context(prepared.test_env(self._copy.base, root=self._copy.root))
        self._test_envs[prepared.project.path] = _OpenTestEnvironment(test_env, key, resources)
        return test_env, notice


def _ended(process: Process, seconds: float) -> str:
    done = process.finish(seconds)
    return f"{clip(done.output.rstrip(), _SHOWN_CHARACTERS)}\n[{done.ending}]".lstrip("\n")
