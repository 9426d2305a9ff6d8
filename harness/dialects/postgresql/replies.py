"""Sends one statement, and reads its answer as text in bounded memory."""

import select
from collections.abc import Iterator
from dataclasses import dataclass

import psycopg
from psycopg import errors
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGconn, PGresult

MAX_ROWS = 100_000

Row = tuple[str | None, ...]


class UnreadableReply(Exception):
    """The connection has been closed, since the rest of the answer will not be read."""


@dataclass(frozen=True)
class StatementReply:
    """What the server answered, with values as it prints them."""

    status: str = ""
    columns: tuple[str, ...] = ()
    rows: tuple[Row, ...] = ()
    left_out: bool = False
    """The statement concerns roles or the server, and had no effect."""


def ask(connection: psycopg.Connection, text: str) -> StatementReply:
    """Through libpq, because psycopg either buffers a whole result or streams it without its status.

    The extended protocol also makes the server refuse a second statement, should one slip past the splitter.
    """
    try:
        return _ask(connection, text)
    except KeyboardInterrupt:
        connection.close()  # With an answer still due, it could not even roll back.
        raise


def _ask(connection: psycopg.Connection, text: str) -> StatementReply:
    connection.pgconn.send_query_params(text.encode(), None)
    connection.pgconn.set_single_row_mode()
    rows: list[Row] = []
    endings = []
    for result in _results(connection.pgconn):
        if result.status == ExecStatus.SINGLE_TUPLE and len(rows) < MAX_ROWS:
            rows += _rows(result)
        elif result.status in (ExecStatus.SINGLE_TUPLE, ExecStatus.COPY_OUT, ExecStatus.COPY_IN):
            connection.close()
            too_many = f"the statement returns more than the limit of {MAX_ROWS:,} rows"
            raise UnreadableReply(too_many if rows else "COPY to or from the client is not supported here")
        else:
            endings.append(result)
    ending = endings[0]
    if ending.status == ExecStatus.FATAL_ERROR:
        raise errors.error_from_result(ending)
    columns = tuple(_text(ending.fname(column)) or "" for column in range(ending.nfields))
    return StatementReply(_text(ending.command_status) or "", columns, tuple(rows))


def text_rows(cursor: psycopg.Cursor) -> tuple[Row, ...]:
    """A cursor's result as the server printed it."""
    return tuple(_rows(cursor.pgresult)) if cursor.pgresult else ()


def _results(pgconn: PGconn) -> Iterator[PGresult]:
    socket = select.poll()
    socket.register(pgconn.socket, select.POLLOUT)
    while pgconn.flush():
        socket.poll()
    socket.modify(pgconn.socket, select.POLLIN)
    while True:
        while pgconn.is_busy():
            socket.poll()
            pgconn.consume_input()
        if (result := pgconn.get_result()) is None:
            return
        yield result


def _rows(result: PGresult) -> Iterator[Row]:
    for row in range(result.ntuples):
        yield tuple(_text(result.get_value(row, column)) for column in range(result.nfields))


def _text(value: bytes | None) -> str | None:
    return None if value is None else value.decode(errors="replace")
