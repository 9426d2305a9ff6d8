"""Runs mini-swe-agent with its stock prompts. It talks to the model itself, and its commands run in the sandbox."""

import json
import os
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Listener
from pathlib import Path
from typing import ClassVar

from benchmarks.solve.agents import LOG_FILE, Allowance, Attempt
from benchmarks.solve.catalogue import Task
from benchmarks.solve.meter import metered
from harness.core.errors import QuerywrightError
from harness.core.settings import Settings
from harness.project import Config, PreparedProject, TestEnvironment
from harness.workspace.change import Change
from harness.workspace.scratch import SOCKET_PARENT, scratch_folder
from harness.workspace.working_copy import open_working_copy

_TRAJECTORY_FILE = "trajectory.json"
# Querywright tells its model as much by itself.
_SURROUNDINGS = (
    "The repository is in the current directory, and its dependencies are installed. A database server is running, "
    "with {variables} set. `{test}` runs the tests."
)
_QUIET_AND_OFFLINE = {
    "MSWEA_CONFIGURED": "true",
    "MSWEA_SILENT_STARTUP": "1",
    "MSWEA_COST_TRACKING": "ignore_errors",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "DO_NOT_TRACK": "1",
}


@dataclass(frozen=True)
class MiniSweAgent:
    name: ClassVar[str] = "mini-swe-agent"
    allowance: Allowance
    venv: Path

    def attempt(self, task: Task, prepared: PreparedProject, folder: Path) -> Attempt:
        base, settings = prepared.checkout.base, Settings.load()
        project = prepared.project
        variables = ", ".join(name for engine in project.engines for name in project.variables_for(engine))
        brief = f"{task.issue}\n\n{_SURROUNDINGS.format(variables=variables, test=project.test)}"
        started = time.monotonic()
        with open_working_copy(base) as copy, metered(settings.base_url, folder) as meter:
            with prepared.test_env(base, root=copy.root) as test_env, _serving_commands(test_env) as socket:
                self._run(brief, settings, meter.url, socket, folder)
            patch = Change(base, copy.snapshot().tree).patch
        if not (folder / _TRAJECTORY_FILE).exists():
            raise QuerywrightError(f"mini-swe-agent gave no result. See {folder / LOG_FILE}.")
        ending = json.loads((folder / _TRAJECTORY_FILE).read_text())["info"]["exit_status"]
        return Attempt(
            model=settings.model or "",
            ending=ending,
            claimed=ending == "Submitted",
            patch=patch,
            usage=meter.usage(time.monotonic() - started),
            cost_usd=meter.cost,
        )

    def _run(self, task: str, settings: Settings, url: str, socket: Path, folder: Path) -> None:
        mini = self.venv / "bin" / "mini"
        if not mini.exists():
            raise QuerywrightError(f"{mini} is missing. Install mini-swe-agent in {self.venv}.")
        options = [
            "mini.yaml",
            f"agent.step_limit={self.allowance.steps}",
            f"agent.wall_time_limit_seconds={self.allowance.seconds:.0f}",
            f"model.model_kwargs.timeout={self.allowance.seconds}",
            f"model.model_kwargs.api_base={url}",
            f"environment.socket={socket}",
        ]
        command = [
            mini, f"--task={task}", f"--model=openai/{settings.model}", f"--cost-limit={self.allowance.cost}",
            f"--output={folder / _TRAJECTORY_FILE}", "--agent-class=default",
            "--environment-class=benchmarks.solve.mini_environment.SandboxEnvironment",
            *(f"--config={option}" for option in options),
        ]  # fmt: skip
        own = {"MSWEA_GLOBAL_CONFIG_DIR": str(socket.parent), "PYTHONPATH": str(Path(__file__).parents[2])}
        with (folder / LOG_FILE).open("w") as log:
            env = os.environ | _QUIET_AND_OFFLINE | own
            subprocess.run(command, env=env, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=False)


@contextmanager
def _serving_commands(test_env: TestEnvironment) -> Iterator[Path]:
    """A socket for `SandboxEnvironment`, in a folder that the sandbox cannot see."""

    def serve(listener: Listener) -> None:
        with suppress(EOFError), listener.accept() as connection:
            while True:
                command, env = connection.recv()
                done = test_env.start(command, env=env).finish(Config().limits.command_seconds)
                problem = done.ending if done.killed else ""
                connection.send({"output": done.output, "returncode": done.exit_code, "exception_info": problem})

    with scratch_folder(SOCKET_PARENT) as folder, Listener(str(folder / "commands")) as listener:
        threading.Thread(target=serve, args=(listener,), daemon=True).start()
        yield Path(listener.address)
