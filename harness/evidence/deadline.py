"""When a search must stop. Its amount of work is fixed, so all that a deadline can do is leave it incomplete."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from harness.dialects.errors import SqlError, TimeLimitError

DEFAULT_SECONDS = 600.0
STATEMENT_SECONDS = 60.0
_LEAST_STATEMENT_SECONDS = 5.0
_GRACE_SECONDS = 60.0
_CANCELLED = "57014"
"""The SQLSTATE of a statement that the server stopped at its time limit."""


class OutOfTime(Exception):
    """The search ends here, and reports what it has. The message is the shortfall."""


@dataclass(frozen=True)
class Deadline:
    seconds: float
    started_at: float = field(default_factory=time.monotonic)

    @property
    def seconds_left(self) -> float:
        return self.seconds - (time.monotonic() - self.started_at)

    @property
    def statement_seconds(self) -> float:
        """The limit for one statement, so that an endless one cannot take all the time that there is."""
        return min(STATEMENT_SECONDS, max(self.seconds, _LEAST_STATEMENT_SECONDS))

    def check(self) -> None:
        if self.seconds_left <= 0:
            raise OutOfTime(f"The time limit of {self.seconds:,.4g} s ended the search before it had tried everything.")

    def check_while_shrinking(self) -> None:
        """Shrinking goes on past the deadline, so that a late find has the same witness as an early one."""
        if self.seconds_left <= -_GRACE_SECONDS:
            raise OutOfTime(f"The time limit of {self.seconds:,.4g} s ended the search while it shrank a witness.")


def timed_out(error: SqlError) -> OutOfTime:
    """For a timeout that the user's own code set. Whether it expires depends on the machine, so it is no finding."""
    return OutOfTime(f"{error} That ended the search.")


def slow_statement(seconds: float) -> str:
    return f"A statement was stopped at the time limit of {seconds:.3g} s, which ended the search."


@contextmanager
def until_out_of_time(shortfalls: list[str], statement_seconds: float) -> Iterator[None]:
    """Ends the block quietly at any time limit, and adds the cause to the shortfalls."""
    try:
        yield
    except (OutOfTime, TimeLimitError) as error:
        shortfalls.append(str(error))
    except Exception as error:
        if getattr(error, "sqlstate", None) != _CANCELLED:
            raise
        shortfalls.append(slow_statement(statement_seconds))
