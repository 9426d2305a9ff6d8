"""How long a search may go on."""

import time
from dataclasses import dataclass, field

STATEMENT_SECONDS = 10.0
_LEAST_STATEMENT_SECONDS = 2.0


class OutOfTime(Exception):
    """The search ends here, and reports what it has."""


@dataclass(frozen=True)
class Deadline:
    seconds: float
    started_at: float = field(default_factory=time.monotonic)

    @property
    def seconds_left(self) -> float:
        return self.seconds - (time.monotonic() - self.started_at)

    @property
    def statement_seconds(self) -> float:
        """The limit for one statement, which is never so short that it stops an honest one."""
        return min(STATEMENT_SECONDS, max(self.seconds, _LEAST_STATEMENT_SECONDS))

    def check(self) -> None:
        if self.seconds_left <= 0:
            raise OutOfTime
