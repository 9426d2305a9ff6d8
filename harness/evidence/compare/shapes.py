"""Finds what about a witness matters, by taking each oddity away and seeing whether the difference stays."""

from collections.abc import Callable, Iterator, Set
from dataclasses import replace
from random import Random

from harness.core.comparison import Shape
from harness.evidence.generator.material import Material
from harness.evidence.generator.sketch import Sketch, Temperament
from harness.evidence.generator.tables import DataSet, Table, repeats

_ORDINARY = Temperament(sameness=(1.0,), nulls=(0.0,), constants=0.0, edges=0.0)
_BY_PRECEDENCE: tuple[Shape, ...] = ("unmerged parts", "NULL", "tie", "equal values", "fan-out", "empty")


def simplify(
    data: DataSet, material: Material, sort_words: Set[str], holds: Callable[[DataSet], bool]
) -> tuple[DataSet, Shape]:
    """The data with plain, distinct values wherever those will do, and the shape of what had to stay."""
    cells = [
        (table, name) for table in data.by_table() for name in table.columns if not _is_link(material, table, name)
    ]
    tidy = data
    for table, name in cells:
        tidy = tidy if material.matters(name) else _plain(tidy, material, table, name)
    if not _is_same(tidy, data) and holds(tidy):
        data, cells = tidy, [(table, name) for table, name in cells if material.matters(name)]
    needed: set[Shape] = set()
    for table, name in cells:
        plain = _plain(data, material, table, name)
        if _is_same(plain, data):
            continue
        if holds(plain):
            data = plain
            continue
        filled = _plain(data, material, table, name, only_nulls=True)
        if not _is_same(filled, data):
            if holds(filled):
                data = filled
            else:
                needed.add("NULL")
        needed.update(_repetition(data, material, table, name, sort_words))
    if any(not holds(linked) for linked in _with_parents(data, material)):
        needed.add("NULL")
    needed.update(_structure(data))
    if not data.rows or (not needed and any(not holds(fuller) for fuller in _with_every_table(data, material))):
        needed.add("empty")
    return data, next((shape for shape in _BY_PRECEDENCE if shape in needed), "particular values")


def _is_link(material: Material, table: Table, name: str) -> bool:
    keys = (key for other in material.tables.values() for key in other.foreign_keys if key.parent == table.name)
    return name in table.linking_columns or any(name in key.parent_columns for key in keys)


def _is_same(first: DataSet, second: DataSet) -> bool:
    return [row.values for row in first.rows] == [row.values for row in second.rows]


def _plain(data: DataSet, material: Material, table: Table, name: str, *, only_nulls: bool = False) -> DataSet:
    plain, rows = material.pools[table][name].plain, data.by_table()[table]
    values = [row.values[name] for row in rows]
    if not plain or (len(set(values)) == len(values) and set(values) <= set(plain[:16])):
        return data
    changing = [(index, row) for index, row in enumerate(rows) if not only_nulls or row.values[name] is None]
    return data.replacing({row: row.having({name: plain[index % len(plain)]}) for index, row in changing})


def _repetition(data: DataSet, material: Material, table: Table, name: str, sort_words: Set[str]) -> Iterator[Shape]:
    """A value that the query asks for repeats only because each row has to pass the filter."""
    asked = material.pools[table][name].exact if table.columns[name].type.family in ("text", "enum") else []
    values = [value for row in data.by_table()[table] if (value := row.values[name]) is not None and value not in asked]
    if len(set(values)) < len(values) and table.columns[name].type.family != "boolean":
        kin = material.kin[name.lower()]
        others = [other for other in material.tables.values() if other is not table]
        joins = any(
            column.lower() in kin for other in others for column in other.columns if column.lower().endswith("id")
        )
        yield "fan-out" if joins else "tie" if name.lower() in sort_words else "equal values"


def _with_parents(data: DataSet, material: Material) -> Iterator[DataSet]:
    """For each NULL in a foreign key that the queries use, the data with a parent in its place."""
    for row in data.rows:
        for key in row.table.foreign_keys:
            if None in row.pick(key.columns) and any(map(material.matters, key.columns)):
                others = [other for other in data.rows if other is not row]
                sketch = Sketch(material, Random(0), _ORDINARY, others)
                if key.parent == row.table.name and not any(other.table is row.table for other in others):
                    sketch.add(row.table, {name: None for name in key.columns if row.values[name] is None})
                kept = {
                    name: value for name, value in row.values.items() if value is not None or name not in key.columns
                }
                if sketch.add(row.table, kept):
                    yield DataSet(tuple(sketch.rows))


def _with_every_table(data: DataSet, material: Material) -> Iterator[DataSet]:
    """For each table without rows, the data with one that matches what is there."""
    for table in material.targets:
        sketch = Sketch(material, Random(0), replace(_ORDINARY, constants=1.0), data.rows)
        if table not in data.by_table() and sketch.add(table):
            yield DataSet(tuple(sketch.rows))


def _structure(data: DataSet) -> Iterator[Shape]:
    for table, rows in data.by_table().items():
        if table.merge_key is not None and repeats(rows, table.merge_key):
            yield "unmerged parts"
    if data.shared_references():
        yield "fan-out"
