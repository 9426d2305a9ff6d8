"""One side of a race: a session that runs its file in moves, between which the other side may run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import psycopg
from psycopg.pq import TransactionStatus

from harness.core.race import ScheduleStep, Side
from harness.dialects.errors import SqlError
from harness.dialects.postgresql.psql import Psql
from harness.dialects.postgresql.session import Session, is_timeout, server_message
from harness.evidence.deadline import timed_out
from harness.sql.files import SqlFile
from harness.sql.script import Statement, split_statements

MAX_STATEMENTS = 200
GSET_FAILED = "gset"
LEFT_OUT = "not run"

# The other side cannot tell when these run, so each joins the move after it.
_UNSEEN = re.compile(r"(?:BEGIN|START|SAVEPOINT|RELEASE|SET(?! CONSTRAINTS)|RESET|SHOW)\b")
_COMMITS_LATER = ("SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "MERGE", "DO")
_SOME_ROWS = re.compile(r" [1-9]\d*$")
_TO_SAVEPOINT = re.compile(r"ROLLBACK (?:WORK |TRANSACTION )?TO\b")


@dataclass(frozen=True)
class TransactionScript:
    side: Side
    name: str
    statements: tuple[Statement, ...]
    whole: bool = True

    @classmethod
    def read(cls, side: Side, file: SqlFile) -> "TransactionScript":
        statements = tuple(split_statements(file.text))
        if all(statement.is_psql_command for statement in statements):
            raise SqlError(file.name, 1, "the file holds no SQL statement")
        if len(statements) > MAX_STATEMENTS:
            line = statements[MAX_STATEMENTS].line
            raise SqlError(file.name, line, f"a transaction file may hold at most {MAX_STATEMENTS} statements")
        return cls(side, file.name, statements)

    def first(self, count: int) -> "TransactionScript":
        return self if count == len(self.statements) else replace(self, statements=self.statements[:count], whole=False)


@dataclass
class TransactionClient:
    script: TransactionScript
    session: Session
    timeline: list[tuple[Side, int]]
    """Shared with the other side: whose step, and which, was sent next."""
    steps: list[ScheduleStep] = field(default_factory=list)
    committed_steps: list[ScheduleStep] = field(default_factory=list)
    committed_statements: int = 0
    """How much of the script took effect: all of it, or up to its last commit."""
    touched: set[int] = field(default_factory=set)
    """The positions of the statements that changed, returned or collided with a row."""
    finished: bool = False

    def __post_init__(self) -> None:
        self.pid = self.session.connection.info.backend_pid
        self._psql = Psql(self.script.name)
        self._pending: list[ScheduleStep] = []
        self._moves = self._work()

    def move(self, *, deadlock_timeout: str) -> None:
        """Run up to the next point at which the other side could get in."""
        if self.session.connection.info.parameter_status("is_superuser") == "on" and not self._failed:
            self.session.connection.execute(f"SET deadlock_timeout = '{deadlock_timeout}'".encode())
        self.finished = not next(self._moves, False)

    def _work(self) -> Iterator[bool]:
        moved = False
        for statement in self._psql.statements(self.script.statements):
            if moved:
                yield True
            if self._failed and not _TO_SAVEPOINT.match(statement.outline(3)):
                moved = False
                continue
            alone = not self.session.in_transaction and _commits_later(statement)
            if alone:
                # A statement outside BEGIN still reads before it commits, and the other side can run in between.
                self.session.connection.execute("BEGIN")
            step = self._send(statement)
            if alone and not step.error:
                yield True
                step = self._send(Statement("COMMIT", statement.line), implied=True)
            if step.error and not self._recovers():
                if self.session.in_transaction:
                    self._send(Statement("ROLLBACK", statement.line), implied=True)
                break
            moved = not _UNSEEN.match(statement.outline(2))
        else:
            self._end()
        # The client leaves, and its session-level locks go with it.
        self.session.connection.execute("DISCARD ALL", prepare=False)

    @property
    def _failed(self) -> bool:
        return self.session.connection.info.transaction_status == TransactionStatus.INERROR

    def _recovers(self) -> bool:
        """Whether the script goes on to roll back to a savepoint."""
        saved = any(step.status == "SAVEPOINT" for step in self._pending)
        rest = self.script.statements[self._psql.position :]
        handled = any(_TO_SAVEPOINT.match(statement.outline(3)) for statement in rest)
        return saved and handled and self.steps[-1].sqlstate not in ("40001", GSET_FAILED)

    def _send(self, statement: Statement, *, implied: bool = False) -> ScheduleStep:
        self.timeline.append((self.script.side, len(self.steps)))
        step = ScheduleStep(side=self.script.side, line=statement.line, sql=statement.text, implied=implied)
        try:
            reply = self.session.run(statement)
        except psycopg.Error as error:
            if self.session.connection.closed:
                raise self.session.explain(statement, error) from error
            if is_timeout(error):
                raise timed_out(self.session.explain(statement, error)) from error
            if isinstance(error, psycopg.errors.UniqueViolation):
                self.touched.add(self._psql.position)
            line = self.session.explain(statement, error).line
            step = step.model_copy(update={"error": server_message(error), "sqlstate": error.sqlstate, "line": line})
        else:
            if _SOME_ROWS.search(reply.status):
                self.touched.add(self._psql.position)
            status = LEFT_OUT if reply.left_out else reply.status
            step = step.model_copy(update={"status": status, "columns": reply.columns, "rows": reply.rows})
            if complaint := self._psql.store(statement, reply.columns, reply.rows):
                step = step.model_copy(update={"error": complaint, "sqlstate": GSET_FAILED})
        self._record(step)
        return step

    def _record(self, step: ScheduleStep) -> None:
        self.steps.append(step)
        self._pending.append(step)
        if self.session.in_transaction and step.status != "COMMIT":
            return
        if not step.error and step.status != "ROLLBACK" and not _UNSEEN.match(step.status):
            self.committed_steps += self._pending
            self.committed_statements = self._psql.position
        self._pending = []

    def _end(self) -> None:
        if self.session.in_transaction:
            if self.script.whole:
                line = self.script.statements[-1].line
                raise SqlError(self.script.name, line, "the transaction is still open. End it with COMMIT")
            self.session.connection.execute("ROLLBACK")
        elif self.steps and self.committed_steps[-1:] == self.steps[-1:]:
            self.committed_statements = len(self.script.statements)


def _commits_later(statement: Statement) -> bool:
    return statement.outline(1) in _COMMITS_LATER and not re.search(r"(?i)\b(?:COMMIT|ROLLBACK)\s*;", statement.text)
