"""PostgreSQL as a project names it, and the ways to a server."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import ClassVar

from harness.core.settings import Settings
from harness.core.sizes import TableSize
from harness.dialects.address import DatabaseAddress
from harness.dialects.database import Server
from harness.dialects.dialect import Dialect, ServerSpec, UsageSigns
from harness.dialects.installation import ServerInstallation, ServerNeeds
from harness.dialects.postgresql.needs import needs_of_image, needs_of_schema
from harness.dialects.postgresql.version import postgres_version
from harness.dialects.private import PrivateServer
from harness.dialects.statements import Received
from harness.dialects.supplied import SuppliedServer

# These two are looked for in shell commands and in Python, where the SQL is quoted and cannot be parsed.
_CREATED_DATABASE = re.compile(r"""(?i)\bCREATE\s+DATABASE\s+(?:IF NOT EXISTS\s+)?\\?"?(\w+)""")
_CREATED_EXTENSION = re.compile(r"""(?i)CREATE EXTENSION IF NOT EXISTS\s+\\?["']?([\w-]+)""")


class PostgresDialect(Dialect):
    engine = "postgresql"
    title = "PostgreSQL"
    default_address = DatabaseAddress(
        engine="postgresql", port=5432, user="postgres", password="postgres", name="querywright", scheme="postgresql"
    )
    signs = UsageSigns(
        word="postgres",
        drivers=re.compile(r"psycopg|asyncpg|pg8000|aiopg|backends\.postg|postgres(?:ql)?(?:\+\w+)?://"),
        driver_words=("psycopg", "asyncpg", "pg8000", "aiopg", "postg"),
        url=re.compile(r"""\b(?:postgres(?:ql)?|postgis)(?:\+\w+)?://[^\s'"`,;)]+"""),
        image=re.compile(r"(?!.*(?:exporter|postgrest|backup|meta)).*(?:postgres|postgis|pgvector|timescale|paradedb)"),
        variable=re.compile("POSTGRES(?:QL)?|PG"),
        packages=frozenset({"pg", "pg-promise", "postgres", "slonik", "@prisma/adapter-pg", "@mikro-orm/postgresql"}),
    )
    url_setting = "postgres_url"
    version_parts = 1
    experiments = frozenset({"compare", "rehearse", "race", "replay", "work"})
    copies_databases = True
    enforces_keys = True
    in_skips_nulls = False
    row_identity = "({table}.tableoid::text || {table}.ctid::text)"
    aggregate_once = (
        "CASE WHEN count({row}){only} = count(DISTINCT {row}){only} THEN {written} ELSE "
        "(SELECT {function}(v) FROM (SELECT DISTINCT * FROM "
        "unnest(array_agg({row}){only}, array_agg({value}){only}) AS u(id, v)) AS once) END"
    )
    own_verbs = ("merge", "truncate", "call")
    clock_readings: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(
            ("now", "current_timestamp", "transaction_timestamp", "statement_timestamp"),
            "CAST('{moment}' AS timestamptz)",
        ),
        "localtimestamp": "CAST('{moment}' AS timestamp)",
        "current_date": "CAST('{day}' AS date)",
    }
    interval_parameter = "CAST({} AS interval)"
    fetches_servers = True
    django_vendor = "postgresql"
    # It is not logged, so it cannot pass for the tests' work.
    empty_database = '(export PGOPTIONS=-clog_statement=none; dropdb -f "$PGDATABASE" && createdb) || exit; '
    action_options: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "POSTGRES_USER": ("username", "user", "postgresql user", "postgres_user"),
        "POSTGRES_PASSWORD": ("password", "postgresql password", "postgres_password"),
        "POSTGRES_DB": ("database", "postgresql db", "postgres_db"),
    }

    def version(self) -> str:
        return postgres_version()

    def needs_of(self, schema: Iterable[str]) -> ServerNeeds:
        return needs_of_schema(schema)

    def install(
        self, needs: ServerNeeds, settings: Settings, progress: Callable[[str], None]
    ) -> AbstractContextManager[ServerInstallation]:
        from harness.dialects.postgresql.install import install_postgres

        return install_postgres(needs, settings, progress)

    def start(self, spec: ServerSpec) -> AbstractContextManager[PrivateServer]:
        from harness.dialects.postgresql.server import private_postgres

        return private_postgres(spec)

    def server_at(self, url: str) -> Server:
        from harness.dialects.postgresql.server import Postgres

        return Postgres(url)

    def table_sizes(self, url: str) -> dict[str, TableSize]:
        from harness.dialects.postgresql.plans.sizes import read_sizes

        return read_sizes(url)

    def supplied(self, url: str, source: str, *, disposable: bool) -> SuppliedServer:
        from harness.dialects.postgresql.supplied import supplied_postgres

        return supplied_postgres(url, source, disposable=disposable)

    def lineage(self, name: str, history: Sequence[Received]) -> tuple[str, Sequence[Received]]:
        from harness.dialects.postgresql.history import lineage

        return lineage(name, history)

    def in_container(self, image: str, tag: str, variable: Callable[..., str]) -> DatabaseAddress:
        user = variable("POSTGRES_USER", "POSTGRESQL_USERNAME") or "postgres"
        needs = needs_of_image(image, tag, variable)
        given = {
            "user": user,
            "password": variable("POSTGRES_PASSWORD", "POSTGRESQL_PASSWORD") or "postgres",
            "name": variable("POSTGRES_DB", "POSTGRESQL_DATABASE") or user,
            "version": needs.version,
            "extensions": sorted(needs.extensions),
            "collation": needs.collation,
        }
        return self.default_address.model_copy(update=given)

    def databases_created(self, commands: str) -> list[str]:
        return _CREATED_DATABASE.findall(commands)

    def extension_commands(self, code: Iterable[str]) -> list[str]:
        names = sorted({name for text in code for name in _CREATED_EXTENSION.findall(text)})
        return [f"""psql -c 'CREATE EXTENSION IF NOT EXISTS "{name}"'""" for name in names]

    def test_variables(self, address: DatabaseAddress) -> dict[str, str]:
        return {
            "PGHOST": address.host,
            "PGPORT": str(address.port),
            "PGUSER": address.user,
            "PGPASSWORD": address.password,
            "PGDATABASE": address.name,
        }


DIALECT = PostgresDialect()
