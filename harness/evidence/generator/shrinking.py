"""Cutting a data set down to the rows that a finding needs."""

from collections.abc import Callable

from harness.evidence.generator.tables import DataSet, Row


def shrink(data: DataSet, holds: Callable[[DataSet], bool | None]) -> DataSet:
    """A data set that still `holds`, and from which no single row can go. Foreign keys stay whole."""
    for rows in reversed(data.by_table().values()):
        if len(smaller := data.without(rows)) < len(data) and holds(smaller):
            data = smaller
    chunk = max(len(data) // 2, 1)
    while True:
        size = len(data)
        data = _without_chunks(data, chunk, holds)
        if chunk == 1 and len(data) == size:
            return data
        chunk = max(min(chunk, len(data)) // 2, 1)


def _without_chunks(data: DataSet, chunk: int, holds: Callable[[DataSet], bool | None]) -> DataSet:
    rows = data.rows[::-1]
    for start in range(0, len(rows), chunk):
        present = [row for row in rows[start : start + chunk] if row in data.rows]
        if present:
            options = [data.without(present), *(_adopted(data, present[0]) if chunk == 1 else [])]
            data = next(filter(holds, options), data)
    return data


def _adopted(data: DataSet, parent: Row) -> list[DataSet]:
    """The data set without a parent, whose children then refer to another row, or to NULL."""
    children = [row for row in data.rows if row is not parent and row.refers_to(parent)]
    if not children:
        return []
    rest = DataSet(tuple(row for row in data.rows if row is not parent))
    heirs = [row for row in rest.rows if row.table is parent.table][:2]
    options = [rest.replacing({child: _moved(child, parent, heir) for child in children}) for heir in [*heirs, None]]
    return [option for option in options if not any(row.refers_to(parent) for row in option.rows)]


def _moved(child: Row, parent: Row, heir: Row | None) -> Row:
    for key in child.table.foreign_keys:
        if key.parent == parent.table.name and child.pick(key.columns) == parent.pick(key.parent_columns):
            if heir:
                child = child.having(dict(zip(key.columns, heir.pick(key.parent_columns), strict=True)))
            else:
                child = child.having({name: None for name in key.columns if child.table.columns[name].nullable})
    return child
