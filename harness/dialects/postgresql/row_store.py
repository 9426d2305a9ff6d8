"""PostgreSQL's half of replay. It needs a superuser, on a server that is thrown away afterwards."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from decimal import Context, Decimal
from pathlib import Path
from random import Random

import psycopg
from psycopg.types.datetime import IntervalLoader

from harness.core.text import one_line
from harness.dialects.objects import bare_name
from harness.dialects.postgresql.catalog import PostgresCatalog
from harness.dialects.postgresql.generator import PostgresGenerator
from harness.dialects.postgresql.types import literal
from harness.evidence.generator.space import DataSpace
from harness.evidence.generator.tables import DataSet, Row, Value
from harness.evidence.replay.interfaces import NotReplayable, RowStore, StoredRow, Tables
from harness.sql.parse import Sql

_MOST_ROWS = 100_000
_HOLD = "7170, 7170"
_KEYS_LEFT_FREE = 1000
_SESSION = """
SET session_replication_role = replica; SET log_statement = none; SET statement_timeout = '60s';
SET lock_timeout = '10s'; SET timezone = UTC; SET IntervalStyle = postgres; SET row_security = off
"""
# Without indexes, the order of a result without ORDER BY is that of the rows, which can be reversed.
_SERVER = {"deadlock_timeout": "50ms", "enable_indexscan": "off", "enable_indexonlyscan": "off"}
_OTHER_PLANS = (("enable_hashagg", "enable_hashjoin"), ("enable_sort", "enable_mergejoin", "enable_nestloop"))
_COLUMNS = """
SELECT attrelid::regclass::text, attname::text, quote_ident(attname), attgenerated <> '',
       pg_get_serial_sequence(attrelid::regclass::text, attname)::regclass::text,
       format_type(atttypid, atttypmod), relkind = 'r'
FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
WHERE attrelid = ANY (%s::regclass[]) AND attnum > 0 AND NOT attisdropped ORDER BY attrelid, attnum
"""
_SEQUENCES = """
SELECT seqrelid::regclass::text, coalesce(pg_sequence_last_value(seqrelid), seqstart), seqmax FROM pg_sequence
WHERE seqincrement > 0 AND seqrelid::regclass::text NOT LIKE 'querywright.%'
"""
_LEFTOVERS = """
SELECT name || ' = ' || setting FROM pg_settings WHERE source = 'session'
UNION SELECT 'role = ' || current_user WHERE current_user <> session_user
UNION SELECT 'an advisory lock' FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
UNION SELECT name || ' = ' || current_setting(name, true) FROM unnest({names}::text[]) name
WHERE current_setting(name, true) <> ''
"""


@dataclass(frozen=True)
class _Column:
    name: str
    quoted: str
    is_generated: bool
    sequence: str | None
    type: str


@contextmanager
def postgres_row_store(connection: psycopg.Connection) -> Iterator[RowStore]:
    with connection:
        try:
            yield PostgresRowStore(connection)
        except psycopg.Error as error:
            raise NotReplayable(f"its database could not be reset ({one_line(str(error), 200)})") from error


class PostgresRowStore(RowStore):
    def __init__(self, connection: psycopg.Connection) -> None:
        self._connection = connection
        self._run(_SESSION)
        self._columns: dict[str, list[_Column]] = {}
        self._alone: dict[str, str] = {}
        """How to name a table without those that inherit from it."""
        for table, *column, is_plain in connection.execute(_COLUMNS, [PostgresCatalog(connection).table_names()]):
            self._columns.setdefault(table, []).append(_Column(*column))
            self._alone[table] = f"ONLY {table}" if is_plain else table
        self.columns = {table: [each.name for each in columns] for table, columns in self._columns.items()}
        views = "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'm' AND relispopulated ORDER BY oid"
        self._refreshing = [f"REFRESH MATERIALIZED VIEW {view}" for (view,) in self._run(views)]
        self._run(Path(__file__).with_suffix(".sql").read_text())
        self._configure(_SERVER)
        self._rows: dict[str, Sequence[StoredRow]] = {}
        self._written: set[str] = set()
        self._next_keys: dict[str, tuple[int, int]] = {}

    def _run(self, script: str) -> psycopg.Cursor:
        return self._connection.execute(script.encode(), prepare=False)

    def ignore(self, tables: Sequence[str]) -> None:
        for table in [name for name in self._columns if bare_name(name) in map(bare_name, tables)]:
            self._run(f"DROP TRIGGER querywright ON {table}")
            del self._columns[table]
        self.columns = {table: self.columns[table] for table in self._columns}

    def snapshot(self) -> Tables:
        self._rows, self._written = self._read(self._columns), set()
        self._next_keys = {name: (last, most) for name, last, most in self._run(_SEQUENCES)}
        for table, columns in self._columns.items():
            for column in (each for each in columns if each.sequence in self._next_keys):
                last, most = self._next_keys[column.sequence or ""]
                keys = [int(key) for row in self._rows[table] if (key := row[column.name] or "").isdecimal()]
                self._next_keys[column.sequence or ""] = max([last, *keys]), most
        return dict(self._rows)

    def number_like(self, other: RowStore) -> None:
        assert isinstance(other, PostgresRowStore)
        self._next_keys = {name: other._next_keys.get(name, own) for name, own in self._next_keys.items()}

    def load(
        self, tables: Tables, *, seed: int = 0, exactly: bool = False, fail: int = 0, sqlstate: str = "", hold: int = 0
    ) -> Tables | None:
        stale = [
            name
            for name, rows in tables.items()
            if name in self._written or (rows is not self._rows[name] and (exactly or rows != self._rows[name]))
        ]
        emptying = [f"DELETE FROM {self._alone[name]}" for name in stale]
        if exactly and stale:
            # New rows would fill the gaps that old ones left, in any order.
            self._run(";".join(emptying))
            self._run(f"VACUUM {', '.join(stale)}")
            self._written |= set(stale)
        keys = {
            name: min(last + _KEYS_LEFT_FREE * (1 + seed), most - 1) for name, (last, most) in self._next_keys.items()
        }
        numbering = ", ".join(f"({literal(name)}, {key})" for name, key in {**keys, "querywright.writes": 0}.items())
        plan = f"fail = {fail}, code = {literal(sqlstate or 'io_error')}, hold = {hold}"
        steps = [*emptying, *self._inserts({name: tables[name] for name in stale}), *self._refreshing]
        steps += ["DELETE FROM querywright.written", f"UPDATE querywright.plan SET {plan}"]
        steps += [f"SELECT count(setval(name, key)) FROM (VALUES {numbering}) next (name, key)"]
        try:
            self._rows |= self._read(stale, first=steps + [f"SELECT pg_advisory_lock({_HOLD})"] * bool(hold))
        except (psycopg.DataError, psycopg.IntegrityError, psycopg.errors.ProgramLimitExceeded):
            return None
        self._written = set()
        return dict(self._rows)

    def written(self) -> tuple[Tables, int]:
        query = "SELECT ARRAY(SELECT DISTINCT name FROM querywright.written), last_value FROM querywright.writes"
        ((names, writes),) = self._run(query).fetchall()
        self._written |= (written := self._columns.keys() & names)
        return self._read(sorted(written)) if written else {}, writes

    def other_plans(self) -> Iterator[None]:
        for settings in _OTHER_PLANS:
            self._configure(dict.fromkeys(settings, "off"))
            try:
                yield
            finally:
                self._configure(dict.fromkeys(settings, "on"))

    def _configure(self, settings: Mapping[str, str]) -> None:
        """Other sessions follow before their next statement, once the server has passed the signal on."""
        for name, value in settings.items():
            self._run(f"ALTER SYSTEM SET {name} = '{value}'")
        self._run("SELECT pg_reload_conf(), pg_sleep(0.02)")

    def by_meaning(self, table: str, row: StoredRow) -> StoredRow:
        values = ((each, row[each.name]) for each in self._columns[table] if each.name in row)
        return {column.name: text and self._respelled(column.type, text) for column, text in values}

    def _respelled(self, type_: str, text: str) -> str:
        with suppress(ValueError, ArithmeticError, RecursionError, psycopg.DataError):  # Too large for Python.
            if type_ == "interval":
                return str(IntervalLoader(0, self._connection).load(text.encode()))
            if type_ == "numeric":
                return f"{Decimal(text).normalize(Context(prec=1000)):f}"
            if type_ in ("json", "jsonb"):
                return json.dumps(json.loads(text), sort_keys=True, ensure_ascii=False)
        return text

    def waiting(self) -> int:
        return len(self._run("SELECT DISTINCT pid FROM pg_locks WHERE NOT granted").fetchall())

    def release(self) -> None:
        self._run("SELECT pg_advisory_unlock_all()")

    def write_meanwhile(self, row: Row, column: str, value: Value) -> bool:
        table, key = row.table, _key_of(row)
        self._written.add(table.name)
        try:
            self._run(
                f"SELECT FROM {table.name} WHERE {key} FOR NO KEY UPDATE NOWAIT; SET LOCAL lock_timeout = '1s';"
                f"UPDATE {table.name} SET {table.columns[column].quoted} = {literal(value)} WHERE {key}"
            )
        except (psycopg.errors.LockNotAvailable, psycopg.DataError, psycopg.IntegrityError):
            return False
        return True

    def insert_meanwhile(self, row: Row, parent: Row) -> bool:
        self._written.add(row.table.name)
        # This session checks no foreign key, so it takes that check's lock by itself.
        check = f"SELECT FROM {parent.table.name} WHERE {_key_of(parent)} FOR KEY SHARE NOWAIT"
        with suppress(psycopg.errors.LockNotAvailable, psycopg.DataError, psycopg.IntegrityError):
            if self._run(check).rowcount:
                self._run(";".join(["SET LOCAL lock_timeout = '1s'", *self._inserts({row.table.name: [row.values]})]))
                return True
        return False

    def data_space(self, tables: Sequence[str], statements: Sequence[Sql]) -> DataSpace:
        catalog, hints = PostgresCatalog(self._connection), [each.text for each in statements]
        reach = catalog.reach(hints)
        reached = reach.tables + (catalog.children(reach.tables) if "delete" in reach.verbs else [])
        reached = [name for name in reached if name in self._columns]
        self._changeable = [*tables, *(name for name in self._columns if not self._rows[name] or name in self._written)]
        # The generator would take any rows that are there for ones that stay.
        with self._connection.transaction(force_rollback=True):
            self._empty()
            self._generator = PostgresGenerator(self._connection, [*reached, *tables], hints)
        space = self._generator.space
        return replace(space, targets=[table for table in space.targets if table.name in reached])

    def repaired(self, data: DataSet, random: Random) -> DataSet:
        with self._connection.transaction(force_rollback=True):
            self._empty()
            return self._generator.populate(data, random)

    def _empty(self) -> None:
        self._run(";".join(f"DELETE FROM {self._alone[name]}" for name in self._changeable))

    def script(self, tables: Tables) -> str:
        steps = ["SET session_replication_role = replica", *self._inserts(tables), "RESET session_replication_role"]
        return "".join(f"{step};\n" for step in steps)

    def leftovers_query(self, statements: Sequence[Sql]) -> str:
        setting = (each.text for each in statements if each.kind == "set" or "set_config" in each.words)
        names = sorted({name for text in setting for name in re.findall(r"[a-z_]\w*\.[\w.]+", text)})
        return _LEFTOVERS.format(names=literal("{" + ",".join(names) + "}"))

    def _inserts(self, tables: Tables) -> Iterator[str]:
        for table, rows in ((table, rows) for table, rows in tables.items() if rows):
            columns = [each for each in self._columns[table] if not each.is_generated]
            cells = ((literal(row[c.name]) if c.name in row else "DEFAULT" for c in columns) for row in rows)
            values = ",\n".join(f"  ({', '.join(row)})" for row in cells)
            names = ", ".join(each.quoted for each in columns)
            yield f"INSERT INTO {table} ({names}) OVERRIDING SYSTEM VALUE VALUES\n{values}"

    def _read(self, tables: Collection[str], first: Sequence[str] = ()) -> dict[str, Sequence[StoredRow]]:
        """After the `first` statements, in the same transaction and round trip."""
        reads = [
            f"SELECT {literal(name)}, ARRAY[{', '.join(f'{c.quoted}::text' for c in self._columns[name])}] "
            f"FROM {self._alone[name]}"
            for name in tables
        ]
        cursor = self._run(
            ";".join([*first, f"{' UNION ALL '.join(reads or ['SELECT WHERE false'])} LIMIT {_MOST_ROWS}"])
        )
        while cursor.nextset():
            pass
        if cursor.rowcount >= _MOST_ROWS:
            raise NotReplayable(f"its database holds more than the limit of {_MOST_ROWS:,} rows")
        found: dict[str, list[StoredRow]] = {name: [] for name in tables}
        for name, values in cursor.fetchall() if reads else ():
            found[name].append(dict(zip(self.columns[name], values, strict=True)))
        return dict(found)


def _key_of(row: Row) -> str:
    columns = row.table.columns
    return " AND ".join(f"{columns[name].quoted} = {literal(row.values[name])}" for name in row.table.keys[0])
