"""Builds a database again from the statements that its server received."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import psycopg
from psycopg import sql

from harness.dialects.database import is_scratch
from harness.dialects.postgresql.copies import copy_of
from harness.dialects.postgresql.server import Postgres
from harness.dialects.statements import Received
from harness.sql.parse import parse

_BEYOND_A_DATABASE = re.compile(r"(?i)\w+\s+(?:DATABASE|SYSTEM|TABLESPACE)\b")
_TEMPORARY = re.compile(r"(?i)(?<=^CREATE)\s+TEMP(?:ORARY)?\b|\bON COMMIT DROP\b")
_SEARCH_PATH = re.compile(r"(?is)SET\s+(?:\w+\s+)?(search_path\b.*)")
_STATEMENT_SECONDS = 120


def lineage(name: str, history: Sequence[Received]) -> tuple[str, list[Received]]:
    """Follows CREATE DATABASE back to a template that was there before the history began."""
    for index in reversed(range(len(history))):
        sent = parse(history[index].text) if _BEYOND_A_DATABASE.match(history[index].text) else None
        creation = sent.definition if sent and sent.kind == "create" else None
        if sent and creation and creation.kind == "database" and sent.tokens[2].text == name:
            named = creation.after("template")
            template, inherited = lineage(named.text if named else "template1", history[:index])
            return template, inherited + _within(name, history[index:])
    return name, _within(name, history)


@contextmanager
def replayed(server: Postgres, template: str, history: Sequence[Received]) -> Iterator[str]:
    """The name of a copy of the template, on which the statements have run."""
    with server.connect() as admin:
        exists = admin.execute("SELECT FROM pg_database WHERE datname = %s", [template]).rowcount
    may_copy = exists and (server.is_private or is_scratch(template))
    with copy_of(server, template if may_copy else "template1") as copy:
        with server.connect(copy) as connection:
            connection.execute(f"SET statement_timeout = '{_STATEMENT_SECONDS}s'")
            for each in history:
                # The log also holds statements that failed, and those fail again.
                with suppress(psycopg.Error):
                    connection.execute(_TEMPORARY.sub("", each.text).encode())
                    if path := _SEARCH_PATH.match(each.text):
                        connection.execute(f"ALTER DATABASE {sql.Identifier(copy).as_string()} SET {path[1]}".encode())
        yield copy


def _within(name: str, history: Sequence[Received]) -> list[Received]:
    return [each for each in history if each.database == name and not _BEYOND_A_DATABASE.match(each.text)]
