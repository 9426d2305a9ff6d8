"""The rows, arguments and times at which a call is tried.

Most are the test's own rows with a few changes, since those still get past logins and look-ups. Some are generated
from nothing, which breaks the test's coincidences, such as equal keys in two tables.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from random import Random

from harness.dialects.objects import bare_name
from harness.evidence.generator.drafts import draft
from harness.evidence.generator.pools import Pool
from harness.evidence.generator.tables import DataSet, Row
from harness.evidence.replay.interfaces import RowStore, Tables
from harness.evidence.replay.messages import StoppedCall
from harness.evidence.replay.mutations import Mutator, has_whole_references, moved_by
from harness.evidence.replay.sides import Scenario
from harness.sql.parse import Sql

# Rows beyond this were seeded, such as a list of permissions, and stay as they are.
_MOST_CHANGEABLE_ROWS = 60
# The ends of a year and of a month, a leap day, and the days on which Europe and America change their clocks.
_DAYS = ("2031-12-31", "2032-01-01", "2032-01-31", "2032-02-29", "2032-03-14", "2032-03-28", "2032-07-01", "2032-10-31")


def edited_words(old: Sequence[Sql], new: Sequence[Sql]) -> set[str]:
    """Those at or beside a place where the statements differ. An ORM names every column, so most words tell nothing."""
    before, after = (Counter(pair for each in side for pair in itertools.pairwise(each.words)) for side in (old, new))
    return {word.lower() for pair in (before - after) + (after - before) for word in pair}


def only_lists(pool: Pool, own: Sequence[str]) -> Pool:
    """For a JSON column that holds a list in all the test's rows. Code that takes one apart fails on anything else."""
    if not own or not all(each.startswith("[") for each in own):
        return pool
    lists = pool.mapped(lambda value: value if value.startswith("[") else None)
    return replace(lists, plain=list(dict.fromkeys([*own, *lists.plain, "[]"])))


