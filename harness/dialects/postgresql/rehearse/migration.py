"""A migration file, and running it from top to bottom."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import psycopg

from harness.dialects.errors import SqlError
from harness.dialects.postgresql.psql import Psql
from harness.dialects.postgresql.replies import StatementReply
from harness.dialects.postgresql.session import Session, is_timeout
from harness.evidence.deadline import timed_out
from harness.migrations import as_its_tool_sends
from harness.migrations.sending import one_by_one
from harness.sql.files import TRANSACTION_ERRORS, SqlFile
from harness.sql.script import Statement

MAX_STATEMENTS = 2_000

_CONTROL = re.compile(r"(?:BEGIN|START|COMMIT|END|ROLLBACK|ABORT|SAVEPOINT|RELEASE|SET|RESET|DISCARD)\b")


@dataclass(frozen=True)
class MigrationFailure:
    position: int
    statement: Statement
    error: SqlError
    table: str | None = None
    column: str | None = None


@dataclass(frozen=True)
class Migration:
    name: str
    statements: tuple[Statement, ...]
    how: str = ""
    """Why its tool has it run in a transaction that the file does not hold."""

    @classmethod
    def read(cls, file: SqlFile, *, single_transaction: bool) -> "Migration":
        file = as_its_tool_sends(file)
        own = [statement for statement in file.statements if not statement.is_added]
        if all(statement.is_psql_command for statement in own):
            raise SqlError(file.name, 1, "the file holds no SQL statement")
        if len(own) > MAX_STATEMENTS:
            line = own[MAX_STATEMENTS].line
            raise SqlError(file.name, line, f"a migration may hold at most {MAX_STATEMENTS:,} statements")
        if single_transaction or not file.sending:
            return cls(file.name, tuple(one_by_one(own, transaction=single_transaction)))
        if refusal := file.sending.refusal:
            raise SqlError(file.name, refusal.line, refusal.reason)
        return cls(file.name, file.sending.statements, file.sending.how)

    def run(self, session: Session, send: Callable[[int, Statement], StatementReply]) -> MigrationFailure | None:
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
                if self.how and error.sqlstate in TRANSACTION_ERRORS:
                    explained = SqlError(self.name, explained.line, f"{explained.cause}. {self.how}", error.sqlstate)
                return MigrationFailure(
                    psql.position, statement, explained, error.diag.table_name, error.diag.column_name
                )
            if complaint := psql.store(statement, reply.columns, reply.rows):
                return MigrationFailure(psql.position, statement, SqlError(self.name, statement.line, complaint))
        return None


def is_control(statement: Statement) -> bool:
    """It steers the session and touches no table. A query beside it could change what it does."""
    return bool(_CONTROL.match(statement.outline(1)))
