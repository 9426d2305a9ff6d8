"""Bounds the work of reading a repository's configuration, in which a few lines can stand for endlessly many.

Matrices, called workflows, scripts, Makefiles, tox and variables all multiply. So each place that reads or produces
text counts it here, and no limit depends on the machine's speed.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from harness.core.errors import QuerywrightError

FOR_ONE_FILE = 60_000_000
FOR_ALL_FILES = 200_000_000
# The unit is a character. Handling a word, a step or a value takes about as long as this many.
_ITEM = 100


class TooMuchToRead(QuerywrightError):
    pass


@dataclass
class Allowance:
    """How much work is left for reading all the files of one folder."""

    left: int = field(default_factory=lambda: FOR_ALL_FILES)

    @contextmanager
    def for_one_file(self) -> Iterator[None]:
        granted = min(self.left, FOR_ONE_FILE)
        token = _current.set(share := Allowance(granted))
        try:
            yield
        finally:
            _current.reset(token)
            self.left -= granted - max(share.left, 0)


_current: ContextVar[Allowance | None] = ContextVar("allowance", default=None)


def spend(characters: int = 0, *, items: int = 1) -> None:
    """Raises `TooMuchToRead` once the file that is being read has used up its share."""
    if share := _current.get():
        share.left -= characters + items * _ITEM
        if share.left < 0:
            raise TooMuchToRead(
                f"With all that it calls and repeats, it is past the limit of about {FOR_ONE_FILE:,} characters "
                f"for a file, or of {FOR_ALL_FILES:,} for all."
            )


def spend_on_matching(text: str) -> None:
    """Count the work of matching patterns on a word or a command, which can grow with the square of its length."""
    spend(5 * len(text) + len(text) ** 2 // 20)


def counted_text(text: str) -> str:
    spend(len(text))
    return text