class Scenarios:
    def __init__(
        self,
        store: RowStore,
        own: Scenario,
        stop: StoppedCall,
        sent: tuple[Sequence[Sql], Sequence[Sql]],
        shared: Mapping[str, Sequence[str]],
    ) -> None:
        """`own` is the test's. `sent` holds each side's statements, and `shared` the columns that both sides have."""
        self._store, self.own, self._references = store, own, stop.references
        small = [name for name, rows in own.tables.items() if 0 < len(rows) <= _MOST_CHANGEABLE_ROWS]
        self._seeded = {name: rows for name, rows in own.tables.items() if name not in small}
        space = store.data_space(small, [*sent[0], *sent[1]])
        self.space = space = replace(space, targets=[table for table in space.targets if shared.get(table.name)])
        self._fixed = {(t.name, name) for t in space.pools for name in t.columns if name not in shared.get(t.name, ())}
        for table, pools in space.pools.items():
            for name in (name for name in pools if table.columns[name].type.family == "json"):
                held = (row.get(name) for row in own.tables.get(table.name, ()))
                pools[name] = only_lists(pools[name], [each for each in held if each])
            allowed = {name: stop.choices.get(f"{bare_name(table.name)}.{name}") for name in pools}
            pools.update({name: Pool(values) for name, values in allowed.items() if values})
        self._with_choices = {
            (table.name, name)
            for table in space.pools
            for name in table.columns
            if f"{bare_name(table.name)}.{name}" in stop.choices
        }
        shapes = [{each.shape for each in side} for side in sent]
        changed = [each for side in sent for each in side if each.shape not in shapes[0] & shapes[1]]
        writes = [each for side in sent for each in side if each.writes]
        self.focus = {word.lower() for each in changed or writes for word in each.words}
        self.edited = edited_words(*sent)
        words = (pair for side in sent for each in side for pair in itertools.pairwise(each.tokens))
        self._sizes = sorted({int(b.text) for a, b in words if a.syntax in ("limit", "offset") and b.text.isdecimal()})
        self._seeded_rows = [Row(table, dict(row)) for table in space.pools for row in self._seeded.get(table.name, ())]

    def rows_of(self, scenario: Scenario) -> DataSet:
        """Without the seeded ones."""
        rows = (
            (table, scenario.tables.get(table.name, ())[len(self._seeded.get(table.name, ())) :])
            for table in self.space.pools
        )
        return DataSet(
            tuple(Row(table, {name: row.get(name) for name in table.columns}) for table, each in rows for row in each)
        )

    def with_rows(self, scenario: Scenario, data: DataSet) -> Scenario | None:
        """None if a reference dangles, be it a row's or an argument's."""
        if not has_whole_references(data.rows, self.space.tables.keys(), self._seeded_rows):
            return None
        tables = dict(self.own.tables)
        rows = data.by_table()
        for table in self.space.pools:
            seeded = self._seeded.get(table.name, ())
            tables[table.name] = [*seeded, *(row.values for row in rows[table])] if table in rows else seeded
        stored = (self._keys_in(tables, number) for number in range(len(self._references)))
        is_whole = all(keys is None or key in keys for key, keys in zip(scenario.keys, stored, strict=True))
        return replace(scenario, tables=tables) if is_whole else None

    def multiplied(self, few: Scenario, times: int, tables: Sequence[str]) -> Scenario | None:
        return self.with_rows(few, self._mutator(Random(times)).multiplied(self.rows_of(few), times, tables))

    def mutated(self, parent: Scenario, random: Random) -> Scenario | None:
        data = self._mutator(random).mutated(self.rows_of(parent))
        return self.with_rows(self._rebound(parent, data, random) if random.random() < 0.2 else parent, data)

    def with_each_table_emptied(self) -> list[Scenario]:
        data = self.rows_of(self.own)
        filled = (rows for table, rows in data.by_table().items() if table in self.space.targets)
        return [each for rows in filled if (each := self.with_rows(self.own, data.without(rows)))]

    def with_one_cell_changed(self, words: Sequence[str]) -> Iterator[Scenario]:
        neighbours = self._mutator(Random(0)).with_one_cell_changed(self.rows_of(self.own), words)
        return filter(None, (self.with_rows(self.own, data) for data in neighbours))

    def children_of(self, parent: Row, scenario: Scenario) -> Iterator[Row]:
        """A new row for each table that refers to that one."""
        return self._mutator(Random(0)).children_of(parent, self.rows_of(scenario))

    def generated(self, number: int, random: Random) -> Scenario | None:
        data = draft(self.space, random, number, layers=self._store.effort.layers)
        return self.with_rows(self._rebound(self.own, data, random), data)

    def with_other_options(self, scenario: Scenario, random: Random) -> Scenario:
        """Only what any caller might pass: the opposite of a flag, and another size of page."""
        numbers = {size: size + random.randint(1, 3) if size < 5 else random.randint(1, 3) for size in self._sizes}
        return replace(scenario, numbers=numbers, flips=random.getrandbits(8) & random.getrandbits(8))

    def repaired(self, scenario: Scenario, random: Random) -> Scenario | None:
        order = list(self.space.pools)
        rows = sorted(self.rows_of(scenario).rows, key=lambda row: order.index(row.table))
        return self.with_rows(scenario, self._store.repaired(DataSet(tuple(rows)), random))

    def at_another_time(self, scenario: Scenario, number: int) -> Scenario:
        """The rows move with the clock, so that a session stays valid and what was due stays due."""
        hour = number * 7 % 24
        clock = datetime.fromisoformat(_DAYS[number // 3 % len(_DAYS)]).replace(hour=hour, minute=30, tzinfo=UTC)
        distance = timedelta(seconds=int(clock.timestamp() - scenario.clock))
        rows = (
            row.having(
                {name: moved_by(column, row.values[name], distance) for name, column in row.table.columns.items()}
            )
            for row in self.rows_of(scenario).rows
        )
        moved = self.with_rows(scenario, DataSet(tuple(rows)))
        return replace(moved, clock=scenario.clock + distance.total_seconds()) if moved else scenario

    def _mutator(self, random: Random) -> Mutator:
        return Mutator(self.space, random, self.own.clock, self.focus, self._fixed, self._with_choices)

    def _rebound(self, scenario: Scenario, data: DataSet, random: Random) -> Scenario:
        """With each argument that stands for a row given any row of its table."""
        tables = {table.name: [row.values for row in rows] for table, rows in data.by_table().items()}
        choices = (self._keys_in(tables, number) for number in range(len(self._references)))
        return replace(
            scenario, keys=[random.choice(keys or [key]) for key, keys in zip(scenario.keys, choices, strict=True)]
        )

    def _keys_in(self, tables: Tables, number: int) -> list[str] | None:
        reference = self._references[number]
        rows = next((rows for name, rows in tables.items() if bare_name(name) == reference.table.lower()), None)
        return None if rows is None else [row.get(reference.column) or "" for row in rows]
