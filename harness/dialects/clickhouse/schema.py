"""Loads a user's ClickHouse schema."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from clickhouse_connect.driver import Client
from clickhouse_connect.driver.binding import quote_identifier
from clickhouse_connect.driver.exceptions import Error as ClickHouseError

from harness.core.errors import QuerywrightError
from harness.core.text import one_line
from harness.dialects.clickhouse.ddl import Relocation, code_tokens, on_one_node, self_contained
from harness.dialects.clickhouse.server import ClickHouse, error_message
from harness.dialects.errors import SqlError, TimeLimitError
from harness.sql.files import SqlFile
from harness.sql.script import Statement, split_statements

STATEMENT_SECONDS = 60.0

_TABLE_EXISTS = 57
# No reply at all, TIMEOUT_EXCEEDED and QUERY_WAS_CANCELLED.
_NO_ANSWER = (None, 159, 394)
_ACCESS = re.compile(
    r"(?:CREATE|ALTER|DROP) (?:OR REPLACE )?(?:USER|ROLE|QUOTA|(?:ROW )?POLICY|(?:SETTINGS )?PROFILE)\b"
    r"|(?:\w+ NAMED COLLECTION|GRANT|REVOKE|SYSTEM|SET (?:DEFAULT )?ROLE)\b"
)
_ABOUT_DATABASES = re.compile(r"\w+ DATABASE\b|USE\b")
_WITHIN_A_DATABASE = re.compile(
    r"(?:CREATE|REPLACE|ALTER|DROP|RENAME|EXCHANGE) (?:OR REPLACE )?(?:TEMPORARY |MATERIALIZED )?"
    r"(?:TABLES?|VIEW|DICTIONARY|INDEX)\b|INSERT INTO (?!(?:TABLE )?FUNCTION\b)"
    r"|(?:SET|SELECT|OPTIMIZE|DELETE|UPDATE)\b|TRUNCATE (?!ALL\b|TABLES\b)"
)


def load_clickhouse_schema(
    server: ClickHouse, database: str, files: Iterable[SqlFile], seconds: float = STATEMENT_SECONDS
) -> Relocation:
    """Run the files in order, up to the first error, with every table placed in that one database.

    Send queries through the result's `apply`, since they may name the databases that the schema did.
    """
    relocation = Relocation(database)
    with closing(server.client(database, seconds + 5)) as client:
        for file in files:
            for statement in split_statements(file.text, "clickhouse"):
                outline = _outline(statement.text)
                if concerns_the_server(statement.text) or _ABOUT_DATABASES.match(outline):
                    continue
                if not (_WITHIN_A_DATABASE.match(outline) or server.is_private):
                    raise SqlError(
                        file.name,
                        statement.line,
                        "This would act outside the scratch database on the supplied server. "
                        "Unset QUERYWRIGHT_CLICKHOUSE_URL to use the embedded one",
                    )
                relocation.learn(statement.text)
                with _explained(file, statement, seconds, relocation):
                    _run(server, client, relocation.apply(self_contained(on_one_node(statement.text))), seconds)
    return relocation


def load_clickhouse_databases(server: ClickHouse, database: str, files: Iterable[SqlFile]) -> None:
    """Run the files with their database names kept, as an application needs them. Only for a private server."""
    with closing(server.client()) as client:
        for file in files:
            client.command(f"USE {quote_identifier(database)}")
            for statement in split_statements(file.text, "clickhouse"):
                if concerns_the_server(statement.text):
                    continue
                named = Relocation(database)
                named.learn(statement.text)
                text = on_one_node(statement.text)
                text = re.sub(r"(?i)^CREATE\s+DATABASE\s+(?!IF\b)", "CREATE DATABASE IF NOT EXISTS ", text)
                with _explained(file, statement, STATEMENT_SECONDS):
                    for name, _ in named.tables:
                        client.command(f"CREATE DATABASE IF NOT EXISTS {quote_identifier(name)}")
                    about_databases = _ABOUT_DATABASES.match(_outline(text))
                    _run(server, client, text if about_databases else self_contained(text), STATEMENT_SECONDS)


def concerns_the_server(statement: str) -> bool:
    """Statements about users, rights or the server are passed over."""
    return bool(_ACCESS.match(_outline(statement)))


def _run(server: ClickHouse, client: Client, statement: str, seconds: float) -> None:
    with server.deadline(seconds) as query_id:
        client.command(statement, settings={"query_id": query_id})


def _outline(statement: str) -> str:
    return " ".join(token.text.upper() for token in code_tokens(statement)[:6])


@contextmanager
def _explained(
    file: SqlFile, statement: Statement, seconds: float, relocation: Relocation | None = None
) -> Iterator[None]:
    """Only the server's refusal is a `SqlError`. A lack of time or of a reply says nothing against the statement."""
    started = time.monotonic()
    try:
        yield
    except ClickHouseError as error:
        if time.monotonic() - started >= seconds:
            raise TimeLimitError(file.name, statement.line, seconds) from error
        if error.code in _NO_ANSWER:
            raise QuerywrightError(f"{file.name}, line {statement.line}: {one_line(error_message(error))}") from error
        message = error_message(error).replace(f"{relocation.database}.", "") if relocation else error_message(error)
        names = [name for _, name in relocation.tables] if relocation else []
        if error.code == _TABLE_EXISTS and len(set(names)) < len(names):
            message += " All databases are loaded into one, so give only the one that the queries read"
        raise SqlError(file.name, statement.line, message) from error
