"""The statements that a server received, with their bind values, time and session, read from its log."""

import csv
import json
import os
import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path

from harness.core.engines import Engine
from harness.workspace.scratch import is_plain_file

_TIME, _DATABASE, _SESSION, _MESSAGE, _DETAIL = 0, 2, 5, 13, 14
_STATEMENT = re.compile(r"(?:statement|execute (?!fetch )[^:]*): (.*)", re.DOTALL)
_BIND_VALUE = re.compile(r"\$(\d+) = (NULL|'(?:[^']|'')*')")
# What clickhouse-connect sends on connecting says nothing about the code that connected.
_HANDSHAKE = ("SELECT version(), timezone()", "SELECT name, value, readonly FROM system.settings", "SELECT 1 AS check")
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
    if not received.text.startswith(_HANDSHAKE):
        row = asdict(received) | {"text": received.text.removesuffix("\n FORMAT Native")}
        with _WRITING, log.open("a") as file:
            file.write(json.dumps(row) + "\n")


def read_log(log: Path, position: int = 0) -> Iterator[Received]:
    """Reads PostgreSQL's own CSV log, and ours."""
    if not is_plain_file(log):
        return
    with open(log, errors="replace", newline="", opener=without_following) as file:
        file.seek(position)
        if log.suffix == ".csv":
            csv.field_size_limit(2**31 - 1)
            yield from filter(None, map(_from_csv, csv.reader(file)))
        else:
            from pydantic import TypeAdapter  # The process that only writes a log starts sooner without it.

            row = TypeAdapter(Received)
            for line in file:
                with suppress(ValueError):  # The last line may still be on its way.
                    yield row.validate_json(line)


def _from_csv(row: list[str]) -> Received | None:
    if len(row) <= _DETAIL or not (match := _STATEMENT.match(row[_MESSAGE])):
        return None
    at = datetime.fromisoformat(row[_TIME].replace(" UTC", "Z")).timestamp()
    return Received("postgresql", match[1], at, row[_DATABASE], row[_SESSION], dict(_BIND_VALUE.findall(row[_DETAIL])))
