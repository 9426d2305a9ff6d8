"""Neighbours of a data set: a row copied, changed, moved to another parent or removed, and all rows multiplied."""

import uuid
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from random import Random

from harness.dialects.objects import bare_name
from harness.evidence.generator.builder import DataProfile, DataSetBuilder
from harness.evidence.generator.space import DataSpace
from harness.evidence.generator.tables import NUMBERS, DataSet, ForeignKey, Row, Table, TableColumn, Value
from harness.evidence.replay.differences import spelling

_PROFILE = DataProfile(sameness=(0.0, 0.5), nulls=(0.0, 0.0, 0.6), edges=0.3)
_MOST_ROWS_OF_A_TABLE = 12
_DEEPEST_COPY = 3
_TRIES_FOR_A_CHILD = 8
_MOST_ROWS_TRIED = 4
_MOST_OTHER_VALUES = 3


class Mutator:
    def __init__(
        self,
        space: DataSpace,
        random: Random,
        clock: float,
        focus: Set[str],
        fixed: Set[tuple[str, str]],
        listed: Set[tuple[str, str]],
    ) -> None:
        """`focus` names the tables and columns of the changed statements.

        The `fixed` columns keep their values, and the `listed` ones take no others than the data space has.
        """
        self._listed = listed
        self._space, self._random, self._clock, self._focus, self._fixed = space, random, clock, focus, fixed

    def mutated(self, data: DataSet) -> DataSet:
        random, targets = self._random, self._space.targets
        weights = [4 if bare_name(table.name) in self._focus else 1 for table in targets]
        for table in random.choices(targets, weights, k=random.choice((1, 2, 2, 3, 4, 6))) if targets else ():
            rows, move = data.by_table().get(table, []), random.random()
            if not rows or move < 0.1:
                (builder := self._builder(data)).add(table)
                data = DataSet(tuple(builder.rows))
            elif move < 0.15 or len(rows) > _MOST_ROWS_OF_A_TABLE:
                data = data.without([random.choice(rows)])
            elif move < 0.55:
                data = self._with_copy(data, random.choice(rows))
                data = self._changed(data, data.rows[-1]) if random.random() < 0.75 else data
            else:
                data = self._changed(data, random.choice(rows))
        return DataSet(tuple(random.sample(data.rows, len(data))))

    def multiplied(self, data: DataSet, times: int, tables: Sequence[str]) -> DataSet:
        """Each copy has its original's parents, so that whatever lists the original lists it too."""
        for table, rows in data.by_table().items():
            for index in range(len(rows) * times - len(rows) if table.name in tables else 0)[: 2 * times]:
                data = self._with_copy(data, rows[index % len(rows)], is_version=False)
        return data

    def children_of(self, parent: Row, data: DataSet) -> Iterator[Row]:
        """Only such as need no other new row."""
        for table in self._space.pools:
            for key in (key for key in table.foreign_keys if key.parent == parent.table.name):
                reference = dict(zip(key.columns, parent.pick(key.parent_columns), strict=True))
                for builder in (self._builder(data) for _ in range(_TRIES_FOR_A_CHILD)):
                    if (child := builder.add(table, reference, firm=True)) and len(builder.rows) == len(data) + 1:
                        yield child
                        break

    def _builder(self, data: DataSet) -> DataSetBuilder:
        return DataSetBuilder(self._space, self._random, _PROFILE, data.rows)

    def with_one_cell_changed(self, data: DataSet, words: Sequence[str]) -> Iterator[DataSet]:
        """In each row, for the columns that the words spell, and in their order."""
        rows = data.by_table()
        for word in dict.fromkeys(map(spelling, words)):
            for row in (row for table in self._space.targets for row in rows.get(table, [])[:_MOST_ROWS_TRIED]):
                for name in (name for name in self._changeable(row.table) if spelling(name) == word):
                    if row.values[name] is not None and row.table.columns[name].nullable:
                        yield data.replacing({row: row.having({name: None})})
                    tries = (self._with_other(data, row, name) for _ in range(4 * _MOST_OTHER_VALUES))
                    others = {changed.values[name]: each for each, changed in tries}
                    others.pop(row.values[name], None)
                    yield from [each for value, each in others.items() if value is not None][:_MOST_OTHER_VALUES]

    def _changeable(self, table: Table) -> list[str]:
        referenced = {
            name
            for child in self._space.tables.values()
            for key in child.foreign_keys
            if key.parent == table.name
            for name in key.parent_columns
        }
        return [name for name in table.columns if name not in referenced and (table.name, name) not in self._fixed]

    def _changed(self, data: DataSet, row: Row) -> DataSet:
        names, random = self._changeable(row.table), self._random
        weights = [self._weight(name, (name,) in row.table.keys) for name in names]
        for name in random.choices(names, weights, k=random.choice((1, 1, 2, 3))) if names else ():
            data, row = self._with_other(data, row, name)
        return data

    def _with_other(self, data: DataSet, row: Row, name: str) -> tuple[DataSet, Row]:
        table, random = row.table, self._random
        key = next((key for key in table.foreign_keys if name in key.columns), None)
        if key and random.random() < 0.5:
            data, changed = self._under_new_parent(data, row, key, _DEEPEST_COPY)
        elif (
            not key
            and (table.name, name) not in self._listed
            and random.random() < 0.5
            and (value := self._any_value(table.columns[name]))
        ):
            changed = row.having({name: value})
        else:
            changed = self._builder(data).redrawn(row, [name])
        return data.replacing({row: changed}), changed

    def _weight(self, column: str, is_key: bool) -> float:
        in_focus, is_compared = column.lower() in self._focus, self._space.is_compared(column)
        return (
            (1 + 2 * in_focus) * (1 + 2 * is_compared) * (1 if self._space.matters(column) else 0.3) / (1 + 3 * is_key)
        )

    def _any_value(self, column: TableColumn) -> Value:
        """What the generator's few values would miss: every digit of an amount, and any distance from the clock."""
        random, kind = self._random, column.type
        if kind.family in NUMBERS:
            scale = 0 if kind.family == "integer" else 2 if kind.scale is None else kind.scale
            return f"{Decimal(random.randrange(10 ** (scale + random.randint(1, 2)))).scaleb(-scale):f}"
        if kind.family in ("timestamp", "date"):
            seconds = random.choice((-1, -1, 1)) * round(10 ** random.uniform(2, 7.7))
            moment = datetime.fromtimestamp(int(self._clock) + seconds, UTC)
            return str(moment.date() if kind.family == "date" else moment)
        return None

    def _with_copy(self, data: DataSet, row: Row, depth: int = _DEEPEST_COPY, *, is_version: bool = True) -> DataSet:
        """The copy comes last. It differs from its original only where a key demands it.

        In a table whose rows merge, it may be a version of its original unless `is_version` is false.
        """
        copy, table = row.having({}), row.table
        for key in table.keys if is_version or not table.merge_key else (table.merge_key,):
            if None in row.pick(key) or copy.pick(key) != row.pick(key):
                continue
            own = ((name, self._unused(data, row, name)) for name in key if name not in table.linking_columns)
            if fresh := [(name, value) for name, value in own if value is not None]:
                copy = copy.having(dict([self._random.choice(fresh)]))
            elif links := [link for link in table.foreign_keys if set(link.columns) & set(key)]:
                data, copy = self._under_new_parent(data, copy, links[-1], depth - 1)
        return DataSet((*data.rows, copy))

    def _under_new_parent(self, data: DataSet, row: Row, key: ForeignKey, depth: int) -> tuple[DataSet, Row]:
        """Such as another tenant. The new parent may in turn get a new one of its own."""
        parents = (each for each in data.rows if each.table.name == key.parent)
        parent = next((each for each in parents if each.pick(key.parent_columns) == row.pick(key.columns)), None)
        if not parent or depth <= 0:
            return data, row
        data = self._with_copy(data, parent, depth)
        new = data.rows[-1]
        if depth == _DEEPEST_COPY and new.table.foreign_keys and self._random.random() < 0.5:
            data, moved = self._under_new_parent(data, new, self._random.choice(new.table.foreign_keys), depth - 1)
            data, new = data.replacing({new: moved}), moved
        return data, row.having(dict(zip(key.columns, new.pick(key.parent_columns), strict=True)))

    def _unused(self, data: DataSet, row: Row, name: str) -> Value:
        column = row.table.columns[name]
        taken = {each.values[name] for each in (*data.rows, *self._space.existing) if each.table is row.table}
        if column.type.family == "uuid":
            return str(uuid.UUID(int=self._random.getrandbits(128), version=4))
        others = (_stepped(column, row.values[name] or "", step) for step in range(1, len(taken) + 2))
        return next(
            (value for value in (*others, *self._space.pools[row.table][name].plain) if value and value not in taken),
            None,
        )


