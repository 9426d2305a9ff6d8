"""Runs a user's statements in a scratch database, within a time limit, and keeps them inside it."""

import math
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import psycopg
from psycopg import errors, sql
from psycopg.pq import TransactionStatus

from harness.dialects.errors import SqlError, TimeLimitError
from harness.dialects.postgresql.cluster import is_left_out, may_write_shared_catalogs, shared_writes, way_out
from harness.dialects.postgresql.replies import StatementReply, UnreadableReply, ask
from harness.dialects.postgresql.server import Postgres
from harness.dialects.watchdog import repeating_after
from harness.sql.script import Statement

_OWN_TIMEOUT = re.compile(r"SET (?:LOCAL |SESSION )?((?:STATEMENT|LOCK|TRANSACTION|IDLE_\w+)_TIMEOUT)\b")
_MISSING_ROLE = re.compile(r'role "(.+)" does not exist')
_ABOUT_ROLES = re.compile(r"\b(?:(?:CREATE|ALTER|DROP)\s+(?:ROLE|USER|GROUP|DATABASE)|GRANT|REVOKE|OWNER\s+TO)\b", re.I)
_NAMED_ROLES = re.compile(r'\b(TO|AUTHORIZATION)\s+(?:"[^"]+"|\w+)(?:\s*,\s*(?:"[^"]+"|\w+))*', re.IGNORECASE)


@dataclass
class Session:
    server: Postgres
    connection: psycopg.Connection
    file: str
    seconds: float
    _stop_at: float = math.inf
    """When the running statement's time is up."""

    @property
    def in_transaction(self) -> bool:
        return self.connection.info.transaction_status != TransactionStatus.IDLE

    def run(self, statement: Statement) -> StatementReply:
        """Raises psycopg's error if the server refuses the statement, and `TimeLimitError` if it had to be stopped."""
        private = self.server.is_private
        if is_left_out(statement, private=private):
            return StatementReply(left_out=True)
        with self._time_limit(statement):
            reply = self._run_on_private(statement) if private else self._run_on_supplied(statement)
            if timeout := _OWN_TIMEOUT.match(statement.outline(3)):
                # Whether a script's own timeout expires would depend on how busy this machine is.
                self.connection.execute(f"SET {timeout[1]} = 0".encode())
        return reply

    def stop_if_late(self, pid: int) -> None:
        # Kept from outside, because every dump switches statement_timeout off and a block can catch a cancellation.
        if time.monotonic() >= self._stop_at:
            self.server.terminate(pid)

    def explain(self, statement: Statement, error: psycopg.Error) -> SqlError:
        """The server's complaint, at the line of the file that it points to."""
        offset = int(error.diag.statement_position or 1) - 1
        line = statement.line + statement.text.count("\n", 0, offset)
        return SqlError(self.file, line, server_message(error), error.sqlstate)

    def _run_on_private(self, statement: Statement) -> StatementReply:
        """Dumps name roles that they do not create, and a role outlives the database for which it was made."""
        if not re.search(r"\b(?:ROLE|USER|GRANT|REVOKE|POLICY|AUTHORIZATION|OWNER)\b", statement.text, re.IGNORECASE):
            return self._send(statement)
        if statement.outline(1) not in ("CREATE", "ALTER", "GRANT", "REVOKE", "DROP", "DO"):
            return self._send(statement)
        made: set[str] = set()
        while True:
            try:
                with self.savepoint():
                    return self._send(statement)
            except (errors.UndefinedObject, errors.DuplicateObject) as error:
                message = error.diag.message_primary or ""
                if re.fullmatch(r'role ".+" already exists', message):
                    return StatementReply(left_out=True)
                if not (missing := _MISSING_ROLE.fullmatch(message)) or missing[1] in made:
                    raise
                made.add(missing[1])
                self.connection.execute(sql.SQL("CREATE ROLE {}").format(sql.Identifier(missing[1])))

    def _run_on_supplied(self, statement: Statement) -> StatementReply:
        if call := way_out(statement):
            remedy = "Unset QUERYWRIGHT_POSTGRES_URL to use a private server"
            raise SqlError(self.file, statement.line, f"{call} could act outside the scratch database. {remedy}")
        if statement.outline(2) in ("CREATE POLICY", "ALTER POLICY", "CREATE SCHEMA"):
            return self._send(replace(statement, text=_with_own_role(statement)))
        if not may_write_shared_catalogs(statement):
            return self._send(statement)
        try:
            return self._send_watched(statement)
        except (errors.InsufficientPrivilege, errors.UndefinedObject):
            if _ABOUT_ROLES.search(statement.text):
                return StatementReply(left_out=True)
            raise
        except errors.InvalidTransactionTermination:
            # A block that commits cannot be watched from inside a transaction, so its text has to do.
            if self.in_transaction:
                raise
            return StatementReply(left_out=True) if _ABOUT_ROLES.search(statement.text) else self._send(statement)

    def _send_watched(self, statement: Statement) -> StatementReply:
        """Code can build any statement, so this goes by what it wrote."""
        with self.connection.transaction():
            before = shared_writes(self.connection)
            reply = self._send(statement)
            if shared_writes(self.connection) == before:
                return reply
            raise psycopg.Rollback
        return StatementReply(left_out=True)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """An error in the block leaves the open transaction, if there is one, usable."""
        if not self.in_transaction:
            yield
            return
        with self.connection.transaction():
            yield

    def _send(self, statement: Statement) -> StatementReply:
        if statement.copy_data is not None:
            with self.connection.cursor() as cursor, cursor.copy(statement.text.encode()) as copy:
                copy.write(statement.copy_data)
            return StatementReply("COPY")
        try:
            return ask(self.connection, statement.text)
        except UnreadableReply as error:
            raise SqlError(self.file, statement.line, str(error)) from error

    @contextmanager
    def _time_limit(self, statement: Statement) -> Iterator[None]:
        self._stop_at = time.monotonic() + self.seconds
        try:
            yield
        except psycopg.Error as error:
            if time.monotonic() >= self._stop_at:
                raise TimeLimitError(self.file, statement.line, self.seconds) from error
            raise
        finally:
            self._stop_at = math.inf


