"""Builds one data set row by row, with the parents that each row needs.

Each column keeps one way of drawing for the whole data set: always the same value, always a new one, the query's
constant, or often NULL. Such extremes meet several conditions at once, which independent draws rarely do.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from random import Random

from harness.evidence.generator.space import DataSpace
from harness.evidence.generator.tables import ForeignKey, Row, Table, TableColumn, Value

_KEY_ATTEMPTS = 8
_DEEPEST_ANCESTRY = 24


@dataclass(frozen=True)
class DataProfile:
    """The chances with which one data set has repeated values, NULLs, constants and edge cases."""

    sameness: tuple[float, ...] = (0.0, 0.5, 0.9)
    """Each column takes one of these as its chance to repeat a value, and each foreign key to repeat a parent."""
    nulls: tuple[float, ...] = (0.0, 0.0, 0.3)
    constants: float = 0.6
    """The chance that a column leans towards the query's constants."""
    edges: float = 0.3
    extremes: float = 0.0
    all_different: frozenset[str] = frozenset()
    """The columns that never repeat a value."""
    one_child: frozenset[ForeignKey] = frozenset()
    """The references through which no parent gets a second child."""
    loops: bool = False
    """Whether a row may be its own parent where it could have none."""


PLAIN_VALUES = DataProfile(sameness=(0.0,), nulls=(0.0,), constants=0.0, edges=0.0)
"""No repeats, NULLs or edge cases."""


@dataclass(frozen=True)
class _ColumnProfile:
    sameness: float
    nulls: float
    sources: list[list[str]]
    """Where new values come from. An empty list stands for the next plain value."""


