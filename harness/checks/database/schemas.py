"""Disposable databases that have the schema on which a statement ran, even if the tests have dropped it since."""

import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import psycopg
from psycopg import sql

from harness.checks.pairing.pair import Sighting
from harness.checks.pairing.traffic import Sent
from harness.core.records import Engine
from harness.dialects.objects import Catalog
from harness.dialects.postgresql.copies import copy_of
from harness.dialects.postgresql.objects import read_catalog as postgres_catalog
from harness.dialects.postgresql.omissions import noted
from harness.dialects.postgresql.server import Postgres
from harness.project import PreparedProject, TestEnvironment
from harness.sql.statement import Sql
from harness.workspace.scratch import scratch_folder
from harness.workspace.tree import Tree

if TYPE_CHECKING:
    from harness.dialects.clickhouse.server import ClickHouse

_BEYOND_A_DATABASE = re.compile(r"(?i)\w+\s+(?:DATABASE|SYSTEM|TABLESPACE)\b")
_TEMPORARY = re.compile(r"(?i)(?<=^CREATE)\s+TEMP(?:ORARY)?\b|\bON COMMIT DROP\b")
_SEARCH_PATH = re.compile(r"(?is)SET\s+(?:\w+\s+)?(search_path\b.*)")
_STATEMENT_SECONDS = 120


@dataclass(frozen=True)
class Place:
    server: "Postgres | ClickHouse"
    database: str

    def catalog(self) -> Catalog:
        if isinstance(self.server, Postgres):
            return postgres_catalog(self.server, self.database)
        from harness.dialects.clickhouse.objects import read_catalog  # slow to load

        return read_catalog(self.server, self.database)

    def omissions(self) -> Sequence[str]:
        if not isinstance(self.server, Postgres):
            return []
        with self.server.connect(self.database) as connection:
            return noted(connection)


class Schemas:
    """Each database is built once and stays until the stack closes, so whoever uses one must leave it as it was."""

    def __init__(self, prepared: PreparedProject, stack: ExitStack) -> None:
        self.prepared = prepared
        self._stack = stack
        self._test_envs: dict[tuple[str, ...], TestEnvironment] = {}
        self._places: dict[tuple[str, ...], Place] = {}

    def place(self, tree: Tree, engine: Engine, seen: Sighting | None = None, setup: str = "") -> Place:
        """The tree's main database, or the one in which a statement was seen, as it was at that moment."""
        history = seen.traffic.definitions_before(seen.sent) if seen else []
        database = (seen and seen.sent.received.database) or self.prepared.project.main_database(engine).name
        if engine == "clickhouse":
            return Place(self._clickhouse(tree, history), database)
        template, statements = _lineage(database, history)
        key = (self.prepared.schema_key(tree), template, *statements, setup)
        if key not in self._places:
            self._places[key] = self.new_postgres(tree, template, [*statements, setup])
        return self._places[key]

    def new_postgres(self, tree: Tree, template: str | None = None, statements: Sequence[str] = ()) -> Place:
        """A database that nobody else uses."""
        server = self._test_env(tree).postgres
        assert server
        template = template or self.prepared.project.main_database("postgresql").name
        with server.connect() as admin:
            exists = admin.execute("SELECT FROM pg_database WHERE datname = %s", [template]).rowcount
        database = self._stack.enter_context(copy_of(server, template if exists else "template1"))
        with server.connect(database) as connection:
            connection.execute(f"SET statement_timeout = '{_STATEMENT_SECONDS}s'")
            for statement in filter(None, statements):
                # The log also holds statements that failed, and those fail again.
                with suppress(psycopg.Error):
                    connection.execute(_TEMPORARY.sub("", statement).encode())
                    if path := _SEARCH_PATH.match(statement):
                        connection.execute(
                            f"ALTER DATABASE {sql.Identifier(database).as_string()} SET {path[1]}".encode()
                        )
        return Place(server, database)

    def _clickhouse(self, tree: Tree, history: Sequence[Sent]) -> "ClickHouse":
        """A server for each history, since queries name their databases."""
        key = tuple(each.text for each in history)
        is_new = (self.prepared.schema_key(tree), *key) not in self._test_envs
        test_env = self._test_env(tree, key)
        attached = next(each for each in test_env.servers if each.engine == "clickhouse")
        for each in history if is_new else ():
            attached.run_sql(each.sql.text, _STATEMENT_SECONDS, each.received.database or None)
        assert test_env.clickhouse
        return test_env.clickhouse

    def _test_env(self, tree: Tree, history: tuple[str, ...] = ()) -> TestEnvironment:
        if (key := (self.prepared.schema_key(tree), *history)) not in self._test_envs:
            no_code = self._stack.enter_context(scratch_folder())
            self._test_envs[key] = self._stack.enter_context(self.prepared.test_env(tree, root=no_code))
        return self._test_envs[key]


def _lineage(database: str, history: Sequence[Sent]) -> tuple[str, list[str]]:
    """The database that this one descends from, and the statements that made it what it was."""
    for index in reversed(range(len(history))):
        words = history[index].sql.words if _BEYOND_A_DATABASE.match(history[index].text) else []
        if words[:3] == ["create", "database", database]:
            template, inherited = _lineage(_template(history[index].sql), history[:index])
            return template, inherited + _within(database, history[index:])
    return database, _within(database, history)


def _template(creation: Sql) -> str:
    names = [token.text for token in creation.tokens if token.syntax != "="]
    return names[names.index("template", 3) + 1] if "template" in names[3:-1] else "template1"


def _within(database: str, history: Sequence[Sent]) -> list[str]:
    return [
        each.sql.text
        for each in history
        if each.received.database == database and not _BEYOND_A_DATABASE.match(each.text)
    ]
