"""Rows that are older than a NOT VALID constraint, and so need not meet it."""

import psycopg

from harness.dialects.postgresql.catalog import ENFORCED
from harness.dialects.postgresql.generator import PostgresGenerator
from harness.evidence.generator.tables import DataSet

_NOT_VALID = f"""
SELECT format('ALTER TABLE %%s DROP CONSTRAINT %%I;', conrelid::regclass, conname),
       format('ALTER TABLE %%s ADD CONSTRAINT %%I %%s;', conrelid::regclass, conname, pg_get_constraintdef(oid))
FROM pg_constraint c
WHERE conrelid = ANY(%s::regclass[]) AND NOT convalidated AND conislocal AND conparentid = 0 AND {ENFORCED}
ORDER BY conname
"""


class OldRowsGenerator(PostgresGenerator):
    """Its SQL lifts those constraints, inserts the rows, and adds the constraints again as they were."""

    def __init__(self, connection: psycopg.Connection, tables: list[str], hints: list[str]) -> None:
        constraints = connection.execute(_NOT_VALID, [tables]).fetchall()
        self._lift = "".join(f"{drop}\n" for drop, _ in constraints)
        self._restore = "".join(f"{add}\n" for _, add in constraints)
        with connection.transaction(force_rollback=True):
            connection.execute(self._lift.encode())
            super().__init__(connection, tables, [*hints, *(add for _, add in constraints)])

    def sql(self, data: DataSet, *, sequences: bool = True) -> str:
        rows = super().sql(data, sequences=sequences)
        if not data.rows or not self._lift:
            return rows
        return f"{self._lift}{rows}SET CONSTRAINTS ALL IMMEDIATE;\n{self._restore}"
