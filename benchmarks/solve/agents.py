"""What an agent is given and hands back, and how Querywright is run."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, Protocol

from benchmarks.solve.catalogue import Task
from benchmarks.solve.meter import metered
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
    endpoint: str | None = None
    """In place of the caller's."""

    def attempt(self, task: Task, prepared: PreparedProject, folder: Path) -> Attempt:
        command = [
            Path(sys.executable).with_name("querywright"), "fix", "--json", f"--repo={prepared.checkout.source}",
            f"--max-cost={self.allowance.cost}", f"--max-seconds={self.allowance.seconds}",
            f"--max-steps={self.allowance.steps}", "--", task.issue,
        ]  # fmt: skip
        settings, started = Settings.load(), time.monotonic()
        endpoint = self.endpoint or settings.base_url
        with metered(endpoint, folder) as meter, (folder / LOG_FILE).open("w") as log:
            env = os.environ | {
                "QUERYWRIGHT_STATE_DIR": str(folder),
                "QUERYWRIGHT_CACHE_DIR": str(settings.cache_folder),
                "QUERYWRIGHT_PRICE": ",".join(map(str, meter.rates)),
                # The meter's address hides that of OpenAI, by which the API would be chosen.
                "QUERYWRIGHT_API": settings.api or ("chat" if settings.base_url else "responses"),
                "OPENAI_BASE_URL": meter.url,
            }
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
            usage=meter.usage(time.monotonic() - started),
            cost_usd=meter.cost,
        )
