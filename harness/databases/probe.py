"""Runs the model's SQL and returns what it gave, in bounded time and space."""

import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

import psycopg
from psycopg.types.string import TextLoader

from harness.core.records import Engine
from harness.core.text import clip
from harness.databases.script import Statement, split_statements

MAX_ROWS = 50
CELL_CHARACTERS = 500
_QUERY_WORDS = ("SELECT", "WITH", "VALUES", "TABLE", "(")


@dataclass(frozen=True)
class ProbeResult:
    """What one statement gave: rows, a status such as `INSERT 0 2`, or an error."""

    statement: str
    columns: tuple[str, ...] = ()
    rows: tuple[tuple[str | None, ...], ...] = ()
    more_rows: bool = False
    status: str = ""
    error: str | None = None

    @classmethod
    def of_rows(cls, statement: str, columns: Iterable[str], rows: Sequence[Sequence[str | None]]) -> "ProbeResult":
        cells = tuple(tuple(cell and clip(cell, CELL_CHARACTERS) for cell in row) for row in rows[:MAX_ROWS])
        return cls(statement, tuple(columns), cells, more_rows=len(rows) > MAX_ROWS, status="" if rows else "no rows")


def up_to_first_error(text: str, engine: Engine, run: Callable[[Statement], ProbeResult]) -> list[ProbeResult]:
    results = []
    for statement in split_statements(text, engine):
        results.append(run(statement))
        if results[-1].error:
            break
    return results


def probe_postgres(connection: psycopg.Connection, text: str, seconds: float) -> list[ProbeResult]:
    """Run statements up to the first error. Only for a database that is thrown away afterwards."""
    with cancelled_after(connection, seconds):
        return up_to_first_error(text, "postgresql", lambda statement: run_statement(connection, statement))


@contextmanager
def cancelled_after(connection: psycopg.Connection, seconds: float) -> Iterator[None]:
    """A statement can switch off statement_timeout, or catch one cancellation, so the deadline is kept from outside."""
    finished = threading.Event()

    def cancel() -> None:
        pause = seconds
        while not finished.wait(pause):
            with suppress(psycopg.Error):
                connection.cancel_safe(timeout=5)
            pause = 0.05

    watcher = threading.Thread(target=cancel, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()


def run_statement(connection: psycopg.Connection, statement: Statement) -> ProbeResult:
    """Values come back as the server prints them. The extended protocol refuses a second statement in the text."""
    cursor, text = connection.cursor(), statement.text
    for kind in psycopg.postgres.types:
        for oid in (kind.oid, kind.array_oid):
            cursor.adapters.register_loader(oid, TextLoader)
    try:
        if statement.copy_data is not None:
            with cursor.copy(text.encode()) as copy:
                copy.write(statement.copy_data)
            return ProbeResult(text, status=f"COPY {cursor.rowcount}")
        if statement.outline(1) in _QUERY_WORDS:
            with closing(cursor.stream(text.encode())) as stream:  # type: ignore[type-var]
                rows = list(itertools.islice(stream, MAX_ROWS + 1))
        elif cursor.execute(text.encode(), prepare=True).description:
            rows = cursor.fetchmany(MAX_ROWS + 1)
        else:
            return ProbeResult(text, status=cursor.statusmessage or "done")
    except psycopg.Error as error:
        if error.sqlstate is None and "didn't produce a result" in str(error):
            return ProbeResult(text, status="done")
        return ProbeResult(text, error=explain(error))
    return ProbeResult.of_rows(text, (column.name for column in cursor.description or ()), rows)


def explain(error: psycopg.Error) -> str:
    return "The statement ran out of time." if isinstance(error, psycopg.errors.QueryCanceled) else str(error)
