"""What a loaded schema lacks, such as an extension that this server does not have.

Each omission is kept in the database, as the comment on an empty schema, so that copies and cached images have it too.
"""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psycopg
from psycopg import sql

from harness.core.search import AnyResult
from harness.dialects.errors import SqlError
from harness.dialects.postgresql.server import Postgres
from harness.sql.files import Omission
from harness.sql.script import Statement

_PREFIX = "querywright_omits_"
_NOTED = """
SELECT obj_description(oid, 'pg_namespace') FROM pg_catalog.pg_namespace WHERE starts_with(nspname, %s) ORDER BY oid
"""
_ABOUT_AN_EXTENSION = re.compile(
    r'(?i)(?:(?P<creates>CREATE)|ALTER|DROP)\s+EXTENSION\s+(?:IF\s+NOT\s+EXISTS\s+)?(?!IF\b)(?:"(?P<quoted>[^"]+)"|(?P<bare>\w+))'
)
# An unknown schema, table, column, function, type, operator class or setting.
_UNKNOWN_NAME = ("3F000", "42P01", "42703", "42883", "42704")
# A search's result keeps the server's messages, and not their codes.
_SAYS_UNKNOWN = re.compile(r"\b(?:schema|relation|function|procedure|type|operator)\b[^\n]{0,200}? does not exist")


def passes_over(connection: psycopg.Connection, statement: Statement) -> bool:
    """Whether the statement is about an extension that the server lacks. If so, that is noted."""
    if not (match := _ABOUT_AN_EXTENSION.match(statement.text)):
        return False
    name = match["quoted"] or match["bare"].lower()
    if connection.execute("SELECT FROM pg_catalog.pg_available_extensions WHERE name = %s", [name]).rowcount:
        return False
    omission = Omission(
        f"The schema was loaded without the extension {name}, which this PostgreSQL lacks. "
        "Install its package, or name a server that has it in QUERYWRIGHT_POSTGRES_URL."
    )
    if match["creates"]:
        note(connection, omission)
    return omission in noted(connection)


def note(connection: psycopg.Connection, omission: Omission) -> None:
    name = sql.Identifier(_PREFIX + hashlib.sha256(omission.encode()).hexdigest()[:12])
    connection.execute(sql.SQL("CREATE SCHEMA IF NOT EXISTS {0}; COMMENT ON SCHEMA {0} IS {1}").format(name, omission))


def noted(connection: psycopg.Connection) -> list[Omission]:
    return [Omission(text) for (text,) in connection.execute(_NOTED, [_PREFIX]) if text]


@contextmanager
def explaining_unknown_names(server: Postgres, database: str) -> Iterator[None]:
    """An error about a name that the database does not know also says what the database lacks."""
    try:
        yield
    except SqlError as error:
        if error.sqlstate not in _UNKNOWN_NAME:
            raise
        with server.connect(database) as connection:
            if not (omissions := noted(connection)):
                raise
        raise SqlError(error.file, error.line, error.cause, error.sqlstate, " ".join(omissions)) from error


def with_omissions(server: Postgres, database: str, search: Callable[[], AnyResult]) -> AnyResult:
    """They are a shortfall if the search met an unknown name, as in a trigger's body. Otherwise they are a caveat."""
    with explaining_unknown_names(server, database):
        found = search()
    with server.connect(database) as connection:
        omissions = noted(connection)
    if omissions and _SAYS_UNKNOWN.search(found.model_dump_json()):
        return found.model_copy(update={"shortfalls": [*found.shortfalls, *omissions]})
    return found.model_copy(update={"caveats": [*found.caveats, *omissions]})
