"""PostgreSQL in a test environment."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo

from harness.core.errors import QuerywrightError
from harness.core.text import one_line
from harness.dialects.postgresql.confinement import is_superuser, ordinary_role, way_out
from harness.dialects.postgresql.copies import copy_of
from harness.dialects.postgresql.guarded_probe import probe_supplied_postgres
from harness.dialects.postgresql.omissions import noted
from harness.dialects.postgresql.probe import probe_postgres
from harness.dialects.postgresql.psql import TimeLimitError
from harness.dialects.postgresql.relay import postgres_relay
from harness.dialects.postgresql.schema import SqlError, load_postgres_schema
from harness.dialects.postgresql.server import Postgres, PrivatePostgres, private_postgres
from harness.dialects.probe import ProbeResult
from harness.project.engines import Attached, NotConfinedError, Start, Supplied
from harness.project.plan import Database, Project
from harness.sql.files import SqlFile

_FACTS = """
SELECT current_database(), split_part(current_setting('server_version'), ' ', 1),
       CASE WHEN rolcreatedb OR rolsuper THEN 'database'
            WHEN has_database_privilege(current_database(), 'CREATE') THEN 'schema' ELSE 'nothing' END
FROM pg_roles WHERE rolname = current_user
"""


@contextmanager
def private(start: Start, database: str) -> Iterator[Attached]:
    starting = private_postgres(start.sandbox, start.cache, image=start.image, log_statements=True, shelf=start.shelf)
    with starting as server:
        yield _Attached(server, database, server.socket, server.statement_log)


def supplied(url: str, source: str, *, disposable: bool) -> Supplied:
    server = Postgres(url)
    with server.connect() as connection:
        name, version, room = next(connection.execute(_FACTS))
    return _Supplied(name, version, room, disposable, source, server)


@dataclass(frozen=True)
class _Attached(Attached):
    engine = "postgresql"
    server: Postgres

    def create(self, database: Database) -> list[str]:
        role, name = sql.Identifier(database.user), sql.Identifier(database.name)
        with self.server.connect() as admin:
            if not admin.execute("SELECT FROM pg_roles WHERE rolname = %s", [database.user]).rowcount:
                # As in the official image, whose POSTGRES_USER is a superuser.
                admin.execute(sql.SQL("CREATE ROLE {} LOGIN SUPERUSER CREATEDB CREATEROLE").format(role))
            if not admin.execute("SELECT FROM pg_database WHERE datname = %s", [database.name]).rowcount:
                admin.execute(sql.SQL("CREATE DATABASE {} OWNER {}").format(name, role))
        with self.server.connect(database.name) as connection:
            return list(_provide_extensions(connection, database.extensions))

    def load(self, schema: Sequence[SqlFile]) -> None:
        load_postgres_schema(self.server, self.database, schema)

    def was_refused(self, error: QuerywrightError) -> bool:
        return isinstance(error, SqlError) and not isinstance(error, TimeLimitError)

    def tables(self) -> set[str]:
        with self.server.connect(self.database) as connection:
            return {row[0] for row in connection.execute("SELECT relname FROM pg_stat_user_tables")}

    def run_sql(self, text: str, seconds: float, database: str | None = None) -> list[ProbeResult]:
        with self.server.connect(database or self.database) as connection:
            return probe_postgres(connection, text, seconds)

    def save(self, image: Path) -> None:
        assert isinstance(self.server, PrivatePostgres)
        self.server.save(image)

    def omissions(self) -> Sequence[str]:
        with self.server.connect(self.database) as connection:
            return noted(connection)

    def flushed_log(self) -> Path:
        if isinstance(self.server, PrivatePostgres):
            self.server.flush_log()
        return self.statement_log


@dataclass(frozen=True)
class _Supplied(Supplied):
    engine = "postgresql"
    server: Postgres
    template: str | None = None
    """The database that each lease starts as a copy of, if one was made for the purpose."""

    def probe(self, text: str, seconds: float) -> list[ProbeResult]:
        return probe_supplied_postgres(self.server, text, seconds)

    @contextmanager
    def confined(self, project: Project) -> Iterator[Supplied]:
        with ExitStack() as stack:
            confined = self
            try:
                if is_superuser(self.server):
                    extensions = [name for database in project.databases for name in database.extensions]
                    source = "template0" if project.has_schema else self.database
                    role = stack.enter_context(ordinary_role(self.server, extensions, source))
                    confined = replace(self, server=role.server, template=role.template)
                reason = way_out(confined.server)
            except (QuerywrightError, psycopg.Error) as error:
                reason = f"no ordinary role could be set up ({one_line(str(error.__cause__ or error))})"
            if reason:
                raise NotConfinedError(reason)
            yield confined

    @contextmanager
    def lease(self, project: Project, template: str | None = None) -> Iterator[Attached]:
        with ExitStack() as stack:
            server, name = self.server, self.database
            if template := template or self.template:
                name = stack.enter_context(copy_of(server, template))
            elif self.room == "database" and project.has_schema:
                name = stack.enter_context(server.scratch_database())
            elif self.room == "database":
                with suppress(psycopg.errors.ObjectInUse, QuerywrightError):
                    name = stack.enter_context(server.scratch_database(template=name))
            elif self.room == "schema" and project.has_schema:
                server = stack.enter_context(_scratch_schema(server))
            relay = stack.enter_context(postgres_relay(server, self._aliases(project, name)))
            yield _Attached(server, name, relay.socket, relay.statement_log)


def _provide_extensions(connection: psycopg.Connection, extensions: Sequence[str]) -> Iterator[str]:
    """Yields the gaps."""
    available = {row[0] for row in connection.execute("SELECT name FROM pg_available_extensions")}
    for extension in extensions:
        if extension not in available:
            yield (
                f"The project uses the extension {extension}, which this PostgreSQL lacks. Install its package, "
                "or supply a server with QUERYWRIGHT_POSTGRES_URL and QUERYWRIGHT_DISPOSABLE=1."
            )
        elif extension == "postgis":  # Its image creates it, while the others only offer theirs.
            try:
                connection.execute("CREATE EXTENSION IF NOT EXISTS postgis")
            except psycopg.Error as error:
                yield f"The extension postgis could not be created: {one_line(str(error))}"


@contextmanager
def _scratch_schema(server: Postgres) -> Iterator[Postgres]:
    """The same database, with a new schema first on its search path."""
    name = f"querywright_{secrets.token_hex(6)}"
    with server.connect() as connection:
        connection.execute(sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(name)))
    try:
        yield Postgres(make_conninfo(server.conninfo, options=f"-csearch_path={name},public"))
    finally:
        with server.connect() as connection:
            connection.execute(sql.SQL("DROP SCHEMA IF EXISTS {} CASCADE").format(sql.Identifier(name)))
