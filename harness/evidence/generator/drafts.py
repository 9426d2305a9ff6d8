"""Proposals for data sets. They honour keys and foreign keys; the server checks all other constraints."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from random import Random

from harness.core.comparison import Shape
from harness.evidence.generator.builder import DataProfile, DataSetBuilder
from harness.evidence.generator.space import DataSpace
from harness.evidence.generator.tables import DataSet, Row, Table, Value, repeats

_PROFILES = (
    DataProfile(sameness=(0.0, 0.5, 0.9), nulls=(0.0,), constants=0.8, edges=0.1),
    DataProfile(sameness=(0.3, 0.6), nulls=(0.2, 0.5), edges=0.4),
    DataProfile(sameness=(0.9, 1.0, 1.0, 0.0), nulls=(0.0,), constants=0.9, edges=0.0),
    DataProfile(sameness=(0.0, 0.2), nulls=(0.0, 0.2), constants=0.5, edges=0.9),
    DataProfile(sameness=(0.7, 1.0), nulls=(0.0, 0.0, 0.0, 0.5), constants=0.9, edges=0.2),
    DataProfile(sameness=(0.0, 1.0), nulls=(0.0,), constants=0.4, edges=0.1),
    DataProfile(nulls=(0.0, 0.4, 1.0), edges=0.6, loops=True),
)
_EQUALITIES: tuple[Shape, ...] = ("equal values", "tie")
_EXTREME_EVERY = 8
_MOST_TWINNED = 30
_UNVERSIONED_EVERY = 4
_VERSIONED_ROWS = 2


def draft(
    space: DataSpace, random: Random, number: int, *, layers: int = 1, avoid: Mapping[Shape, DataSet] | None = None
) -> DataSet:
    """The data set of this number in a series. `layers` joins several into one, for a server that loads slowly.

    `avoid` holds the witnesses so far. A shape that already has one would only hide the others.
    """
    avoid = avoid or {}
    rows: list[Row] = []
    for layer in range(number, number + layers):
        profile = _PROFILES[layer % len(_PROFILES)]
        if number % _EXTREME_EVERY == _EXTREME_EVERY - 1:
            profile = replace(profile, extremes=0.5)
        profile = replace(
            profile,
            sameness=(0.9, 1.0) if avoid and layer % 2 else profile.sameness,
            nulls=(0.0,) if "NULL" in avoid else profile.nulls,
            all_different=frozenset(
                name for shape in _EQUALITIES if shape in avoid for name in _equal(space, avoid[shape])
            ),
            one_child=frozenset(avoid["fan-out"].shared_references() if "fan-out" in avoid else ()),
        )
        builder = DataSetBuilder(space, random, profile, rows, mingle=layer % 3 == 0)
        sizes = _sizes(space, random)
        # Parents that children brought with them count, so that a parent of many children is often the only one.
        for table in space.targets[:: random.choice((1, -1))]:
            for _ in range(sizes[table] - sum(row.table is table for row in builder.rows[len(rows) :])):
                builder.add(table)
        if "unmerged parts" not in avoid and (avoid or layer % _UNVERSIONED_EVERY):
            _add_versions(space, random, builder, builder.rows[len(rows) :])
        rows = builder.rows
    return DataSet(tuple(rows))


def _add_versions(space: DataSpace, random: Random, builder: DataSetBuilder, rows: list[Row]) -> None:
    """Write some rows again, as they were or with changes. Chance would seldom repeat a key of several columns."""
    for table, written in DataSet(tuple(rows)).by_table().items():
        if table.merge_key is None and not table.feeds_merging:
            continue
        key = table.merge_key or ()
        changeable = [name for name in table.columns if name not in key and space.matters(name)]
        for row in random.sample(written, min(len(written), _VERSIONED_ROWS)):
            changed = random.sample(changeable, random.randint(0, len(changeable)))
            changed += [version for *_, version in table.keys if version not in key]
            builder.add(table, row.having({name: builder.other_value(row, name) for name in changed}).values, firm=True)


def _equal(space: DataSpace, witness: DataSet) -> Iterator[str]:
    """The columns whose values repeat in a witness for another reason than to join, or to pass a filter."""
    for table, rows in witness.by_table().items():
        for name, column in table.columns.items():
            filtered = column.type.family in ("text", "enum", "boolean") and space.pools[table][name].exact
            joined = name in table.linking_columns or len(space.related[name.lower()]) > 1
            if repeats(rows, (name,)) and not (filtered or joined):
                yield name


def _sizes(space: DataSpace, random: Random) -> dict[Table, int]:
    sizes = {table: random.choice((1, 1, 2, 2, 3, 3, 4, 6)) for table in space.targets}
    if len(sizes) > 1 and random.random() < 0.2:
        sizes[random.choice(space.targets)] = 0
    if sizes and space.thresholds and random.random() < 0.6:
        threshold = random.choices(space.thresholds, [1 / count for count in space.thresholds])[0]
        if random.random() < 12 / threshold:
            for table in random.sample(space.targets, min(len(sizes), random.choice((1, 1, 2)))):
                sizes[table] = threshold + random.choice((0, 1, 1, 2, 3))
    return sizes


def mutate(space: DataSpace, random: Random, data: DataSet) -> DataSet:
    """A neighbour of a data set, with some rows copied, changed or removed."""
    profile = DataProfile(sameness=(0.0, 0.5), nulls=(0.0, 0.0, 0.7), edges=0.5)
    if data.rows and len(data) <= _MOST_TWINNED and random.random() < 0.35:
        return _with_twin(space, random, DataSetBuilder(space, random, profile, data.rows))
    for _ in range(random.choice((1, 2, 3, 5))):
        if not data.rows:
            break
        builder = DataSetBuilder(space, random, profile, data.rows)
        row, move = random.choice(data.rows), random.random()
        columns = _changeable(space, row)
        changed = builder.redrawn(row, random.sample(columns, min(len(columns), random.choice((1, 1, 2)))))
        if move < 0.1:
            data = data.without([row])
        elif move < 0.55:
            builder.add(row.table, random.choice((row, changed)).values)
            data = DataSet(tuple(builder.rows))
        else:
            data = data.replacing({row: changed})
    return data


def _with_twin(space: DataSpace, random: Random, builder: DataSetBuilder) -> DataSet:
    """Copy the rows under other values in some related columns, which makes a second group that joins as the first."""
    rows = list(builder.rows)
    names = sorted({name.lower() for row in rows for name in row.values if space.matters(name)})
    related = {
        name
        for chosen in random.choices(names, k=random.randint(1, 3) if names else 0)
        for name in space.related[chosen]
    }
    taken = {value for row in rows for name, value in row.values.items() if name.lower() in related}
    renamed: dict[Value, Value] = {None: None}
    for row in rows:
        changes = {}
        for name, value in row.values.items():
            if name.lower() in related:
                unused = (other for other in space.pools[row.table][name].plain if other not in taken)
                changes[name] = renamed.setdefault(value, next(unused, value))
                taken.add(changes[name])
        if changes:
            builder.add(row.table, row.having(changes).values)
    return DataSet(tuple(builder.rows))


def _changeable(space: DataSpace, row: Row) -> list[str]:
    names = [name for name in row.table.columns if (name,) not in row.table.keys]
    return [name for name in names if space.matters(name)] or names
