"""Ways to hold side A in the middle of a statement, so that B can take locks there.

Two statements that each lock several rows deadlock only if they overlap, which no order of whole statements shows.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import psycopg

from harness.dialects.postgresql.types import literal

RowVersions = Mapping[tuple[str, str], str]
"""For each table and row as text, a mark that changes when a transaction locks, updates or deletes the row."""

_TABLES = "SELECT oid::regclass::text FROM pg_class WHERE oid >= 16384 AND relkind = 'r' AND relpersistence <> 't'"
# A row that is not there yet cannot be locked, so a trigger asks for a numbered lock before each insert.
_COUNTING_FUNCTION = """
CREATE OR REPLACE FUNCTION querywright_pause() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE earlier int := coalesce(nullif(current_setting('querywright.inserts', true), ''), '0');
BEGIN
    PERFORM set_config('querywright.inserts', (earlier + 1)::text, false);
    PERFORM pg_advisory_xact_lock_shared(pg_backend_pid(), earlier + 1);
    RETURN NEW;
END $$;
DROP TRIGGER IF EXISTS querywright_pause ON {table};
CREATE TRIGGER querywright_pause BEFORE INSERT ON {table} FOR EACH ROW EXECUTE FUNCTION querywright_pause()
"""


@dataclass(frozen=True)
class Pause:
    """A lock that a third session holds until neither side can go on."""

    table: str
    row: str | int
    """An existing row as text, or the number of a row among those that A inserts."""

    def hold(self, connection: psycopg.Connection, pid: int) -> None:
        """Leaves the connection in a transaction, whose end lets A (the process `pid`) go on."""
        if isinstance(self.row, int):
            connection.execute(_COUNTING_FUNCTION.format(table=self.table).encode())
            lock = f"SELECT pg_advisory_xact_lock({pid}, {self.row})"
        else:
            lock = f"SELECT FROM ONLY {self.table} t WHERE ROW(t.*)::text = {literal(self.row)} FOR UPDATE"
        connection.execute(f"BEGIN; {lock}".encode())

    def __str__(self) -> str:
        if isinstance(self.row, int):
            return f"A is held up before row {self.row} of those that it inserts into {self.table}, until B waits too."
        return f"A third session locks the row {self.row} of {self.table} until both sides wait."


@dataclass(frozen=True)
class Footprint:
    """What one side does to the starting rows when it runs alone."""

    locked: frozenset[tuple[str, str]]
    growth: Mapping[str, int]
    """By how many rows each table grew."""


def row_versions(connection: psycopg.Connection) -> RowVersions:
    versions: dict[tuple[str, str], str] = {}
    for (table,) in connection.execute(f"{_TABLES} AND pg_relation_size(oid) > 0").fetchall():
        query = f"SELECT ROW(t.*)::text, concat(t.ctid, t.xmax) FROM ONLY {table} t"
        versions |= {(table, row): mark for row, mark in connection.execute(query.encode(), prepare=False)}
    return versions


def pauses(a: Footprint, b: Footprint, growth_together: Mapping[str, int]) -> Iterator[Pause]:
    """One at each row that both sides lock or insert. A deadlock needs two such rows."""
    shared = sorted(a.locked & b.locked)
    # Where both insert one key, the table grows by less than the sum of what each adds alone.
    collisions = {
        table: rows + b.growth[table] - growth_together.get(table, 0)
        for table, rows in a.growth.items()
        if rows > 0 and b.growth.get(table, 0) > 0
    }
    if len(shared) + sum(collisions.values()) >= 2:
        yield from (Pause(table, row) for table, row in shared)
        for table in (table for table, count in sorted(collisions.items()) if count > 0):
            yield from (Pause(table, number + 1) for number in range(a.growth[table]))
