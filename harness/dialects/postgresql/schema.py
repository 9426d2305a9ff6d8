"""Loads a user's schema into a scratch database."""

import re
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace

import psycopg
from psycopg import errors, sql

from harness.dialects.errors import SqlError
from harness.dialects.postgresql.omissions import explaining_unknown_names, note, passes_over
from harness.dialects.postgresql.psql import Psql
from harness.dialects.postgresql.server import Postgres
from harness.dialects.postgresql.session import Session, open_session
from harness.sql.files import TRANSACTION_ERRORS, SqlFile
from harness.sql.script import Statement

STATEMENT_SECONDS = 60.0

_DUMP_HEADER = "-- PostgreSQL database dump"
_DATABASE_SETTING = re.compile(r'(?is)ALTER\s+DATABASE\s+(?:"[^"]+"|\S+)\s+(SET\s+"?(?:search_path|timezone)\b.*)')
# What a dump says about the server that it came from, or about objects that every database already has.
_INCIDENTAL = re.compile(
    r"SET (?:TRANSACTION_TIMEOUT|DEFAULT_TABLESPACE|DEFAULT_WITH_OIDS|DEFAULT_TABLE_ACCESS_METHOD)\b"
    r"|COMMENT ON (?:EXTENSION|SCHEMA PUBLIC)\b"
)


def load_postgres_schema(
    server: Postgres,
    database: str,
    files: Iterable[SqlFile],
    seconds: float = STATEMENT_SECONDS,
    *,
    deployed: bool = True,
) -> None:
    """Run the files in order, as psql or their tool would, up to the first error. No connection stays open.

    Files that are `deployed` are known to have run. One that cannot run in its tool's transaction was therefore sent
    without it, under a setting that we cannot see, and is loaded that way.
    """
    provided: set[SqlFile] = set()
    for file in files:
        for each in [*(needed for needed in file.needs if needed not in provided), file]:
            # A session a file, so that the search_path that a dump empties is back for the migrations after it.
            with (
                explaining_unknown_names(server, database),
                open_session(server, database, each.name, seconds) as session,
            ):
                _Load(session, each, database).run(may_unwrap=deployed)
        provided.update(file.needs)


class _Load:
    def __init__(self, session: Session, file: SqlFile, database: str) -> None:
        self._session, self._file, self._database = session, file, database
        self._psql = Psql(file.name)
        # `pg_dump --clean` starts by dropping what an empty database lacks.
        self._is_cleaning = _DUMP_HEADER in file.text[:500]

    def run(self, *, may_unwrap: bool) -> None:
        if self._file.omission:
            note(self._session.connection, self._file.omission)
        wrapped: list[Statement] | None = None
        for statement in self._psql.statements(self._file.statements):
            if statement.is_added or statement.outline(1) in ("COMMIT", "END"):
                wrapped = [] if statement.text == "BEGIN" else None
            elif wrapped is not None:
                wrapped.append(statement)
            try:
                self._load(statement)
            except SqlError as error:
                if not (may_unwrap and wrapped) or error.sqlstate not in TRANSACTION_ERRORS:
                    raise
                self._session.connection.execute("ROLLBACK")
                for each in wrapped:
                    self._load(each)
                wrapped = None
        if self._session.in_transaction:
            self._load(Statement("COMMIT", self._file.text.rstrip().count("\n") + 1))

    def _load(self, statement: Statement) -> None:
        outline = statement.outline(4)
        self._is_cleaning = self._is_cleaning and not outline.startswith("CREATE")
        if _INCIDENTAL.match(outline) or passes_over(self._session.connection, statement):
            return
        if setting := _DATABASE_SETTING.match(statement.text):
            # Queries depend on these two, so they are set on the scratch database in place of the one named.
            _set_on_database(self._session, self._database, replace(statement, text=setting[1]))
            return
        is_optional = self._is_cleaning and outline.startswith(("DROP", "ALTER"))
        # An extension may have been created in advance, by an image or for a role that could not.
        is_optional |= statement.outline(3) == "CREATE SCHEMA PUBLIC" or statement.outline(2) == "CREATE EXTENSION"
        try:
            with self._session.savepoint() if is_optional else nullcontext():
                _run(self._session, self._psql, statement)
        except psycopg.Error as error:
            if not is_optional or (outline.startswith("CREATE") and not _was_there(error)):
                raise self._session.explain(statement, error) from error


def _was_there(error: psycopg.Error) -> bool:
    return isinstance(error, errors.DuplicateSchema) or (
        isinstance(error, errors.DuplicateObject) and error.diag.source_function == "CreateExtension"
    )


def _run(session: Session, psql: Psql, statement: Statement) -> None:
    reply = session.run(statement)
    if complaint := psql.store(statement, reply.columns, reply.rows):
        raise SqlError(session.file, statement.line, complaint)


def _set_on_database(session: Session, database: str, setting: Statement) -> None:
    target = sql.Identifier(database).as_string()
    try:
        with session.connection.pipeline():
            session.connection.execute(f"ALTER DATABASE {target} {setting.text}".encode())
    except psycopg.Error as error:
        raise session.explain(setting, error) from error
