"""The errors that every database raises alike."""

from harness.core.errors import QuerywrightError
from harness.core.text import one_line


class SqlError(QuerywrightError):
    """A statement in a user's file cannot run."""

    def __init__(self, file: str, line: int, cause: str, sqlstate: str | None = None, hint: str = "") -> None:
        super().__init__(f"{file}, line {line}: {one_line(cause, 500).rstrip('.')}. {hint}".rstrip())
        self.file, self.line, self.cause, self.sqlstate = file, line, cause, sqlstate


class TimeLimitError(SqlError):
    """A statement was stopped, which says nothing about whether it is right."""

    def __init__(self, file: str, line: int, seconds: float) -> None:
        super().__init__(file, line, f"the statement was stopped at the limit of {seconds:.3g} s")


class NotConfinedError(QuerywrightError):
    """Code that ran on a supplied server could reach that server's network, files or programs."""
