"""One copy of the code with databases of its own, on which commands run."""

import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from harness.core.engines import Engine
from harness.dialects.database import Database, ServedDatabase
from harness.dialects.probe import ProbeResult
from harness.dialects.statements import Received
from harness.project.plan import Project
from harness.workspace.process import OUTPUT_BYTES, Completed, Process
from harness.workspace.sandbox import Mount, Sandbox, SandboxSpec


@dataclass
class TestEnvironment:
    project: Project
    code: Mount
    """The repository's root, outside and inside the sandbox."""
    exchange: Mount
    """A folder for files that are no part of the code, such as a case's script and test reports."""
    sandbox: Sandbox
    spec: SandboxSpec
    servers: Sequence[ServedDatabase]
    """The main database's comes first."""
    test_turn: "threading.Lock | None" = None
    """Held while the tests run on a server that several runs share, where their fixed database names would collide."""
    _log_positions: dict[ServedDatabase, int] = field(default_factory=dict)

    def database(self, engine: Engine | None = None) -> Database:
        """That engine's main database, or else the project's."""
        return next(each.database for each in self.servers if engine in (None, each.engine))

    def start(
        self,
        command: str,
        *,
        env: Mapping[str, str] | None = None,
        split_errors: bool = False,
        output_bytes: int = OUTPUT_BYTES,
    ) -> Process:
        """Start a shell command in the project's folder."""
        spec = replace(self.spec, env={**self.spec.env, **(env or {})})
        turn = self.test_turn if command == self.project.test else None
        if turn:
            turn.acquire()
        process = None
        try:
            # A worker started in the background ignores SIGINT, and tests that send signals would inherit that.
            argv = ["env", "--default-signal", "bash", "-c", command]
            process = self.sandbox.start(argv, spec, split_errors=split_errors, output_bytes=output_bytes)
            return process
        finally:
            if turn:
                threading.Thread(target=_release_after, args=(process, turn), daemon=True).start()

    def run(self, command: str, seconds: float, *, output_bytes: int = OUTPUT_BYTES) -> Completed:
        """Run a command to its end. `exchange` is not mounted, so it cannot leave a link there for us to follow."""
        mounts = [mount for mount in self.spec.mounts if mount != self.exchange]
        return (
            replace(self, spec=replace(self.spec, mounts=mounts))
            .start(command, output_bytes=output_bytes)
            .finish(seconds)
        )

    def run_sql(self, text: str, seconds: float, database: str | None = None) -> list[ProbeResult]:
        """Run statements up to the first error. Their effects stay until the test environment closes.

        `database` is an engine or the name of one of the project's databases. Without it, the engine that has
        the tables named in the text is used.
        """
        return run_sql(self.project, self.servers, text, seconds, database)

    def forget_statements(self) -> None:
        self._log_positions = {each: each.log_position() for each in self.servers}

    def received(self) -> Iterator[Received]:
        """What the test environment's database servers received since it opened, or since `forget_statements`."""
        for each in self.servers:
            yield from each.received(self._log_positions.get(each, 0))


def run_sql(
    project: Project, servers: Sequence[ServedDatabase], text: str, seconds: float, database: str | None
) -> list[ProbeResult]:
    if not servers:
        return [ProbeResult(text, error="This project has no database server.")]
    if database is None and len(servers) > 1:
        words = set(re.findall(r"\w+", text))
        database = max(servers, key=lambda each: len(words & each.database.catalog().table_names)).engine
    served = [each for each in project.databases if each.is_provided]
    wanted = next((each for each in served if database in (None, each.engine, each.name)), None)
    if not wanted:
        names = ", ".join(f"{each.name} ({each.engine})" for each in served)
        return [ProbeResult(text, error=f"There is no database {database}. There are: {names}.")]
    main = next(each.database for each in servers if each.engine == wanted.engine)
    is_main = wanted.name == project.main_database(wanted.engine).name
    return (main if is_main else main.server.database(wanted.name)).probe(text, seconds)


def _release_after(process: Process | None, turn: threading.Lock) -> None:
    while process and not process.wait(60):
        pass
    turn.release()