def _stepped(column: TableColumn, value: str, step: int) -> Value:
    with suppress(ValueError, ArithmeticError):
        if column.type.family in NUMBERS:
            return str(Decimal(value) + step)
        if column.type.family == "text" and not column.checks:
            return f"{step}{value}"[: column.type.length]
    return moved_by(column, value, timedelta(days=step)) if column.type.family in ("date", "timestamp") else None


def moved_by(column: TableColumn, value: Value, distance: timedelta) -> Value:
    """Only a date or a moment moves."""
    with suppress(ValueError, OverflowError):
        if value and column.type.family == "timestamp":
            return str(datetime.fromisoformat(value) + distance)
        if value and column.type.family == "date":
            return str(date.fromisoformat(value) + distance)
    return value


def has_whole_references(rows: Iterable[Row], tables: Set[str], others: Iterable[Row]) -> bool:
    """Whether each reference to one of the tables finds its row. The server does not look while triggers are off."""
    everything = DataSet((*(rows := list(rows)), *others)).by_table()
    known: dict[ForeignKey, set[tuple[Value, ...]]] = {}
    for row in rows:
        for key in (key for key in row.table.foreign_keys if key.parent in tables):
            if key not in known:
                parents = next((each for table, each in everything.items() if table.name == key.parent), [])
                known[key] = {parent.pick(key.parent_columns) for parent in parents}
            if None not in row.pick(key.columns) and row.pick(key.columns) not in known[key]:
                return False
    return True
