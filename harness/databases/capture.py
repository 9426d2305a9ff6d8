"""What a private server received, with the bind values, the time and the session of each statement."""

import csv
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from pydantic import TypeAdapter

from harness.core.records import Engine
from harness.workspace.scratch import is_plain_file

_TIME, _DATABASE, _SESSION, _MESSAGE, _DETAIL = 0, 2, 5, 13, 14
_STATEMENT = re.compile(r"(?:statement|execute (?!fetch )[^:]*): (.*)", re.DOTALL)
_BIND_VALUE = re.compile(r"\$(\d+) = (NULL|'(?:[^']|'')*')")


@dataclass(frozen=True, slots=True)
class Received:
    engine: Engine
    text: str
    time: float = 0.0
    database: str = ""
    session: str = ""
    values: Mapping[str, str] = field(default_factory=dict)
    """Bind values as SQL literals, by the placeholder's number or name."""


def read_log(log: Path, position: int = 0) -> Iterator[Received]:
    """Reads PostgreSQL's own CSV log, and ours."""
    if not is_plain_file(log):
        return
    with log.open(errors="replace", newline="") as file:
        file.seek(position)
        if log.suffix == ".csv":
            csv.field_size_limit(2**31 - 1)
            yield from filter(None, map(_from_csv, csv.reader(file)))
        else:
            row = TypeAdapter(Received)
            for line in file:
                with suppress(ValueError):  # The last line may still be on its way.
                    yield row.validate_json(line)


def _from_csv(row: list[str]) -> Received | None:
    if len(row) <= _DETAIL or not (match := _STATEMENT.match(row[_MESSAGE])):
        return None
    time = datetime.fromisoformat(row[_TIME].replace(" UTC", "Z")).timestamp()
    return Received(
        "postgresql", match[1], time, row[_DATABASE], row[_SESSION], dict(_BIND_VALUE.findall(row[_DETAIL]))
    )
