"""Runs the model's SQL on PostgreSQL."""

import itertools
from contextlib import AbstractContextManager, closing, suppress

import psycopg
from psycopg.types.string import TextLoader

from harness.dialects.probe import MAX_ROWS, ProbeResult, up_to_first_error
from harness.dialects.watchdog import repeating_after
from harness.sql.script import Statement

_QUERY_WORDS = ("SELECT", "WITH", "VALUES", "TABLE", "(")


def probe_postgres(connection: psycopg.Connection, text: str, seconds: float) -> list[ProbeResult]:
    """Run statements up to the first error. Only for a database that is thrown away afterwards."""
    with cancelled_after(connection, seconds):
        return up_to_first_error(text, "postgresql", lambda statement: run_statement(connection, statement))


def cancelled_after(connection: psycopg.Connection, seconds: float) -> AbstractContextManager[None]:
    """A statement can switch off statement_timeout, so the deadline is kept from outside."""

    def cancel() -> None:
        with suppress(psycopg.Error):
            connection.cancel_safe(timeout=5)

    return repeating_after(seconds, cancel)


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
