"""Runs inside mini-swe-agent, and has its shell commands carried out on the benchmark's test environment."""

from multiprocessing.connection import Client
from typing import Any

from minisweagent.environments.local import LocalEnvironment


class SandboxEnvironment(LocalEnvironment):
    def __init__(self, *, socket: str, **options: Any) -> None:
        super().__init__(**options)
        self._test_env = Client(socket)

    def execute(self, action: dict[str, Any], cwd: str = "", *, timeout: int | None = None) -> dict[str, Any]:
        self._test_env.send((action.get("command", ""), self.config.env))
        output = self._test_env.recv()
        self._check_finished(output)
        return output