@contextmanager
def open_session(server: Postgres, database: str, file: str, seconds: float) -> Iterator[Session]:
    """A session whose open transaction, as in psql, is rolled back at the end."""
    connection = server.connect(database)
    try:
        connection.prepare_threshold = None
        connection.execute("SET client_encoding = 'UTF8'")
        session, pid = Session(server, connection, file, seconds), connection.info.backend_pid
        with repeating_after(0, lambda: session.stop_if_late(pid)):
            yield session
    finally:
        connection.close()


def limit_statements(connection: psycopg.Connection, seconds: float) -> None:
    """For our own statements, which can set off a user's triggers."""
    connection.execute(f"SET statement_timeout = {int(seconds * 1000)}".encode())


def is_timeout(error: psycopg.Error) -> bool:
    """Whether one of the server's own timeouts expired. NOWAIT's refusal has the same code as lock_timeout's."""
    is_lock_timeout = isinstance(error, errors.LockNotAvailable) and error.diag.source_function == "ProcessInterrupts"
    return is_lock_timeout or isinstance(error, errors.QueryCanceled)


def server_message(error: psycopg.Error) -> str:
    primary, detail = error.diag.message_primary or str(error), error.diag.message_detail
    return f"{primary} ({detail.rstrip('.')})" if detail and not isinstance(error, errors.DeadlockDetected) else primary


def _with_own_role(statement: Statement) -> str:
    """The roles that a policy or a schema names may not exist on this server, and cannot be made there."""
    if " RENAME TO " in statement.outline(12):
        return statement.text
    head, parenthesis, rest = statement.text.partition("(")
    if unnamed := re.fullmatch(r"(?is)(CREATE\s+SCHEMA(?:\s+IF\s+NOT\s+EXISTS)?)\s+AUTHORIZATION(\s+\S+)", head):
        return unnamed[1] + unnamed[2]
    quoted_name_or_roles = re.compile(rf'"[^"]*"|{_NAMED_ROLES.pattern}', re.IGNORECASE)
    return quoted_name_or_roles.sub(lambda m: f"{m[1]} CURRENT_USER" if m[1] else m[0], head) + parenthesis + rest
