"""The statements that a server received, with their bind values, time and session, read from its log."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from harness.core.engines import Engine
from harness.workspace.scratch import is_plain_file

_WRITING = threading.Lock()


@dataclass(frozen=True, slots=True)
class Received:
    engine: Engine
    text: str
    time: float = field(default_factory=time.time)
    database: str = ""
    session: str = ""
    values: Mapping[str, str] = field(default_factory=dict)
    """Bind values as SQL literals, by the placeholder's number or name."""


def log_position(log: Path) -> int:
    return log.stat().st_size if is_plain_file(log) else 0


def without_following(path: str, flags: int) -> int:
    """An opener for a log. Its server can write to its folder, and so could swap in a link or a pipe at any moment."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def log_statement(log: Path, received: Received) -> None:
    """Add to a log of our own, which holds one JSON object a line."""
    with _WRITING, log.open("a") as file:
        file.write(json.dumps(asdict(received)) + "\n")


def logged_statements(lines: Iterable[str]) -> Iterator[Received]:
    from pydantic import TypeAdapter  # The process that only writes a log starts sooner without it.

    row = TypeAdapter(Received)
    for line in lines:
        with suppress(ValueError):  # The last line may still be on its way.
            yield row.validate_json(line)


def read_log(
    log: Path, position: int = 0, parse: Callable[[Iterable[str]], Iterator[Received]] = logged_statements
) -> Iterator[Received]:
    if is_plain_file(log):
        with open(log, errors="replace", newline="", opener=without_following) as file:
            file.seek(position)
            yield from parse(file)
