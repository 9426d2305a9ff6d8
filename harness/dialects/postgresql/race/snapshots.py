"""Reads everything that a database holds, and puts it back between schedules, which is much quicker than a new copy."""

from dataclasses import dataclass

import psycopg
from psycopg import sql

from harness.dialects.postgresql.replies import Row, text_rows

_MAX_RESTORED_ROWS = 2_000

_OWN = "c.oid >= 16384 AND c.relpersistence <> 't'"
_FILLED = f"""
SELECT c.oid::regclass::text,
       ARRAY(SELECT quote_ident(attname) FROM pg_attribute
             WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum)
FROM pg_class c WHERE {_OWN} AND c.relkind IN ('r', 'm') AND pg_relation_size(c.oid) > 0 ORDER BY 1
"""
_SHAPE = f"""
SELECT coalesce(sum(hashtext(concat(c.oid, c.relname, c.relnatts, c.relchecks))), 0)
FROM pg_class c WHERE {_OWN} AND c.relkind <> 't' AND c.relname NOT LIKE 'pg\\_toast%'
"""
_SEQUENCES = f"""
SELECT c.oid::regclass::text, coalesce(pg_sequence_last_value(c.oid), seqstart),
       pg_sequence_last_value(c.oid) IS NOT NULL
FROM pg_class c JOIN pg_sequence ON seqrelid = c.oid WHERE {_OWN}
"""
_TRIGGERS = """
SELECT tgrelid::regclass::text, quote_ident(tgname), CASE tgenabled WHEN 'A' THEN 'ALWAYS' ELSE '' END
FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid
WHERE NOT tgisinternal AND tgenabled IN ('O', 'A') AND (tgtype & 32 > 0 OR tgrelid::regclass::text = ANY(%s))
"""


@dataclass(frozen=True)
class TableRows:
    name: str
    columns: tuple[str, ...]
    rows: tuple[Row, ...]


@dataclass(frozen=True)
class SequenceState:
    name: str
    value: int
    called: bool


@dataclass(frozen=True)
class DatabaseSnapshot:
    tables: dict[str, TableRows]
    """Those that hold rows."""
    sequences: frozenset[SequenceState]
    shape: int
    """Changes when a relation is made, dropped or altered."""

    def growth_since(self, earlier: "DatabaseSnapshot") -> dict[str, int]:
        before = {name: len(table.rows) for name, table in earlier.tables.items()}
        return {name: len(table.rows) - before.get(name, 0) for name, table in self.tables.items()}


class SnapshotRestorer:
    """Remembers what a database held at first, and puts it back."""

    def __init__(self, connection: psycopg.Connection) -> None:
        self._connection = connection
        self._insertable: dict[str, str] = {}
        self.start = self.read()
        self._sequences = {state.name: self._exactly(state) for state in self.start.sequences}
        restorable = sum(len(table.rows) for table in self.start.tables.values()) <= _MAX_RESTORED_ROWS
        self._inserts = {name: self._insert(name) for name in self.start.tables} if restorable else None

    def read(self) -> DatabaseSnapshot:
        tables = {}
        for name, columns in self._connection.execute(_FILLED).fetchall():
            self._insertable[name] = ", ".join(columns)
            cursor = self._connection.execute(f"SELECT * FROM ONLY {name}".encode(), prepare=False)
            if rows := text_rows(cursor):
                names = tuple(column.name for column in cursor.description or ())
                tables[name] = TableRows(name=name, columns=names, rows=rows)
        sequences = frozenset(SequenceState(*row) for row in self._connection.execute(_SEQUENCES))
        return DatabaseSnapshot(tables, sequences, next(self._connection.execute(_SHAPE))[0])

    def restore(self, now: DatabaseSnapshot) -> bool:
        """False if only a new copy will do."""
        before = self.start.tables
        changed = [name for name in before | now.tables if before.get(name) != now.tables.get(name)]
        if now.shape != self.start.shape or (changed and self._inserts is None):
            return False
        try:
            if changed and self._inserts is not None:
                self._refill(changed, self._inserts)
        except psycopg.Error:
            # Rows that a NOT VALID constraint tolerates, a rule, or a materialized view.
            return False
        for moved in now.sequences - self.start.sequences:
            state = self._sequences[moved.name]
            self._connection.execute("SELECT setval(%s, %s, %s)", [state.name, state.value, state.called])
        return True

    def _refill(self, changed: list[str], inserts: dict[str, str]) -> None:
        # TRUNCATE rather than DELETE, so that rows return to their first order on disk and plans stay the same.
        with self._connection.transaction():
            triggers = self._connection.execute(_TRIGGERS, [list(inserts)]).fetchall()
            steps = [f"ALTER TABLE ONLY {table} DISABLE TRIGGER {name}" for table, name, _ in triggers]
            self._connection.execute(";".join([*steps, f"TRUNCATE {', '.join(changed)} CASCADE"]).encode())
            emptied = sorted(inserts.keys() - {name for name, _ in self._connection.execute(_FILLED)})
            # One statement, so that foreign keys are checked only when every row is back.
            clauses = ", ".join(f"_{number} AS ({inserts[name]})" for number, name in enumerate(emptied))
            steps = [f"WITH {clauses} SELECT", "SET CONSTRAINTS ALL IMMEDIATE"] if clauses else []
            steps += [f"ALTER TABLE ONLY {table} ENABLE {when} TRIGGER {name}" for table, name, when in triggers]
            self._connection.execute(";".join(steps).encode(), prepare=False)

    def _insert(self, table: str) -> str:
        columns = self._insertable[table]
        rows = text_rows(self._connection.execute(f"SELECT {columns} FROM ONLY {table}".encode()))
        values = ", ".join(f"({sql.SQL(', ').join(map(sql.Literal, row)).as_string()})" for row in rows)
        return f"INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE VALUES {values}"

    def _exactly(self, state: SequenceState) -> SequenceState:
        """The catalog does not show where RESTART or setval left a sequence that has not been called since."""
        if state.called:
            return state
        value = next(self._connection.execute(f"SELECT last_value FROM {state.name}".encode()))[0]
        return SequenceState(state.name, value, called=False)
