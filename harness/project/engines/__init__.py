"""What test environments need of a database server, with one module for each engine.

The engines' clients are slow to import, so the rest of the package reaches them only through `driver_of`.
"""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, Protocol

from harness.core.errors import QuerywrightError
from harness.core.records import Engine
from harness.dialects.probe import ProbeResult
from harness.project.plan import Database, Project
from harness.sql.files import SqlFile
from harness.workspace.cache import Cache
from harness.workspace.sandbox import Sandbox

if TYPE_CHECKING:
    from harness.dialects.clickhouse.server import ClickHouse
    from harness.dialects.postgresql.server import Postgres

Room = Literal["database", "schema", "nothing"]


class NotConfinedError(QuerywrightError):
    """Code that ran on a supplied server could reach that server's network, files or programs."""


@dataclass(frozen=True)
class Attached(ABC):
    """One engine's server, as a test environment has it."""

    engine: ClassVar[Engine]
    server: "Postgres | ClickHouse"
    database: str
    """The name, on that server, of the database that holds the schema."""
    socket: Path
    statement_log: Path

    @abstractmethod
    def create(self, database: Database) -> list[str]:
        """Provide the database, with the role and the extensions that it expects. Returns the gaps."""

    @abstractmethod
    def load(self, schema: Sequence[SqlFile]) -> None: ...

    @abstractmethod
    def was_refused(self, error: QuerywrightError) -> bool:
        """Whether an error of `load` is the server's answer to a statement, and not a lack of time or of a server."""

    @abstractmethod
    def tables(self) -> set[str]: ...

    @abstractmethod
    def run_sql(self, text: str, seconds: float, database: str | None = None) -> list[ProbeResult]: ...

    @abstractmethod
    def save(self, image: Path) -> None:
        """Stop a private server, and keep its data to start others from."""

    def omissions(self) -> Sequence[str]:
        """What the schema was loaded without."""
        return []

    def flushed_log(self) -> Path:
        """The statement log, once it holds all that was sent so far."""
        return self.statement_log


@dataclass(frozen=True)
class Supplied(ABC):
    """A server that the user supplies, or that a CI run names."""

    engine: ClassVar[Engine]
    database: str
    version: str
    room: Room
    """The most that its role may create for one test environment."""
    disposable: bool
    """If so, tests and cases run on it. Otherwise it only answers guarded probes."""
    source: str

    @abstractmethod
    def probe(self, text: str, seconds: float) -> list[ProbeResult]: ...

    @abstractmethod
    def confined(self, project: Project) -> AbstractContextManager["Supplied"]:
        """The same server, with a login that has no way out of it. Raises `NotConfinedError` if there is none."""

    @abstractmethod
    def lease(self, project: Project, template: str | None = None) -> AbstractContextManager[Attached]:
        """A place of one test environment's own, as far as the role allows, and a socket that leads there."""

    def _aliases(self, project: Project, leased: str) -> dict[str, str]:
        """The names under which the project's code finds the leased database."""
        return dict.fromkeys(["", project.main_database(self.engine).name], leased)


@dataclass(frozen=True)
class Start:
    """What a private server starts from."""

    sandbox: Sandbox
    cache: Cache
    image: Path | None
    shelf: Path | None


class Driver(Protocol):
    def private(self, start: Start, database: str) -> AbstractContextManager[Attached]: ...

    def supplied(self, url: str, source: str, *, disposable: bool) -> Supplied: ...


def driver_of(engine: Engine) -> Driver:
    return importlib.import_module(f"harness.dialects.{engine}.attached")
