"""Disposable copies of a loaded database."""

from collections.abc import Iterator
from contextlib import contextmanager

from psycopg import sql

from harness.dialects.postgresql.server import Postgres

_SETTINGS = """
SELECT split_part(setting, '=', 1), substr(setting, strpos(setting, '=') + 1)
FROM pg_db_role_setting JOIN pg_database ON oid = setdatabase, unnest(setconfig) AS setting
WHERE datname = %s AND setrole = 0 AND lower(split_part(setting, '=', 1)) IN ('search_path', 'timezone')
"""


@contextmanager
def copy_of(server: Postgres, database: str) -> Iterator[str]:
    """A copy that also has the original's search_path and time zone, which CREATE DATABASE leaves behind."""
    with server.scratch_database(database) as copy:
        with server.connect() as admin:
            for name, value in admin.execute(_SETTINGS, [database]).fetchall():
                admin.execute("SELECT pg_catalog.set_config(%s, %s, false)", [name, value])
                inherit = sql.SQL("ALTER DATABASE {} SET {} FROM CURRENT")
                admin.execute(inherit.format(sql.Identifier(copy), sql.Identifier(name.lower())))
        yield copy
