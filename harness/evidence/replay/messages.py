"""What the harness and a stopped test say to each other, as one JSON object a line."""

from typing import Literal

from pydantic import JsonValue

from harness.core.base import Record
from harness.core.replay import Line


class RowReference(Record):
    """An argument that stands for a stored row."""

    table: str
    column: str
    key: str


class StoppedCall(Record):
    """Sent each time that the test calls the entry, once its transactions are committed."""

    problem: str = ""
    call: str = ""
    arguments: str = ""
    """In the language's own encoding, which only the other side reads."""
    references: list[RowReference] = []
    clock: float = 0
    choices: dict[str, list[str]] = {}
    """By `table.column`, the values that the application allows."""
    cache_tables: list[str] = []
    """Those in which a framework keeps its cache. It empties them itself before each call."""
    had_a_transaction: bool = False
    """One of the test's was committed, and the application may still count on it."""
    calls_rivals: bool = False
    """Whether it understands a command's `rival`."""


class CallCommand(Record):
    do: Literal["call", "race"] = "call"
    """A `race` runs in the background, on connections of its own, and commits."""
    arguments: str
    keys: list[str]
    """One for each reference."""
    clock: float
    numbers: dict[int, int] = {}
    """Integer arguments that are to take another value."""
    flips: int = 0
    """Its bits say which of the boolean arguments are to be the opposite."""
    seed: int = 0
    is_first: bool = False
    caller: int = 0
    is_held: bool = False
    """In a race, one write waits for the harness, so it is not to be waited for."""
    in_other_order: bool = False
    rival: str = ""
    """In a race, another function to call, as `path:name`. It borrows its arguments from the test."""


class OtherCommand(Record):
    do: Literal["finish", "ask", "settle", "resume"]
    """End the open transactions, run `query` on every connection, wait for unawaited writes, or let the test go on."""
    commit: bool = False
    query: str = ""


class CallReply(Record):
    problem: str = ""
    """Why the call could not be made."""
    result: JsonValue = None
    arguments: JsonValue = None
    """As the call left them, if it returned nothing."""
    mail: JsonValue = None
    printed: JsonValue = None
    to_mocks: JsonValue = None
    """The values that it handed to mocks, as one text. None where that was not watched."""
    raised: str = ""
    message: str = ""
    sqlstate: str = ""
    is_crash: bool = False
    """What it raised is one of the language's own errors, and not one that a caller would expect."""
    lines: list[Line] = []
    read_clock: bool = False
    call: str = ""
    """How it reads, with the arguments that it was given."""
    is_open: bool = False
    """It left a transaction for its caller to end."""
    caller: int = 0
