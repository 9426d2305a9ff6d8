"""Finds why a witness shows a difference, by removing its NULLs, equal values and so on until the difference goes.

A shape is named only if the difference was gone without it: once unmerged parts had merged, a NULL had a value, a tie
or equal values differed, the rows that joined one row no longer all did, or an empty table had a row. A difference with
no such cause is put down to particular values, or to any data if it showed on every data set.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from random import Random

from harness.core.comparison import Shape
from harness.evidence.compare.query_diff import QueryDiff
from harness.evidence.generator.builder import DataProfile, DataSetBuilder
from harness.evidence.generator.space import DataSpace
from harness.evidence.generator.tables import NUMBERS, DataSet, ForeignKey, Row, Table, Value

Shows = Callable[[DataSet], bool | None]
"""Whether the difference shows on these rows. None if they are not legal, or if shrinking has used up its steps."""

_ORDINARY = DataProfile(sameness=(1.0,), nulls=(0.0,), constants=0.0, edges=0.0)
_STAND_INS = 3


@dataclass(frozen=True)
class Cause:
    shape: Shape
    remedy: str = ""
    """The change to the rows that was seen to end the difference."""


UNEXPLAINED = Cause("particular values")


def simplify(data: DataSet, space: DataSpace, shows: Shows) -> DataSet:
    """The data with plain, distinct values wherever those will do."""
    cells = _own_columns(data, space)
    tidy = data
    for table, name in cells:
        tidy = tidy if space.matters(name) else _plain(tidy, space, table, name)
    if not _is_same(tidy, data) and shows(tidy):
        data, cells = tidy, [(table, name) for table, name in cells if space.matters(name)]
    for table, name in cells:
        options = (_plain(data, space, table, name, only_nulls=only_nulls) for only_nulls in (False, True))
        data = next((option for option in options if not _is_same(option, data) and shows(option)), data)
    return data


def explain(data: DataSet, space: DataSpace, edit: QueryDiff, shows: Shows) -> Cause:
    """The first feature of a simplified witness without which the difference was seen to be gone."""
    columns = sorted(_own_columns(data, space), key=lambda column: column[1].lower() not in edit.tie_columns)
    experiments = (
        _nulls(data, space, edit, shows),
        *(_equal_values(data, space, table, name, edit, shows) for table, name in columns),
        *(_shared_parent(data, space, table, key, shows) for table in data.by_table() for key in table.foreign_keys),
        _empty_tables(data, space, shows),
    )
    return next((cause for causes in experiments for cause in causes), UNEXPLAINED)


def _own_columns(data: DataSet, space: DataSpace) -> list[tuple[Table, str]]:
    """Those at neither end of a foreign key."""
    keys = [key for table in space.tables.values() for key in table.foreign_keys]
    referred_to = {(key.parent, name) for key in keys for name in key.parent_columns}
    return [
        (table, name)
        for table in data.by_table()
        for name in table.columns
        if name not in table.linking_columns and (table.name, name) not in referred_to
    ]


def _is_same(first: DataSet, second: DataSet) -> bool:
    return [row.values for row in first.rows] == [row.values for row in second.rows]


def _plain(data: DataSet, space: DataSpace, table: Table, name: str, *, only_nulls: bool = False) -> DataSet:
    plain, rows = space.pools[table][name].plain, data.by_table()[table]
    values = [row.values[name] for row in rows]
    if not plain or (len(set(values)) == len(values) and set(values) <= set(plain[:16])):
        return data
    changing = [(index, row) for index, row in enumerate(rows) if not only_nulls or row.values[name] is None]
    return data.replacing({row: row.having({name: plain[index % len(plain)]}) for index, row in changing})


def _nulls(data: DataSet, space: DataSpace, edit: QueryDiff, shows: Shows) -> Iterator[Cause]:
    def is_suspect(name: str) -> bool:
        """A NULL that both queries ask for is only there to pass their filter."""
        is_asked = any(phrase.names[-3:] == [name.lower(), "is", "null"] for phrase in space.hints.phrases)
        return not is_asked or name.lower() in edit.columns

    for table, name in _own_columns(data, space):
        filled = _plain(data, space, table, name, only_nulls=True)
        options = [] if _is_same(filled, data) or not is_suspect(name) else _either_or(data, filled, table, name)
        if _first_answer(options, shows) is False:
            yield Cause("NULL", f"{table.name}.{name} is not NULL")
    references = [(row, key) for row in data.rows for key in row.table.foreign_keys]
    for row, key in references:
        names = [name for name in key.columns if row.values.get(name) is None and is_suspect(name)]
        is_read = any(map(space.matters, key.columns))
        for linked in _with_parent(data, space, row, key) if names and is_read else ():
            if _first_answer(_either_or(data, linked, row.table, names[0]), shows) is False:
                yield Cause("NULL", f"{row.table.name}.{names[0]} is not NULL")


def _either_or(data: DataSet, filled: DataSet, table: Table, name: str) -> list[DataSet]:
    """The filled data, then the same with the NULL moved to each column that a CHECK may allow only in its place."""
    changed = [row for row in filled.rows if row.table is table and row not in data.rows]
    rivals = dict.fromkeys(other for rule in table.rules.values() if name in rule for other in rule if other != name)
    return [filled, *(filled.replacing({row: row.having({rival: None}) for row in changed}) for rival in rivals)]


def _first_answer(options: Iterable[DataSet | None], shows: Shows) -> bool | None:
    return next((shown for option in options if option and (shown := shows(option)) is not None), None)


def _with_parent(data: DataSet, space: DataSpace, row: Row, key: ForeignKey) -> Iterator[DataSet]:
    """The data with a parent in place of the NULL in this row's reference."""
    if key.parent == row.table.name:
        # A parent in its own table would bring the same NULL along, unless the two refer to each other.
        ring = DataSetBuilder(space, Random(0), _ORDINARY, data.rows)
        if parent := ring.add(row.table, _reference_to(row, key), firm=True):
            yield DataSet(tuple(ring.rows)).replacing({row: row.having(_reference_to(parent, key))})
    builder = DataSetBuilder(space, Random(0), _ORDINARY, [other for other in data.rows if other is not row])
    if key.parent == row.table.name and not any(other.table is row.table for other in builder.rows):
        builder.add(row.table, {name: None for name in key.columns if row.values[name] is None})
    kept = {name: value for name, value in row.values.items() if value is not None or name not in key.columns}
    if builder.add(row.table, kept):
        yield DataSet(tuple(builder.rows))