class DataSetBuilder:
    def __init__(
        self,
        space: DataSpace,
        random: Random,
        profile: DataProfile,
        rows: Iterable[Row] = (),
        *,
        mingle: bool = True,
    ) -> None:
        """With `mingle`, new rows may repeat the values of the given `rows`, and not only each other's."""
        self.rows: list[Row] = []
        self._space, self._random, self._profile = space, random, profile
        self._column_profiles: dict[tuple[Table, str], _ColumnProfile] = {}
        self._of_table: dict[str, list[Row]] = {name: [] for name in space.tables}
        self._unfinished: list[Row] = []
        self._seen: dict[frozenset[str], list[str]] = {}
        for row in space.existing:
            self._of_table[row.table.name].append(row)
        for row in rows:
            self.keep(row)
        if not mingle:
            self._seen.clear()

    def keep(self, row: Row) -> None:
        self.rows.append(row)
        self._of_table[row.table.name].append(row)
        for name, value in row.values.items():
            if value is not None:
                self._seen.setdefault(self._space.related[name.lower()], []).append(value)

    def add(self, table: Table, start: Mapping[str, Value] | None = None, *, firm: bool = False) -> Row | None:
        """Add a row, after any parents that it needs. Unless `firm`, a value in `start` may change to fit a key."""
        row = Row(table, dict(start or {}))
        self._unfinished.append(row)
        try:
            for attempt in range(_KEY_ATTEMPTS):
                if not self._complete(row, fresh=attempt > 0, may_add=True):
                    return None
                clash = self._clash(row)
                if clash is None:
                    self.keep(row)
                    return row
                if free := [name for name in clash if not (firm and start and name in start)]:
                    self._forget(row, self._random.choice(free), spare=start if firm and start else {})
            return None
        finally:
            self._unfinished.pop()

    def redrawn(self, row: Row, columns: Iterable[str]) -> Row:
        """The row with other values in these columns, and only such parents as exist."""
        changed = row.having({})
        for name in columns:
            self._forget(changed, name, spare={})
            self._column_profiles.pop((row.table, name), None)
        return changed if self._complete(changed, fresh=self._random.random() < 0.5, may_add=False) else row

    def other_value(self, row: Row, name: str) -> Value:
        """One that the row does not have, if the column allows another."""
        pool = self._space.pools[row.table][name]
        sources: list[Sequence[Value]] = [
            pool.plain[:4],
            pool.exact,
            pool.near,
            [None] * row.table.columns[name].nullable,
        ]
        others = [values for source in sources if (values := [value for value in source if value != row.values[name]])]
        return self._random.choice(self._random.choice(others)) if others else row.values[name]

    def _forget(self, row: Row, name: str, spare: Mapping[str, Value]) -> None:
        keys = [key.columns for key in row.table.foreign_keys if name in key.columns]
        for column in {name}.union(*keys) - spare.keys():
            row.values.pop(column, None)

    def _complete(self, row: Row, *, fresh: bool, may_add: bool) -> bool:
        table = row.table
        linking = table.linking_columns
        for name, column in table.columns.items():
            if name not in row.values and name not in linking:
                row.values[name] = self._value(table, column, fresh)
        # References into a cycle come last, so that the row's own key is whole by the time the cycle closes on it.
        for key in sorted(table.foreign_keys, key=lambda key: (key.parent == table.name, self._is_open(key.parent))):
            if not self._link(row, key, fresh, may_add):
                return False
        for name, column in table.columns.items():
            if name not in row.values:
                row.values[name] = self._value(table, column, fresh)
        return True

    def _is_open(self, table: str) -> bool:
        return any(row.table.name == table for row in self._unfinished)

    def _link(self, row: Row, key: ForeignKey, fresh: bool, may_add: bool) -> bool:
        pairs = list(zip(key.columns, key.parent_columns, strict=True))
        wanted = {theirs: row.values[ours] for ours, theirs in pairs if ours in row.values}
        if None in wanted.values():
            return True
        optional = [name for name in key.columns if name not in row.values and row.table.columns[name].nullable]
        chosen = self._column_profile(row.table, key.columns[-1])
        parent = None
        if not (optional and self._random.random() < chosen.nulls):
            parent = self._parent(row, key, wanted, 0.0 if fresh else chosen.sameness, bool(optional), may_add)
        if parent is None:
            row.values.update(dict.fromkeys(optional))
            return bool(optional)
        row.values.update({ours: parent.values.get(theirs) for ours, theirs in pairs})
        return True

    def _parent(
        self, row: Row, key: ForeignKey, wanted: dict[str, Value], sameness: float, optional: bool, may_add: bool
    ) -> Row | None:
        def fitting(rows: list[Row]) -> list[Row]:
            rows = [
                other for other in rows if other.table.name == key.parent and wanted.items() <= other.values.items()
            ]
            return [other for other in rows if None not in other.pick(key.parent_columns)]

        self._settle_keys(key, [*self._unfinished, row], wanted)
        if key.parent == row.table.name:
            wanted = wanted | {name: row.values[name] for name in set(key.columns) & set(key.parent_columns)}
        parents = fitting(self._of_table[key.parent])
        if closing := fitting([*self._unfinished, row]):
            if key.parent != row.table.name or not optional or self._profile.loops:
                parents += closing[:1]
            may_add = False
        if key in self._profile.one_child and may_add:
            parents = []
        if parents and self._random.random() < sameness:
            return parents[0] if sameness > 0.8 else self._random.choice(parents)
        wants_new = not parents or (len(wanted) < len(key.columns) and self._random.random() < 0.4)
        if may_add and wants_new and len(self._unfinished) < _DEEPEST_ANCESTRY:
            table = self._space.tables[key.parent]
            for name in key.parent_columns:
                if name not in wanted and name in table.columns and table.columns[name].nullable:
                    wanted = {**wanted, name: self._next_plain(table, name)}
            if parent := self.add(table, wanted, firm=True):
                return parent
        return self._random.choice(parents) if parents else None

    def _settle_keys(self, key: ForeignKey, unfinished: list[Row], wanted: dict[str, Value]) -> None:
        """A cycle can only close on a whole key, although part of it, such as a tenant, may come from the cycle."""
        for row in unfinished:
            for name in key.parent_columns if row.table.name == key.parent else ():
                if name not in row.values and name in row.table.columns:
                    row.values[name] = wanted.get(name) or self._value(row.table, row.table.columns[name], fresh=False)

    def _clash(self, row: Row) -> tuple[str, ...] | None:
        others = self._of_table[row.table.name]
        for key in row.table.keys:
            if None not in (value := row.pick(key)) and any(other.pick(key) == value for other in others):
                return key
        return None

    def _value(self, table: Table, column: TableColumn, fresh: bool) -> Value:
        random, pool = self._random, self._space.pools[table][column.name]
        chosen = self._column_profile(table, column.name)
        if not pool.plain or (column.nullable and random.random() < chosen.nulls):
            return None
        if column.name in self._profile.all_different:
            return self._next_plain(table, column.name)
        if not fresh and random.random() < chosen.sameness:
            seen = self._seen.get(self._space.related[column.name.lower()])
            if seen and (value := random.choice(seen)) in pool.values:
                return value
        source = random.choice(chosen.sources)
        if not source or (fresh and random.random() < 0.5):
            return self._next_plain(table, column.name)
        return random.choice(source)

    def _next_plain(self, table: Table, name: str) -> Value:
        plain = self._space.pools[table][name].plain
        used = {row.values.get(name) for row in [*self._of_table[table.name], *self._unfinished] if row.table is table}
        unused = [value for value in plain if value not in used] or plain
        return self._random.choice(unused[: 1 if (name,) in table.keys else 3]) if unused else None

    def _column_profile(self, table: Table, name: str) -> _ColumnProfile:
        if (table, name) not in self._column_profiles:
            random, profile, pool = self._random, self._profile, self._space.pools[table][name]
            sources: list[list[str]] = random.choice([[[]], [pool.plain[:3]], [pool.plain[:8]]])
            if (name,) in table.keys:
                sources = [[]]
            if (pool.exact or pool.near) and random.random() < profile.constants:
                exact, near = pool.exact or pool.near, pool.near or pool.plain
                sources = random.choice([[exact], [exact], [exact, near], [exact, exact, near, *sources], [near]])
            elif random.random() < profile.edges / (3 if (name,) in table.keys else 1):
                sources = random.choice([[pool.edges], [pool.edges, *sources], [pool.edges[:2], *sources]])
            if random.random() < profile.extremes:
                sources = [pool.extremes, pool.extremes, *sources]
            chosen = _ColumnProfile(random.choice(profile.sameness), random.choice(profile.nulls), sources)
            self._column_profiles[table, name] = chosen
        return self._column_profiles[table, name]
