"""INSERTs that count on a table's keys: on one that ON CONFLICT names, or on a sequence that is ahead of the rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import psycopg
from psycopg import errors

from harness.dialects.postgresql.rehearse import remedies
from harness.evidence.generator.tables import TableColumn

_CONFLICT_TARGETS = """
SELECT DISTINCT concat('(', (SELECT string_agg(pg_get_indexdef(indexrelid, n, false), ', ' ORDER BY n)
                             FROM generate_series(1, indnkeyatts) n), ')', ' WHERE ' || pg_get_expr(indpred, indrelid))
FROM pg_catalog.pg_index WHERE indrelid = to_regclass(%s) AND indisunique AND indimmediate AND indisvalid
  AND NOT indisexclusion ORDER BY 1
"""
# The sequence behind a unique column's default, or behind its identity.
_SEQUENCE = """
SELECT seqrelid::regclass::text, seqincrement
FROM pg_catalog.pg_attribute a
LEFT JOIN pg_catalog.pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum)
JOIN pg_catalog.pg_sequence ON CASE WHEN attidentity <> ''
    THEN seqrelid = pg_get_serial_sequence(attrelid::regclass::text, attname)::regclass
    ELSE pg_get_expr(adbin, adrelid) = format('nextval(%%L::regclass)', seqrelid::regclass) END
WHERE attrelid = to_regclass(%s) AND attname = %s AND atttypid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype)
  AND EXISTS (SELECT FROM pg_catalog.pg_index
              WHERE indrelid = attrelid AND indisunique AND indnkeyatts = 1 AND indkey[0] = attnum AND indpred IS NULL)
"""


@dataclass(frozen=True)
class Upsert:
    table: str
    target: str
    remedy: ClassVar[str] = remedies.KEY_LOST

    @property
    def sql(self) -> str:
        """It needs no row, since the server looks for the key when it plans the statement."""
        return f"INSERT INTO {self.table} SELECT WHERE false ON CONFLICT {self.target} DO NOTHING"

    def complaint(self, connection: psycopg.Connection) -> str | None:
        try:
            with connection.transaction(force_rollback=True):
                connection.execute(f"EXPLAIN {self.sql}".encode())
        except errors.QueryCanceled:
            raise
        except errors.InvalidColumnReference as error:
            return f"{error.diag.message_primary} {self.target}"
        except psycopg.Error:
            return None  # A table or a column that is gone is reported as such.
        return None


@dataclass(frozen=True)
class NumberedInsert:
    """It leaves a key to the column's sequence."""

    sql: str
    table: str
    column: TableColumn
    remedy: ClassVar[str] = remedies.SEQUENCE_BEHIND

    def complaint(self, connection: psycopg.Connection) -> str | None:
        """Read from the sequence, since trying the INSERT would move it on, and no rollback undoes that."""
        for sequence, step in connection.execute(_SEQUENCE, [self.table, self.column.name]).fetchall():
            following = f"SELECT last_value::numeric + is_called::int * {step} FROM {sequence}"
            taken = f"SELECT {self.column.quoted} FROM {self.table} WHERE {self.column.quoted} = ({following})"
            if row := connection.execute(taken.encode()).fetchone():
                return f"the sequence {sequence} next gives {row[0]}, which a row already has as its {self.column.name}"
        return None


def upserts(connection: psycopg.Connection, table: str) -> Iterator[Upsert]:
    """One for each key that ON CONFLICT can name."""
    for (target,) in connection.execute(_CONFLICT_TARGETS, [table]).fetchall():
        yield Upsert(table, target)
