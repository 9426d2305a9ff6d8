"""A migration file, and running it from top to bottom."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import psycopg

from harness.databases.psql import Psql, SqlError
from harness.databases.replies import Reply
from harness.databases.script import Statement, split_statements
from harness.databases.session import Session, is_timeout
from harness.databases.sql_files import SqlFile, up_part
from harness.evidence.deadline import timed_out

MAX_STATEMENTS = 2_000

# goose, sql-migrate and dbmate put a file in one transaction unless it opts out.
_TOOL_MARKER = re.compile(r"^\s*--\s*(?:(?:\+goose|\+migrate)\s+|migrate:)up\b", re.IGNORECASE | re.MULTILINE)
_OPT_OUT = re.compile(r"^\s*--.*(?:\bNO ?TRANSACTION\b|\btransaction:false\b)", re.IGNORECASE | re.MULTILINE)
_CONTROL = re.compile(r"(?:BEGIN|START|COMMIT|END|ROLLBACK|ABORT|SAVEPOINT|RELEASE|SET|RESET|DISCARD)\b")


@dataclass(frozen=True)
class Failure:
    position: int
    statement: Statement
    error: SqlError
    table: str | None = None
    column: str | None = None


@dataclass(frozen=True)
class Migration:
    name: str
    statements: tuple[Statement, ...]
    wrapped: bool
    """The first and last statements are a BEGIN and a COMMIT that the file does not hold."""

    @classmethod
    def read(cls, file: SqlFile, *, single_transaction: bool) -> "Migration":
        statements = split_statements(up_part(file).text)
        if all(statement.is_psql_command for statement in statements):
            raise SqlError(file.name, 1, "the file holds no SQL statement")
        if len(statements) > MAX_STATEMENTS:
            line = statements[MAX_STATEMENTS].line
            raise SqlError(file.name, line, f"a migration may hold at most {MAX_STATEMENTS:,} statements")
        wrapped = single_transaction or bool(_TOOL_MARKER.search(file.text) and not _OPT_OUT.search(file.text))
        if wrapped:
            statements = [Statement("BEGIN", statements[0].line), *statements, Statement("COMMIT", statements[-1].line)]
        return cls(file.name, tuple(statements), wrapped)

    def run(self, session: Session, send: Callable[[int, Statement], Reply]) -> Failure | None:
        """Give `send` each statement and its position, up to the first error."""
        psql = Psql(self.name)
        for statement in psql.statements(self.statements):
            try:
                reply = send(psql.position, statement)
            except psycopg.Error as error:
                explained = session.explain(statement, error)
                if session.connection.closed:
                    raise explained from error
                if is_timeout(error):
                    raise timed_out(explained) from error
                return Failure(psql.position, statement, explained, error.diag.table_name, error.diag.column_name)
            if complaint := psql.store(statement, reply.columns, reply.rows):
                return Failure(psql.position, statement, SqlError(self.name, statement.line, complaint))
        return None


def is_control(statement: Statement) -> bool:
    """It steers the session and touches no table. A query beside it could change what it does."""
    return bool(_CONTROL.match(statement.outline(1)))
