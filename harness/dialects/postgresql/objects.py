"""Reads a PostgreSQL database's objects from its catalog."""

from pathlib import Path

from harness.dialects.objects import Catalog, SchemaObject
from harness.dialects.postgresql.server import Postgres


def read_catalog(server: Postgres, database: str) -> Catalog:
    with server.connect(database) as connection:
        connection.execute("SET jit = off; SET search_path = public")
        rows = connection.execute(Path(__file__).with_suffix(".sql").read_bytes()).fetchall()
    return Catalog(
        SchemaObject(kind, name, definition or "", owner, frozenset(columns or ()), identity)
        for kind, name, definition, owner, columns, identity in rows
    )
