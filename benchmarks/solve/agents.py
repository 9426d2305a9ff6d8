"""What an agent is given and hands back, and how Querywright is run."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, Protocol

from benchmarks.solve.catalogue import Task
from harness.core.errors import QuerywrightError
from harness.core.records import AgentResult, Record, Usage
from harness.core.settings import Settings
from harness.project import PreparedProject

LOG_FILE = "log.txt"


@dataclass(frozen=True)
class Allowance:
    cost: float
    seconds: float
    steps: int


class Attempt(Record):
    version: Literal[1] = 1
    model: str
    ending: str
    """In the agent's own words."""
    claimed: bool
    """Whether the agent vouched for its patch."""
    patch: str
    usage: Usage
    cost_usd: float


class Solver(Protocol):
    @property
    def name(self) -> str: ...

    def attempt(self, task: Task, prepared: PreparedProject, folder: Path) -> Attempt:
        """Work on the issue, and leave a transcript in the folder."""


@dataclass(frozen=True)
class Querywright:
    name: ClassVar[str] = "querywright"
    allowance: Allowance
    settings: Mapping[str, str] = field(default_factory=dict)
    """In place of the caller's."""

    def attempt(self, task: Task, prepared: PreparedProject, folder: Path) -> Attempt:
        command = [
            Path(sys.executable).with_name("querywright"), "fix", "--json", f"--repo={prepared.checkout.source}",
            f"--max-cost={self.allowance.cost}", f"--max-seconds={self.allowance.seconds}",
            f"--max-steps={self.allowance.steps}", "--", task.issue,
        ]  # fmt: skip
        folders = {"QUERYWRIGHT_STATE_DIR": str(folder), "QUERYWRIGHT_CACHE_DIR": str(Settings.load().cache_folder)}
        env = {**os.environ, **folders, **self.settings}
        started = time.monotonic()
        with (folder / LOG_FILE).open("w") as log:
            done = subprocess.run(
                command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log, check=False
            )
        if not done.stdout:
            raise QuerywrightError(f"Querywright gave no result. See {folder / LOG_FILE}.")
        (folder / "result.json").write_bytes(done.stdout)
        result = AgentResult.model_validate_json(done.stdout)
        return Attempt(
            model=result.model,
            ending=result.status if result.stopped == "submitted" else f"{result.status} ({result.stopped})",
            claimed=result.status == "verified",
            patch=result.patch,
            usage=result.usage.model_copy(update={"seconds": time.monotonic() - started}),
            cost_usd=result.cost_usd,
        )
