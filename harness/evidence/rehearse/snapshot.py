"""The rows of some tables at one moment, keyed so that a rename changes nothing."""

from collections.abc import Collection
from dataclasses import dataclass

import psycopg

from harness.databases.replies import Row, text_rows

_COLUMNS = """
SELECT c.oid::int8, c.oid::regclass::text, attnum, quote_ident(attname),
       format_type(coalesce(nullif(typbasetype, 0), atttypid), -1), typcategory::text, attgenerated <> '',
       EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND attnum = ANY(indkey))
FROM pg_class c JOIN pg_attribute ON attrelid = c.oid JOIN pg_type t ON t.oid = atttypid
WHERE (c.oid = ANY(%s::oid[]) OR c.oid > %s::oid) AND relkind = 'r' AND relpersistence <> 't'
  AND attnum > 0 AND NOT attisdropped
ORDER BY c.oid, attnum
"""


@dataclass(frozen=True)
class StoredColumn:
    number: int
    name: str
    type: str
    """Without its length or precision."""
    category: str
    """pg_type's: N for numbers, S for strings, D for dates and times, and so on."""
    generated: bool
    in_key: bool


@dataclass(frozen=True)
class StoredTable:
    name: str
    columns: list[StoredColumn]
    rows: tuple[Row, ...]


Snapshot = dict[int, StoredTable]


def take_snapshot(connection: psycopg.Connection, oids: Collection[int], newer_than: int) -> Snapshot:
    """These tables, and any that the migration has made."""
    with connection.transaction(force_rollback=True):
        # Values must print alike before and after, whatever time zone or search_path the migration has set.
        connection.execute("RESET ALL; SET client_encoding = 'UTF8'")
        columns: dict[tuple[int, str], list[StoredColumn]] = {}
        for oid, name, *column in connection.execute(_COLUMNS, [list(oids), newer_than]):
            columns.setdefault((oid, name), []).append(StoredColumn(*column))
        return {
            oid: StoredTable(name, its, text_rows(connection.execute(f"SELECT * FROM ONLY {name}".encode())))
            for (oid, name), its in columns.items()
        }
