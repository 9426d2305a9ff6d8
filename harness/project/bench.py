"""One copy of the code with databases of its own, on which commands run."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from harness.databases.postgres import PrivatePostgres
from harness.databases.probe import ProbeResult, probe_postgres
from harness.databases.statements import log_position, logged_statements
from harness.project.plan import Project
from harness.workspace.process import OUTPUT_BYTES, Completed, Process
from harness.workspace.sandbox import Cell, Mount, Sandbox


@dataclass
class Bench:
    project: Project
    code: Mount
    """The repository's root, outside and inside the sandbox."""
    exchange: Mount
    """A folder for files that are no part of the code, such as a case's script and test reports."""
    sandbox: Sandbox
    cell: Cell
    postgres: PrivatePostgres | None
    _log_position: int = 0

    def start(
        self,
        command: str,
        *,
        env: Mapping[str, str] | None = None,
        python_path: Path | None = None,
        split_errors: bool = False,
        output_bytes: int = OUTPUT_BYTES,
    ) -> Process:
        """Start a shell command in the project's folder. `python_path` goes before the project's own."""
        variables = {**self.cell.env, **(env or {})}
        if python_path:
            variables["PYTHONPATH"] = f"{python_path}:{variables['PYTHONPATH']}"
        cell = replace(self.cell, env=variables)
        return self.sandbox.start(["bash", "-c", command], cell, split_errors=split_errors, output_bytes=output_bytes)

    def run(self, command: str, seconds: float) -> Completed:
        return self.start(command).finish(seconds)

    def run_sql(self, text: str, seconds: float, database: str | None = None) -> list[ProbeResult]:
        """Run statements on this bench's database, up to the first error. Their effects stay until it closes."""
        if not self.postgres:
            return [ProbeResult(text, error="This project has no database.")]
        with self.postgres.connect(self.project.databases[0].name) as connection:
            return probe_postgres(connection, text, seconds)

    def forget_statements(self) -> None:
        if self.postgres:
            self._log_position = log_position(self.postgres.statement_log)

    def statements(self) -> Iterator[str]:
        """What the bench's database servers received since it opened, or since `forget_statements`."""
        if self.postgres:
            yield from logged_statements(self.postgres.statement_log, self._log_position)