def _equal_values(
    data: DataSet, space: DataSpace, table: Table, name: str, edit: QueryDiff, shows: Shows
) -> Iterator[Cause]:
    """Equality counts only if another value does as well in all the rows. Else they may just have to pass a filter."""
    rows, related = data.by_table()[table], space.related[name.lower()]
    value, count = Counter(row.values[name] for row in rows).most_common(1)[0]
    if value is None or count < 2 or table.columns[name].type.family == "boolean":
        return
    places = {row: [c for c, held in row.values.items() if c.lower() in related and held == value] for row in data.rows}
    later = [row for row in rows if row.values[name] == value][1:]
    others = _other_values(space, rows, name, value)
    for index, other in enumerate(others[:_STAND_INS]):
        moved = data.replacing({row: row.having(dict.fromkeys(places[row], other)) for row in data.rows})
        if shows(moved):
            apart = zip(later, itertools.cycle(others[index:]))
            if shows(data.replacing({row: row.having({name: new}) for row, new in apart})) is False:
                joins = len(related) > 1 or name.lower() in edit.keys
                meets = joins and any(names for row, names in places.items() if row.table is not table)
                shape: Shape = "tie" if name.lower() in edit.tie_columns else "fan-out" if meets else "equal values"
                yield Cause(shape, f"the rows of {table.name} differ in {name}")
            return


def _other_values(space: DataSpace, rows: list[Row], name: str, value: str) -> list[str]:
    """First a plain one and the nearest to either side, which are the likeliest to pass the same filters."""
    table, held = rows[0].table, {row.values[name] for row in rows}
    pool, is_number = space.pools[table][name], table.columns[name].type.family in NUMBERS
    unused = [other for other in pool.values if other not in held]
    ordered = sorted([*unused, value], key=Decimal) if is_number else sorted([*unused, value])
    place = ordered.index(value)
    return list(dict.fromkeys([*unused[:1], *ordered[place + 1 : place + 2], *ordered[:place][-1:], *unused]))


def _shared_parent(data: DataSet, space: DataSpace, table: Table, key: ForeignKey, shows: Shows) -> Iterator[Cause]:
    """Where the queries do not read the parent, its key is a value like any other."""
    rows = [row for row in data.by_table()[table] if None not in row.pick(key.columns)]
    is_joined = space.tables[key.parent] in space.targets
    for parent in (row for row in [*data.rows, *space.existing] if row.table.name == key.parent):
        children = [row for row in rows if row.pick(key.columns) == parent.pick(key.parent_columns)]
        if len(children) < 2:
            continue
        apart = (_under_twin(data, space, parent, key, children[1:], alike) for alike in (True, False))
        if _first_answer(apart, shows) is not False:
            continue
        if is_joined:
            yield Cause("fan-out", f"the rows of {table.name} do not all belong to one row of {key.parent}")
        elif (moved := _under_twin(data, space, parent, key, children, alike=False)) and shows(moved):
            yield Cause("equal values", f"the rows of {table.name} differ in {key.columns[-1]}")


def _under_twin(
    data: DataSet, space: DataSpace, parent: Row, key: ForeignKey, children: list[Row], alike: bool
) -> DataSet | None:
    """The data with these children moved to a new parent. If `alike`, it has the old one's compared values."""
    builder = DataSetBuilder(space, Random(0), replace(_ORDINARY, all_different=frozenset(parent.values)), data.rows)
    kept = {
        name for name in parent.values if name in parent.table.linking_columns or (alike and space.is_compared(name))
    }
    twin = builder.add(parent.table, {name: parent.values[name] for name in kept - {key.parent_columns[-1]}})
    if not twin:
        return None
    reference = _reference_to(twin, key)
    rows = [*(row for row in builder.rows if row not in children), *(row.having(reference) for row in children)]
    return DataSet(tuple(rows))


def _reference_to(parent: Row, key: ForeignKey) -> dict[str, Value]:
    return dict(zip(key.columns, parent.pick(key.parent_columns), strict=True))


def _empty_tables(data: DataSet, space: DataSpace, shows: Shows) -> Iterator[Cause]:
    for table in space.targets:
        builder = DataSetBuilder(space, Random(0), replace(_ORDINARY, constants=1.0), data.rows)
        if table not in data.by_table() and builder.add(table) and shows(DataSet(tuple(builder.rows))) is False:
            yield Cause("empty", f"{table.name} has a row")
