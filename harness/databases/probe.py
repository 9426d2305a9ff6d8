"""Runs the model's SQL and returns what it gave, in bounded time and space."""

import itertools
import threading
from contextlib import closing
from dataclasses import dataclass

import psycopg

from harness.core.text import one_line
from harness.databases.script import split_statements

MAX_ROWS = 50
_CELL_CHARACTERS = 500


@dataclass(frozen=True)
class ProbeResult:
    """What one statement gave: rows, a status such as `INSERT 0 2`, or an error."""

    statement: str
    columns: tuple[str, ...] = ()
    rows: tuple[tuple[str | None, ...], ...] = ()
    more_rows: bool = False
    status: str = ""
    error: str | None = None


def probe_postgres(connection: psycopg.Connection, text: str, seconds: float) -> list[ProbeResult]:
    """Run statements up to the first error. Only for a server that is thrown away afterwards."""
    # A statement can switch off statement_timeout, so the deadline is kept from outside.
    deadline = threading.Timer(seconds, connection.cancel_safe)
    deadline.start()
    results = []
    try:
        for statement in split_statements(text):
            results.append(_run(connection, statement.text))
            if results[-1].error:
                break
    finally:
        deadline.cancel()
    return results


def _run(connection: psycopg.Connection, statement: str) -> ProbeResult:
    cursor = connection.cursor()
    try:
        with closing(cursor.stream(statement.encode())) as stream:  # type: ignore[type-var]
            rows = list(itertools.islice(stream, MAX_ROWS + 1))
            columns = tuple(column.name for column in cursor.description or ())
    except psycopg.Error as error:
        if error.sqlstate is None and "didn't produce a result" in str(error):
            return ProbeResult(statement, status="done")
        return ProbeResult(statement, error=str(error))
    cells = tuple(tuple(None if v is None else one_line(str(v), _CELL_CHARACTERS) for v in row) for row in rows)
    return ProbeResult(statement, columns, cells[:MAX_ROWS], more_rows=len(cells) > MAX_ROWS)
