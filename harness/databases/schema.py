"""Loads a user's schema into a scratch database."""

import re
from collections.abc import Iterable
from dataclasses import replace

import psycopg
from psycopg import errors, sql

from harness.databases.postgres import Postgres
from harness.databases.psql import Psql, SqlError
from harness.databases.script import Statement, split_statements
from harness.databases.session import Session, open_session
from harness.databases.sql_files import SqlFile, read_schema, read_sql_file

__all__ = ["SqlError", "SqlFile", "load_postgres_schema", "read_schema", "read_sql_file"]

STATEMENT_SECONDS = 60.0

_DUMP_HEADER = "-- PostgreSQL database dump"
_DATABASE_SETTING = re.compile(r'(?is)ALTER\s+DATABASE\s+(?:"[^"]+"|\S+)\s+(SET\s+"?(?:search_path|timezone)\b.*)')
# What a dump says about the server that it came from, or about objects that every database already has.
_INCIDENTAL = re.compile(
    r"SET (?:TRANSACTION_TIMEOUT|DEFAULT_TABLESPACE|DEFAULT_WITH_OIDS|DEFAULT_TABLE_ACCESS_METHOD)\b"
    r"|COMMENT ON (?:EXTENSION|SCHEMA PUBLIC)\b"
)


def load_postgres_schema(
    server: Postgres, database: str, files: Iterable[SqlFile], seconds: float = STATEMENT_SECONDS
) -> None:
    """Run the files in order, as psql would, up to the first error. No connection stays open."""
    for file in files:
        # A session a file, so that the search_path that a dump empties is back for the migrations after it.
        with open_session(server, database, file.name, seconds) as session:
            _load(session, file, database)


def _load(session: Session, file: SqlFile, database: str) -> None:
    psql = Psql(file.name)
    # `pg_dump --clean` starts by dropping what an empty database lacks.
    cleaning = _DUMP_HEADER in file.text[:500]
    for statement in psql.statements(split_statements(file.text)):
        outline = statement.outline(4)
        cleaning = cleaning and not outline.startswith("CREATE")
        if _INCIDENTAL.match(outline):
            continue
        if setting := _DATABASE_SETTING.match(statement.text):
            # Queries depend on these two, so they are set on the scratch database in place of the one named.
            _set_on_database(session, database, replace(statement, text=setting[1]))
            continue
        try:
            _run(session, psql, statement)
        except psycopg.Error as error:
            if not (cleaning and outline.startswith(("DROP", "ALTER"))) and not _is_public_schema(statement, error):
                raise session.explain(statement, error) from error
    if session.in_transaction:
        _commit(session, file)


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


def _is_public_schema(statement: Statement, error: psycopg.Error) -> bool:
    return isinstance(error, errors.DuplicateSchema) and statement.outline(3) == "CREATE SCHEMA PUBLIC"


def _commit(session: Session, file: SqlFile) -> None:
    commit = Statement("COMMIT", file.text.rstrip().count("\n") + 1)
    try:
        session.run(commit)
    except psycopg.Error as error:
        raise session.explain(commit, error) from error
