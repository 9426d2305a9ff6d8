"""ClickHouse in a test environment."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from clickhouse_connect.driver.exceptions import Error as ClickHouseError

from harness.core.errors import QuerywrightError
from harness.dialects.clickhouse.probe import probe_clickhouse
from harness.dialects.clickhouse.relay import clickhouse_relay
from harness.dialects.clickhouse.schema import load_clickhouse_databases, load_clickhouse_schema
from harness.dialects.clickhouse.server import ClickHouse, PrivateClickHouse, private_clickhouse
from harness.dialects.postgresql.psql import SqlError
from harness.dialects.probe import ProbeResult
from harness.project.engines import Attached, NotConfinedError, Start, Supplied
from harness.project.plan import Database, Project
from harness.sql.files import SqlFile

# No reply at all, TIMEOUT_EXCEEDED and QUERY_WAS_CANCELLED.
_NO_ANSWER = (None, 159, 394)
_TABLES = "SELECT name FROM system.tables WHERE lower(database) NOT IN ('system', 'information_schema')"


@contextmanager
def private(start: Start, database: str) -> Iterator[Attached]:
    with private_clickhouse(start.sandbox, image=start.image, log_statements=True) as server:
        yield _Attached(server, database, server.socket, server.statement_log)


def supplied(url: str, source: str, *, disposable: bool) -> Supplied:
    server = ClickHouse(url)
    with closing(server.client(seconds=10)) as client:
        name, version = str(client.command("SELECT currentDatabase()")), str(client.server_version)
    may_create = disposable and server.may_create_databases()
    return _Supplied(name, version, "database" if may_create else "nothing", disposable, source, server)


@dataclass(frozen=True)
class _Attached(Attached):
    engine = "clickhouse"
    server: ClickHouse

    def create(self, database: Database) -> list[str]:
        self.server.create_database(database.name)
        return []

    def load(self, schema: Sequence[SqlFile]) -> None:
        if isinstance(self.server, PrivateClickHouse):
            load_clickhouse_databases(self.server, self.database, schema)
        else:
            load_clickhouse_schema(self.server, self.database, schema)

    def was_refused(self, error: QuerywrightError) -> bool:
        is_unanswered = isinstance(error.__cause__, ClickHouseError) and error.__cause__.code in _NO_ANSWER
        return isinstance(error, SqlError) and not is_unanswered

    def tables(self) -> set[str]:
        with closing(self.server.client()) as client:
            return {row[0] for row in client.query(_TABLES).result_rows}

    def run_sql(self, text: str, seconds: float, database: str | None = None) -> list[ProbeResult]:
        return probe_clickhouse(self.server, database or self.database, text, seconds, read_only=False)

    def save(self, image: Path) -> None:
        assert isinstance(self.server, PrivateClickHouse)
        self.server.save(image)


@dataclass(frozen=True)
class _Supplied(Supplied):
    engine = "clickhouse"
    server: ClickHouse

    def probe(self, text: str, seconds: float) -> list[ProbeResult]:
        return probe_clickhouse(self.server, None, text, seconds, read_only=True)

    def confined(self, project: Project) -> AbstractContextManager[Supplied]:
        # Grants do not hold a dictionary's source, nor by default a table's engine, and the server's configuration,
        # which could, cannot be read by a client.
        raise NotConfinedError("whoever may create tables or dictionaries on it can make it call other hosts")

    @contextmanager
    def lease(self, project: Project, template: str | None = None) -> Iterator[Attached]:
        with ExitStack() as stack:
            name = self.database
            if self.room == "database" and project.has_schema:
                name = stack.enter_context(self.server.scratch_database())
            relay = stack.enter_context(clickhouse_relay(self.server, self._aliases(project, name)))
            yield _Attached(self.server, name, relay.socket, relay.statement_log)
