"""What stops working for code that was written against the old schema.

That is a table, view or column that is removed or renamed, or an INSERT that now lacks a required column, the key that
its ON CONFLICT names, or a free value from its sequence. Callers of functions are not checked.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import psycopg
from psycopg import errors
from sqlglot import exp

from harness.core.rehearsal import Hazard
from harness.dialects.postgresql.generator import PostgresGenerator
from harness.dialects.postgresql.rehearse.keys import NumberedInsert, Upsert, upserts
from harness.dialects.postgresql.rehearse.names import Name, Names, missing_names, new_name
from harness.dialects.postgresql.rehearse.runs import MigrationRunner
from harness.dialects.postgresql.rehearse.watching import ObservedRun
from harness.dialects.postgresql.types import literal
from harness.evidence.deadline import STATEMENT_SECONDS
from harness.evidence.generator.tables import DataSet, Row
from harness.evidence.rehearse import safer
from harness.sql.parse import Parsed, parse
from harness.sql.script import Statement

_CHECKED_COLUMN = """
SELECT attname FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND ARRAY[attnum] = conkey
WHERE conname = %s AND conrelid = to_regclass(format('%%I.%%I', %s::text, %s::text))
"""
# Names, types and keys; features; a view that takes no writes; a value that its type refuses; a required column.
_MISFITS = ("42", "0A", "55000", "22P02", "22007", "23502")


@dataclass(frozen=True)
class _Insert:
    sql: str
    columns: frozenset[str]
    remedy: ClassVar[str] = safer.REQUIRED

    def complaint(self, connection: psycopg.Connection) -> str | None:
        """How the server says that a column is missing, if it does."""
        error = _refusal(connection, self)
        return error.diag.message_primary if error and _lacks_a_column(connection, self, error) else None


_Caller = _Insert | NumberedInsert | Upsert


def lost_names(watched: ObservedRun) -> Iterator[Hazard]:
    """A name that a view or a new column has taken over by the end still works."""
    history = [(seen.statement, seen.names) for seen in watched.observations if seen.names is not None]
    after = watched.final_names
    for name in missing_names(watched.names, after):
        last_known = max((number for number, (_, names) in enumerate(history) if name.is_in(names)), default=-1)
        yield _lost_name(name, watched.names, after, history[last_known + 1][0])


def broken_inserts(runner: MigrationRunner, generator: PostgresGenerator, data: DataSet, row: Row) -> Iterator[Hazard]:
    """Send INSERTs of this row, with and without each column, before the migration and after it."""
    return _broken(runner, generator, data, row, _inserts_and_upserts)


def sequences_behind(
    runner: MigrationRunner, generator: PostgresGenerator, data: DataSet, row: Row
) -> Iterator[Hazard]:
    """`data` must hold other rows of the table, for a new key to collide with."""
    if any(column.sequence for column in row.table.columns.values()):
        yield from _broken(runner, generator, data, row, _numbered_inserts)


def _broken(
    runner: MigrationRunner,
    generator: PostgresGenerator,
    data: DataSet,
    row: Row,
    valid_callers: Callable[[psycopg.Connection, Row], Sequence[_Caller]],
) -> Iterator[Hazard]:
    others = data.without([row])
    parents, row = generator.sql(others), _outside_its_cycles(row, data, others)
    with runner.quick(parents) as run:
        valid = valid_callers(run.connection, row)
        failed = run.migrate() is not None
        complaints = {} if failed else _complaints(run.connection, valid)
    if failed:
        # NOT NULL is checked before foreign keys, so a row without parents still shows what it lacks.
        parents = ""
        with runner.quick(parents) as run:
            complaints = {} if run.migrate() else _complaints(run.connection, valid)
    if complaints:
        yield from _confirmed(runner, parents, row.table.name, list(complaints.values()))


def _lost_name(name: Name, before: Names, after: Names, statement: Statement) -> Hazard:
    renamed = new_name(name, before, after)
    thing = "Column" if name.column else "Table" if before[name.relation].is_table else "View"
    return Hazard(
        kind="breaks_callers",
        line=statement.line,
        table=name.relation,
        message=f"{thing} {name} is {f'renamed to {renamed}' if renamed else 'removed'}.",
        caller=f"SELECT {name.column or '*'} FROM {name.relation}",
        safer=safer.RENAMED if renamed else safer.REMOVED,
    )


def _confirmed(runner: MigrationRunner, rows: str, table: str, inserts: list[_Caller]) -> Iterator[Hazard]:
    since: dict[str, int] = {}
    with runner.exact(rows) as run:

        def look(statement: Statement) -> None:
            now = _complaints(run.connection, inserts)
            lasting = {complaint: since.get(complaint, statement.line) for complaint in now}
            since.clear()
            since.update(lasting)

        complaints = {} if run.migrate(look) else _complaints(run.connection, inserts)
    for complaint, insert in complaints.items():
        yield Hazard(
            kind="breaks_callers",
            line=since.get(complaint, 1),
            table=table,
            message=f"An INSERT into {table} that was valid now fails: {complaint}.",
            rows=rows,
            caller=insert.sql,
            safer=insert.remedy,
        )


def _outside_its_cycles(row: Row, data: DataSet, others: DataSet) -> Row:
    """Without its optional references to rows that depend on it, which cannot be there before it is."""
    gone = [other for other in data.rows if other not in others.rows and other is not row]
    keys = (
        key
        for key in row.table.foreign_keys
        if any(
            other.table.name == key.parent and other.pick(key.parent_columns) == row.pick(key.columns) for other in gone
        )
    )
    return row.having({name: None for key in keys for name in key.columns if row.table.columns[name].nullable})


def _inserts_and_upserts(connection: psycopg.Connection, row: Row) -> list[_Caller]:
    on_keys = (each for each in upserts(connection, row.table.name) if not each.complaint(connection))
    return [*_valid_inserts(connection, row), *on_keys]


def _numbered_inserts(connection: psycopg.Connection, row: Row) -> list[NumberedInsert]:
    numbered = (
        NumberedInsert(insert.sql, row.table.name, column)
        for insert in _valid_inserts(connection, row)[:1]
        for column in row.table.columns.values()
        if column.sequence and column.name not in insert.columns
    )
    return [each for each in numbered if not each.complaint(connection)]


def _valid_inserts(connection: psycopg.Connection, row: Row) -> list[_Insert]:
    """The shortest first, since it makes the clearest witness."""
    given = [name for name, value in row.values.items() if value is not None]
    without_one = {name: _insert(row, set(given) - {name}) for name in given}
    optional = [name for name in given if _refusal(connection, without_one[name]) is None]
    shortest, whole = _insert(row, set(given) - set(optional)), _insert(row, set(given))
    candidates = (shortest, *(without_one[name] for name in optional), whole)
    return [insert for insert in candidates if _refusal(connection, insert) is None]


def _insert(row: Row, names: set[str]) -> _Insert:
    columns = [column for column in row.table.columns.values() if column.name in names]
    listed, values = ", ".join(c.quoted for c in columns), ", ".join(literal(row.values[c.name]) for c in columns)
    overriding = " OVERRIDING SYSTEM VALUE" if row.table.identity_always and any(c.sequence for c in columns) else ""
    body = f"({listed}){overriding} VALUES ({values})" if columns else "DEFAULT VALUES"
    return _Insert(f"INSERT INTO {row.table.name} {body}", frozenset(names))


def _complaints(connection: psycopg.Connection, callers: Sequence[_Caller]) -> dict[str, _Caller]:
    """Each with the first INSERT that provokes it."""
    found: dict[str, _Caller] = {}
    for caller in callers:
        if complaint := caller.complaint(connection):
            found.setdefault(complaint, caller)
    return found


def _lacks_a_column(connection: psycopg.Connection, insert: _Insert, error: psycopg.Error) -> bool:
    if isinstance(error, errors.CheckViolation):
        where = [error.diag.constraint_name, error.diag.schema_name, error.diag.table_name or error.diag.datatype_name]
        checked = connection.execute(_CHECKED_COLUMN, where).fetchone() if all(where) else None
        return checked is not None and checked[0] not in insert.columns
    # The second is a view, in the table's place, that takes no INSERT at all.
    return isinstance(error, errors.NotNullViolation | errors.ObjectNotInPrerequisiteState)


def _refusal(connection: psycopg.Connection, insert: _Insert) -> psycopg.Error | None:
    try:
        with connection.transaction(force_rollback=True):
            timeout = f"SET statement_timeout = '{STATEMENT_SECONDS}s'"
            connection.execute(f"RESET ALL; SET client_encoding = 'UTF8'; {timeout}".encode())
            connection.execute(insert.sql.encode())
    except errors.QueryCanceled:
        raise
    except errors.UniqueViolation:
        # A sequence may hand out a key that the generated rows hold. That says nothing of the INSERT's shape.
        return None
    except psycopg.Error as error:
        return error
    return None


def misfit(connection: psycopg.Connection, statement: str) -> str:
    """The server's complaint, if that is about the statement's names, types or columns."""
    error = _error_of(connection, statement)
    return error.diag.message_primary or "" if error and (error.sqlstate or "").startswith(_MISFITS) else ""


def is_refused(connection: psycopg.Connection, statement: str, hazard: Hazard) -> bool:
    """Whether it fails for the hazard's reason. It may fail for others, as the rows that it needs are missing."""
    if not (error := _error_of(connection, statement)):
        return False
    message = error.diag.message_primary or ""
    if isinstance(error, errors.UndefinedColumn | errors.UndefinedTable):
        missing = re.match(r'\w+ "?(?:\w+\.)?(\w+)', message)
        return bool(missing and missing[1] in re.findall(r"\w+", hazard.caller))
    is_same = bool(message and message in hazard.message)
    # The server's message is the same for every key that ON CONFLICT misses.
    is_about_a_key = isinstance(error, errors.InvalidColumnReference)
    return is_same and (not is_about_a_key or _conflict_target(statement) <= _conflict_target(hazard.caller))


def _error_of(connection: psycopg.Connection, statement: str) -> psycopg.Error | None:
    try:
        with connection.transaction(force_rollback=True):
            connection.execute(f"SET LOCAL statement_timeout = '{STATEMENT_SECONDS}s'".encode())
            connection.execute(statement.encode())
    except psycopg.Error as error:
        return error
    return None


def _conflict_target(text: str) -> set[str]:
    """The columns of the key that its ON CONFLICT names."""
    upsert = statement.upsert if isinstance(statement := parse(text), Parsed) else None
    keys = upsert.args.get("conflict_keys") or () if upsert else ()
    return {name.name.lower() for key in keys for name in key.find_all(exp.Identifier)}
