"""A few ordinary rows of a table, with the rows that they refer to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

from harness.dialects.postgresql.generator import PostgresGenerator
from harness.dialects.postgresql.rules.versions import SchemaVersion
from harness.evidence.generator.builder import PLAIN_VALUES, DataSetBuilder
from harness.evidence.generator.tables import DataSet, ForeignKey, Row, Table


class NotShown(Exception):
    """Why a search says nothing of a rule."""


@dataclass(frozen=True)
class TwoRows:
    """They differ wherever they can."""

    first: Row
    second: Row
    parents: DataSet


@dataclass(frozen=True)
class ParentAndChild:
    parent: Row
    child: Row
    data: DataSet
    """Those two, and no other row that refers to the parent."""


def two_rows(generator: PostgresGenerator) -> TwoRows:
    [table], random = generator.space.targets, Random(0)
    builder = DataSetBuilder(generator.space, random, replace(PLAIN_VALUES, one_child=frozenset(table.foreign_keys)))
    drawn = table.linking_columns | {name for key in table.keys if len(key) == 1 for name in key}
    pools = {
        name: pool.plain for name, pool in generator.space.pools[table].items() if pool.plain and name not in drawn
    }
    for number in range(2):
        builder.add(table, {name: plain[number % len(plain)] for name, plain in pools.items()})
    with generator.rolled_back():
        data = generator.populate(DataSet(tuple(_detached(row, table) for row in builder.rows)), random)
    if not (own := data.by_table().get(table)):
        reason = next(iter(generator.unfilled().values()), "its keys form a cycle")
        raise NotShown(f"No row could be generated for {table.name}: {reason}.")
    return TwoRows(own[0], own[-1], data.without(own))


def parent_and_child(generator: PostgresGenerator, children: Table, key: ForeignKey) -> ParentAndChild:
    """`key` need not be a foreign key of the generator's schema yet."""
    parents, random = generator.space.tables[key.parent], Random(0)
    builder = DataSetBuilder(generator.space, random, PLAIN_VALUES)
    # The child takes its other references from an earlier row, so that they lead to other parents.
    if (earlier := builder.add(children)) and (parent := builder.add(parents)):
        reference = dict(zip(key.columns, parent.pick(key.parent_columns), strict=True))
        shared = {name: earlier.values[name] for name in children.linking_columns}
        if not builder.add(children, shared | reference, firm=True):
            builder.add(children, reference, firm=True)
    with generator.rolled_back():
        data = generator.populate(DataSet(tuple(builder.rows)), random)
    for child in reversed(data.by_table().get(children, [])):
        for parent in data.by_table().get(parents, []):
            if child is not parent and child.pick(key.columns) == parent.pick(key.parent_columns):
                needed = {child, parent, *ancestors([child, parent], data)}
                return ParentAndChild(parent, child, DataSet(tuple(row for row in data.rows if row in needed)))
    raise NotShown(f"No row of {children.name} could be generated that refers to one of {parents.name}.")


def ancestors(rows: Sequence[Row], among: DataSet) -> list[Row]:
    needed, newest = set(rows), list(rows)
    while newest:
        newest = [other for other in among.rows if other not in needed and any(row.refers_to(other) for row in newest)]
        needed.update(newest)
    return [row for row in among.rows if row in needed and row not in rows]


def load_on_both(rows: Sequence[Row], order: Sequence[Table], old: SchemaVersion, new: SchemaVersion) -> None:
    """Inside their transactions."""
    new.free_required_columns(order)
    if not all(version.load(version.inserts(rows, order)) for version in (old, new)):
        raise NotShown("The new schema refuses the plain rows that the old one took.")


def _detached(row: Row, parent: Table) -> Row:
    """Without its optional references to that table, so that it can be loaded before the table's rows."""
    keys = (key for key in row.table.foreign_keys if key.parent == parent.name)
    return row.having({name: None for key in keys for name in key.columns if row.table.columns[name].nullable})
