"""A supplied PostgreSQL server in a test environment."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace

import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo

from harness.core.errors import QuerywrightError
from harness.core.text import one_line
from harness.dialects.address import DatabaseAddress
from harness.dialects.database import ServedDatabase, scratch_name
from harness.dialects.errors import NotConfinedError
from harness.dialects.postgresql.confinement import is_superuser, ordinary_role, way_out
from harness.dialects.postgresql.copies import copy_of
from harness.dialects.postgresql.guarded_probe import probe_supplied_postgres
from harness.dialects.postgresql.relay import postgres_relay
from harness.dialects.postgresql.server import Postgres
from harness.dialects.probe import ProbeResult
from harness.dialects.supplied import SuppliedServer

_FACTS = """
SELECT current_database(), split_part(current_setting('server_version'), ' ', 1),
       CASE WHEN rolcreatedb OR rolsuper THEN 'database'
            WHEN has_database_privilege(current_database(), 'CREATE') THEN 'schema' ELSE 'nothing' END,
       NOT EXISTS (SELECT FROM pg_class c WHERE oid >= 16384 AND relkind IN ('r', 'p', 'm', 'f')
                   AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = c.oid AND deptype = 'e'))
FROM pg_roles WHERE rolname = current_user
"""


def supplied_postgres(url: str, source: str, *, disposable: bool) -> SuppliedServer:
    server = Postgres(url)
    with server.connect() as connection:
        name, version, may_create, is_empty = next(connection.execute(_FACTS))
    return _Supplied(server, name, version, may_create, disposable, source, is_empty)


@dataclass(frozen=True)
class _Supplied(SuppliedServer):
    server: Postgres
    template: str | None = None
    """The database that each lease starts as a copy of, if one was made for the purpose."""

    def probe(self, text: str, seconds: float) -> list[ProbeResult]:
        return probe_supplied_postgres(self.server, text, seconds)

    @contextmanager
    def confined(self, extensions: Sequence[str], *, has_schema: bool) -> Iterator[SuppliedServer]:
        with ExitStack() as stack:
            confined = self
            try:
                if is_superuser(self.server):
                    source = "template0" if has_schema else self.database
                    role = stack.enter_context(ordinary_role(self.server, extensions, source))
                    confined = replace(self, server=role.server, template=role.template)
                reason = way_out(confined.server)
            except (QuerywrightError, psycopg.Error) as error:
                reason = f"no ordinary role could be set up ({one_line(str(error.__cause__ or error))})"
            if reason:
                raise NotConfinedError(reason)
            yield confined

    @contextmanager
    def lease(
        self, address: DatabaseAddress, *, has_schema: bool, template: str | None = None
    ) -> Iterator[ServedDatabase]:
        with ExitStack() as stack:
            server, name = self.server, self.database
            if template := template or self.template:
                name = stack.enter_context(copy_of(server, template))
            elif self.may_create == "database" and has_schema:
                name = stack.enter_context(server.scratch_database())
            elif self.may_create == "database":
                with suppress(psycopg.errors.ObjectInUse, QuerywrightError):
                    name = stack.enter_context(server.scratch_database(template=name))
            elif self.may_create == "schema" and has_schema:
                server = stack.enter_context(_scratch_schema(server))
            relay = stack.enter_context(postgres_relay(server, {"": name, address.name: name}))
            yield ServedDatabase(server.database(name), relay.socket, relay.statement_log)


@contextmanager
def _scratch_schema(server: Postgres) -> Iterator[Postgres]:
    """The same database, with a new schema first on its search path."""
    name = scratch_name()
    with server.connect() as connection:
        connection.execute(sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(name)))
    try:
        yield Postgres(make_conninfo(server.conninfo, options=f"-csearch_path={name},public"))
    finally:
        with server.connect() as connection:
            connection.execute(sql.SQL("DROP SCHEMA IF EXISTS {} CASCADE").format(sql.Identifier(name)))
