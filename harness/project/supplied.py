"""Database servers that the user supplies, or that a CI run names, and what may be done with them."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo
from pydantic import SecretStr

from harness.core.errors import QuerywrightError
from harness.core.records import Engine
from harness.core.settings import Settings
from harness.databases.clickhouse_version import clickhouse_version
from harness.databases.guarded_probe import probe_supplied_postgres
from harness.databases.postgres import Postgres
from harness.databases.postgres_relay import postgres_relay
from harness.databases.probe import ProbeResult
from harness.project.bench import Attached
from harness.project.discovery import discover, in_ci
from harness.project.draft import Draft
from harness.project.plan import ENGINE_NAMES, Database, Project
from harness.project.schema_plan import EMPTY_DATABASE
from harness.project.schemas import schema_paths
from harness.workspace.tree import Tree

if TYPE_CHECKING:
    from harness.databases.clickhouse import ClickHouse

Room = Literal["database", "schema", "nothing"]

VARIABLES: dict[Engine, str] = {"postgresql": "QUERYWRIGHT_POSTGRES_URL", "clickhouse": "QUERYWRIGHT_CLICKHOUSE_URL"}
_MOST_ATTEMPTS = 4
_FACTS = """
SELECT current_database(), split_part(current_setting('server_version'), ' ', 1),
       CASE WHEN rolcreatedb OR rolsuper THEN 'database'
            WHEN has_database_privilege(current_database(), 'CREATE') THEN 'schema' ELSE 'nothing' END
FROM pg_roles WHERE rolname = current_user
"""


@dataclass(frozen=True)
class Supplied:
    engine: Engine
    server: "Postgres | ClickHouse"
    database: str
    version: str
    room: Room
    """The most that its role may create for one bench."""
    disposable: bool
    """If so, tests and cases run on it. Otherwise it only answers guarded probes."""
    source: str

    @classmethod
    def connect(cls, engine: Engine, url: str, source: str, *, disposable: bool) -> "Supplied":
        if engine == "postgresql":
            with Postgres(url).connect() as connection:
                name, version, room = next(connection.execute(_FACTS))
            return cls(engine, Postgres(url), name, version, room, disposable, source)
        from harness.databases.clickhouse import ClickHouse

        server = ClickHouse(url)
        with closing(server.client(seconds=10)) as client:
            name, version = str(client.command("SELECT currentDatabase()")), str(client.server_version)
        may_create = disposable and server.may_create_databases()
        return cls(engine, server, name, version, "database" if may_create else "nothing", disposable, source)

    def probe(self, text: str, seconds: float) -> list[ProbeResult]:
        if isinstance(self.server, Postgres):
            return probe_supplied_postgres(self.server, text, seconds)
        from harness.databases.clickhouse_probe import probe_clickhouse

        return probe_clickhouse(self.server, None, text, seconds, read_only=True)

    @contextmanager
    def lease(self, project: Project, template: str | None = None) -> Iterator[Attached]:
        """A place of one bench's own, as far as the role allows, and a socket that leads there."""
        with ExitStack() as stack:
            server, name = self.server, self.database
            if template and isinstance(server, Postgres):
                name = stack.enter_context(server.scratch_database(template))
            elif self.room == "database" and project.has_schema:
                name = stack.enter_context(server.scratch_database())
            elif self.room == "database" and isinstance(server, Postgres):
                with suppress(psycopg.errors.ObjectInUse, QuerywrightError):
                    name = stack.enter_context(server.scratch_database(template=name))
            elif self.room == "schema" and project.has_schema and isinstance(server, Postgres):
                server = stack.enter_context(_scratch_schema(server))
            names = dict.fromkeys(["", project.main_database(self.engine).name], name)
            if isinstance(server, Postgres):
                opened = stack.enter_context(postgres_relay(server, names))
            else:
                from harness.databases.clickhouse_relay import clickhouse_relay

                opened = stack.enter_context(clickhouse_relay(server, names))
            yield Attached(server, name, opened.socket, opened.statement_log)


def find_supplied(project: Project, source: Path, settings: Settings) -> dict[Engine, Supplied]:
    """Outside CI nothing but the settings' own URLs is contacted, since a discovered address may be production."""
    urls: dict[Engine, SecretStr | None] = {"postgresql": settings.postgres_url, "clickhouse": settings.clickhouse_url}
    found: dict[Engine, Supplied] = {}
    for engine, url in urls.items():
        if url:
            found[engine] = Supplied.connect(
                engine, url.get_secret_value(), VARIABLES[engine], disposable=settings.disposable
            )
    # Declaring one's own URL disposable says nothing about a server that was merely found.
    declared = settings.disposable and not found
    candidates = (
        [each for each in discover(project, source) if each.database.engine in project.engines] if in_ci() else []
    )
    for each in candidates[:_MOST_ATTEMPTS]:
        if (engine := each.database.engine) not in found:
            with suppress(QuerywrightError):
                disposable = each.is_ci_service or declared
                found[engine] = Supplied.connect(engine, each.url, each.database.source, disposable=disposable)
    return found


def fit_to_servers(project: Project, tree: Tree, supplied: Mapping[Engine, Supplied]) -> Project:
    """The plan, without what the servers at hand cannot do, and with the gaps that follow."""
    draft = Draft(project)
    if not project.databases:
        unnamed = ((Database.default(each.engine), each.disposable) for each in supplied.values())
        draft.update(databases=[database.model_copy(update={"on_benches": used}) for database, used in unnamed])
    leased = {engine: each for engine, each in supplied.items() if each.disposable and engine in draft.project.engines}
    for each in leased.values():
        _fit_to_lease(draft, tree, each)
    if "clickhouse" in draft.project.engines and "clickhouse" not in leased:
        try:
            clickhouse_version()
        except QuerywrightError as error:
            draft.note(f"Tests and cases ran without ClickHouse. {error}")
            kept = (each.model_copy(update={"on_benches": each.engine != "clickhouse"}) for each in project.databases)
            draft.update(databases=list(kept))
    return draft.project


def _fit_to_lease(draft: Draft, tree: Tree, supplied: Supplied) -> None:
    if supplied.engine == "postgresql" and (test := draft.project.test):
        # A database kept from one bench would give the next the wrong schema.
        test = test.removeprefix(EMPTY_DATABASE).replace(" --keepdb", " --noinput").replace(" --reuse-db", "")
        draft.update(test=test, django=None)
    if supplied.room == "database":
        return
    names_public = any("public." in tree.text(path) for path in schema_paths(draft.project, tree))
    if supplied.room == "nothing" or names_public:
        draft.update(schema_files=[], migrate=None)
    if not draft.project.has_schema:
        draft.note(
            f"The supplied {ENGINE_NAMES[supplied.engine]} role cannot create databases, so all runs share "
            f"{supplied.database} as it stands, and no change to the schema is applied to it."
        )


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
