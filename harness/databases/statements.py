"""The statements that a server received, read from its log."""

import csv
import json
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness.workspace.scratch import is_plain_file

_MESSAGE_COLUMN = 13
_STATEMENT = re.compile(r"(?:statement|execute [^:]*): (.*)", re.DOTALL)
# What clickhouse-connect sends on connecting says nothing about the code that connected.
_HANDSHAKE = ("SELECT version(), timezone()", "SELECT name, value, readonly FROM system.settings", "SELECT 1 AS check")
_WRITING = threading.Lock()


def log_position(log: Path) -> int:
    return log.stat().st_size if is_plain_file(log) else 0


def log_statement(log: Path, statement: str) -> None:
    """Add to a log of our own, which holds one JSON string a line."""
    if not statement.startswith(_HANDSHAKE):
        with _WRITING, log.open("a") as file:
            file.write(json.dumps(statement.removesuffix("\n FORMAT Native")) + "\n")


def logged_statements(log: Path, position: int = 0) -> Iterator[str]:
    """Reads PostgreSQL's own CSV log, and ours."""
    if not is_plain_file(log):
        return
    with log.open(errors="replace", newline="") as file:
        file.seek(position)
        if log.suffix == ".csv":
            csv.field_size_limit(2**31 - 1)
            for row in csv.reader(file):
                if len(row) > _MESSAGE_COLUMN and (match := _STATEMENT.match(row[_MESSAGE_COLUMN])):
                    yield match[1]
        else:
            for line in file:
                with suppress(ValueError):  # The last line may still be on its way.
                    yield str(json.loads(line))
