"""A data set as SQL that anyone can replay on PostgreSQL."""

import re
from collections.abc import Iterable, Sequence

from harness.dialects.postgresql.types import literal
from harness.evidence.generator.tables import NUMBERS, DataSet, Row, Table, TableColumn, Value


def insert_statements(data: DataSet, tables: Sequence[Table]) -> list[str]:
    """One INSERT a table, parents first. Tables that refer to each other share a statement."""
    rows = data.by_table()
    statements: list[str] = []
    group: list[Row] = []
    waiting = [table for table in tables if table in rows]
    while waiting:
        group += rows[waiting.pop(0)]
        later = [row for table in waiting for row in rows[table]]
        parents = {key.parent for row in group for key in row.table.foreign_keys}
        if not any(row.refers_to(other) for other in later if other.table.name in parents for row in group):
            statements.append(insert_together(group))
            group = []
    return statements


def insert_together(rows: Iterable[Row]) -> str:
    """One statement, because foreign keys are checked at its end: that lets even a cycle of NOT NULL keys in."""
    *first, last = (_insert(table, members) for table, members in DataSet(tuple(rows)).by_table().items())
    steps = ",\n".join(f"step_{index + 1} AS ({insert})" for index, insert in enumerate(first))
    return f"WITH {steps}\n{last}" if first else last


def sequence_statements(data: DataSet) -> list[str]:
    """Move sequences past the keys that were given by hand, so that later INSERTs do not collide with them."""
    return [
        f"SELECT setval({literal(column.sequence)}, greatest(max({column.quoted}), 1)) FROM {table.name}"
        for table in data.by_table()
        for column in table.columns.values()
        if column.sequence
    ]


def _insert(table: Table, rows: list[Row]) -> str:
    if not table.columns:
        return f"INSERT INTO {table.name} SELECT FROM generate_series(1, {len(rows)})"
    columns = table.columns.values()
    tuples = ",\n".join(f"  ({', '.join(_spell(c, row.values[c.name]) for c in columns)})" for row in rows)
    overriding = " OVERRIDING SYSTEM VALUE" if table.identity_always else ""
    insert = f"INSERT INTO {table.name} ({', '.join(c.quoted for c in columns)}){overriding} VALUES\n{tuples}"
    if not table.upsert_key:
        return insert
    key = ", ".join(table.columns[name].quoted for name in table.upsert_key)
    settable = [
        c.quoted for c in columns if c.name not in table.upsert_key and not (table.identity_always and c.sequence)
    ]
    changes = ", ".join(f"{name} = EXCLUDED.{name}" for name in settable)
    return f"{insert}\nON CONFLICT ({key}) DO " + (f"UPDATE SET {changes}" if changes else "NOTHING")


def _spell(column: TableColumn, value: Value) -> str:
    bare = value and column.type.family in (*NUMBERS, "boolean") and re.fullmatch(r"-?[\d.]+|true|false", value)
    return str(value) if bare else literal(value)
