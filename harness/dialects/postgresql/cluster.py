"""Which statements reach past the database that they run in: to roles, other databases or the server's machine.

Leaving them out keeps ordinary dumps and migrations away from the rest of a server. It is no defence against SQL that
is written to escape through a superuser's functions.
"""

import re

import psycopg

from harness.sql.script import Statement

_SERVER_WIDE = re.compile(
    r"(?:CREATE|ALTER|DROP) (?:DATABASE|TABLESPACE|SUBSCRIPTION)\b|ALTER SYSTEM\b|(?:REASSIGN|DROP) OWNED\b"
    r"|(?:COMMENT|SECURITY LABEL(?: FOR \S+)?) ON (?:DATABASE|TABLESPACE|SUBSCRIPTION|ROLE)\b"
    r"|(?:GRANT|REVOKE) .* ON (?:DATABASE|TABLESPACE|PARAMETER)\b|ALTER (?:ROLE|USER) .*\bIN DATABASE\b"
    r"|(?:PREPARE TRANSACTION|(?:COMMIT|ROLLBACK) PREPARED) '"
)
_OWNERSHIP = re.compile(
    r"ALTER (?!.* (?:ADD|DROP|ALTER|RENAME|SET) ).* OWNER TO \S+$"
    r"|(?:RE)?SET (?:SESSION |LOCAL )?(?:ROLE|SESSION AUTHORIZATION)\b"
)
# Without user mappings and dblink, no foreign table or function can log in to another database.
_PRIVATE_ONLY = re.compile(
    r"(?:CREATE|ALTER|DROP) (?:ROLE|USER|GROUP)\b|GRANT\b|REVOKE\b|ALTER DEFAULT PRIVILEGES\b"
    r"|CREATE EXTENSION (?:IF NOT EXISTS )?DBLINK\b"
)
_RUNS_CODE = ("DO", "CALL", "SELECT", "WITH")
# The ways for a superuser's statement to act outside its transaction, wherever in the text they stand.
_WAYS_OUT = re.compile(
    r"\b(?:dblink\w*|lo_export|pg_file_write|pg_terminate_backend|pg_cancel_backend|pg_reload_conf"
    r"|pg_(?:create|drop)_\w*replication_slot)\"?\s*\(|\bCOPY\b[^;]*\b(?:PROGRAM|TO)\s+E?'",
    re.IGNORECASE,
)
_SHARED_WRITES = """
SELECT coalesce(sum(pg_catalog.pg_stat_get_xact_tuples_inserted(oid) + pg_catalog.pg_stat_get_xact_tuples_updated(oid)
                    + pg_catalog.pg_stat_get_xact_tuples_deleted(oid)), 0)
FROM pg_catalog.pg_class
WHERE oid < 16384 AND relisshared AND relkind = 'r' AND relname <> 'pg_shdepend'
"""


def is_left_out(statement: Statement, *, private: bool) -> bool:
    """Whether it concerns the server or an object's owner. Roles and grants run only on a private server."""
    outline = statement.outline(None if statement.outline(1) in ("ALTER", "GRANT", "REVOKE") else 8)
    return bool(
        _SERVER_WIDE.match(outline) or _OWNERSHIP.match(outline) or (not private and _PRIVATE_ONLY.match(outline))
    )


def way_out(statement: Statement) -> str | None:
    """The call by which a statement would act on the server in a way that no rollback undoes."""
    match = _WAYS_OUT.search(statement.text) if statement.outline(1) in (*_RUNS_CODE, "COPY") else None
    return re.split(r"\W", match[0])[0] if match else None


def may_write_shared_catalogs(statement: Statement) -> bool:
    first = statement.outline(1)
    return first in _RUNS_CODE or (first in ("INSERT", "UPDATE", "DELETE") and "pg_" in statement.text.lower())


def shared_writes(connection: psycopg.Connection) -> int:
    """A counter that rises within a transaction when it writes a catalog that all databases share."""
    return int(next(connection.execute(_SHARED_WRITES, prepare=False))[0])
