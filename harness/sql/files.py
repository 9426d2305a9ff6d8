"""A file of SQL, and how it reaches the server."""

from dataclasses import dataclass
from pathlib import Path
from typing import NewType

from harness.core.text import read_text
from harness.sql.script import Statement, split_statements

MAX_FILE_BYTES = 20_000_000

TRANSACTION_ERRORS = ("25001", "2D000", "55P04", "55006")
"""What fails only for being in a transaction: CONCURRENTLY and the like, a block's COMMIT, the use of a new enum value,
and altering a table whose deferred triggers are pending."""

Omission = NewType("Omission", str)
"""Sentences that say what a schema was loaded without, and how to get it."""


@dataclass(frozen=True)
class ToolRefusal:
    line: int
    reason: str


@dataclass(frozen=True)
class Sending:
    """How a migration tool sends a file to PostgreSQL."""

    statements: tuple[Statement, ...]
    """With a BEGIN and a COMMIT added for each transaction that the tool opens or causes."""
    how: str
    """Explains those transactions to the user, if a statement cannot run in one."""
    refusal: ToolRefusal | None = None
    """Why the tool would not send the file at all."""


@dataclass(frozen=True)
class SqlFile:
    name: str
    """What an error message calls it."""
    text: str
    sending: Sending | None = None
    """None for a file that runs as psql would run it."""
    needs: tuple["SqlFile", ...] = ()
    """Scripts that make what the file takes for granted on PostgreSQL. They may be run more than once."""
    omission: Omission | None = None
    """Set on an empty file that stands for a migration which cannot be run."""

    @property
    def statements(self) -> list[Statement]:
        """As PostgreSQL gets them."""
        return list(self.sending.statements) if self.sending else split_statements(self.text)


def read_sql_file(path: Path) -> SqlFile:
    return SqlFile(str(path), read_text(path, MAX_FILE_BYTES))
