"""The statements that a private PostgreSQL server received, read from its log."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from harness.workspace.scratch import is_plain_file

_MESSAGE_COLUMN = 13
_STATEMENT = re.compile(r"(?:statement|execute [^:]*): (.*)", re.DOTALL)


def log_position(log: Path) -> int:
    return log.stat().st_size if is_plain_file(log) else 0


def logged_statements(log: Path, position: int = 0) -> Iterator[str]:
    if not is_plain_file(log):
        return
    csv.field_size_limit(2**31 - 1)
    with log.open(errors="replace", newline="") as file:
        file.seek(position)
        for row in csv.reader(file):
            if len(row) > _MESSAGE_COLUMN and (match := _STATEMENT.match(row[_MESSAGE_COLUMN])):
                yield match[1]
