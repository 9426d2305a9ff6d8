"""Tries a migration on a data set: quickly, in a transaction that is rolled back, or exactly, on a new copy."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import psycopg

from harness.dialects.postgresql.copies import copy_of
from harness.dialects.postgresql.database import PostgresDatabase
from harness.dialects.postgresql.rehearse.migration import Migration, MigrationFailure, is_control
from harness.dialects.postgresql.replies import StatementReply
from harness.dialects.postgresql.session import Session, limit_statements, open_session
from harness.evidence.deadline import Deadline
from harness.sql.lexer import tokens
from harness.sql.script import Statement

_DEFERRED = """
SELECT string_agg(DISTINCT connamespace::regnamespace || '.' || quote_ident(conname), ', ')
FROM pg_catalog.pg_constraint WHERE condeferred
"""
_VACUUM_EVERY = 100
_VACUUM = "VACUUM pg_class, pg_attribute, pg_attrdef, pg_type, pg_depend, pg_constraint, pg_index, pg_trigger"
_ENDS = re.compile(r"(?:COMMIT|END|ROLLBACK|ABORT)\b(?! (?:WORK |TRANSACTION )?TO\b)")

AfterEach = Callable[[Statement], None]


class IllegalRows(Exception):
    """The schema refuses the data set, so it says nothing of the migration."""


@dataclass
class MigrationRun:
    """One run of the migration, on a database that already holds the rows."""

    migration: Migration
    session: Session

    @property
    def connection(self) -> psycopg.Connection:
        return self.session.connection

    def migrate(self, after_each: AfterEach | None = None) -> MigrationFailure | None:
        def send(_: int, statement: Statement) -> StatementReply:
            reply = self._send(statement)
            if after_each and not is_control(statement):
                after_each(statement)
            return reply

        return self.migration.run(self.session, send)

    def load(self, rows: str) -> None:
        try:
            self.connection.execute(f"{rows} SET CONSTRAINTS ALL IMMEDIATE".encode())
        except psycopg.errors.QueryCanceled:
            raise
        except psycopg.Error as error:
            raise IllegalRows from error

    def _send(self, statement: Statement) -> StatementReply:
        return self.session.run(statement)


@dataclass
class _QuickRun(MigrationRun):
    """Savepoints stand for the migration's transactions. Whatever this finds is confirmed on a copy."""

    defers: bool
    _in_block: bool = False

    def load(self, rows: str) -> None:
        super().load(rows)
        self._as_at_commit()

    def _send(self, statement: Statement) -> StatementReply:
        outline, reply = statement.outline(3), StatementReply()
        if outline.startswith(("BEGIN", "START")):
            self.connection.execute("SAVEPOINT querywright")
            self._in_block = True
        elif _ENDS.match(outline):
            if self._in_block and outline.startswith(("ROLLBACK", "ABORT")):
                self.connection.execute("ROLLBACK TO querywright")
            self._in_block = False
        elif not outline.startswith(("SET TRANSACTION", "VACUUM")):
            reply = self.session.run(_inside_a_transaction(statement))
        if not self._in_block:
            self._as_at_commit()
        return reply

    def _as_at_commit(self) -> None:
        if self.defers:
            self.connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
            if deferred := next(self.connection.execute(_DEFERRED))[0]:
                self.connection.execute(f"SET CONSTRAINTS {deferred} DEFERRED".encode())


class MigrationRunner:
    def __init__(self, database: PostgresDatabase, migration: Migration, scratch: Session, deadline: Deadline) -> None:
        """`scratch` is a session on a copy of the database."""
        self._database, self.migration, self._scratch = database, migration, scratch
        self.deadline, self.connection = deadline, scratch.connection
        mentioned = any(re.search(r"(?i)\bDEFERRED\b", statement.text) for statement in migration.statements)
        self._defers = mentioned or bool(next(scratch.connection.execute(_DEFERRED))[0])
        self._rolled_back = 0
        self._can_roll_back = True

    def calibrate(self, rows: str) -> None:
        """Given rows on which the migration succeeds, learn whether it can do so inside a transaction."""
        with self.quick(rows) as run:
            self._can_roll_back = run.migrate() is None

    @contextmanager
    def exact(self, rows: str) -> Iterator[MigrationRun]:
        with session_on_copy(self._database, self.migration, self.deadline) as session:
            run = MigrationRun(self.migration, session)
            run.load(rows)
            yield run

    @contextmanager
    def quick(self, rows: str) -> Iterator[MigrationRun]:
        if not self._can_roll_back:
            with self.exact(rows) as run:
                yield run
            return
        connection = self.connection
        self._rolled_back += 1
        if self._rolled_back % _VACUUM_EVERY == 0:
            # Definitions that were rolled back stay in the catalog, and would make each run slower than the last.
            connection.execute(_VACUUM)
        connection.execute("BEGIN")
        try:
            run = _QuickRun(self.migration, self._scratch, self._defers)
            run.load(rows)
            yield run
        finally:
            with suppress(psycopg.OperationalError):
                connection.execute("ROLLBACK; DEALLOCATE ALL")


@contextmanager
def session_on_copy(database: PostgresDatabase, migration: Migration, deadline: Deadline) -> Iterator[Session]:
    with (
        copy_of(database.server, database.name) as copy,
        open_session(database.server, copy, migration.name, deadline.statement_seconds) as session,
    ):
        limit_statements(session.connection, deadline.statement_seconds)
        yield session


def _inside_a_transaction(statement: Statement) -> Statement:
    """The same change to the rows, in a form that a transaction allows."""
    if statement.outline(1) == "DO":
        return replace(statement, text=re.sub(r"(?i)\bCOMMIT\s*;", "NULL;", statement.text))
    for token in tokens(statement.text):
        if token.kind == "word" and token.text.upper() == "CONCURRENTLY":
            return replace(statement, text=statement.text[: token.start] + statement.text[token.end :])
    return statement
