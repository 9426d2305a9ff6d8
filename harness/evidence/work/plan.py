"""Finds rows on which the query has an answer, and how to multiply them so that its constants stay selective.

The server decides both: what is legal by taking one sample copy, and what is selective by answering the query on it.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random

from harness.core.errors import QuerywrightError
from harness.evidence.compare.results import ResultSet
from harness.evidence.generator.pools import distinct
from harness.evidence.generator.tables import DataSet, Table, TableColumn, Value
from harness.evidence.work.copies import ColumnShift, Copies, Pace
from harness.evidence.work.shifts import constant, shifts
from harness.evidence.work.workload import Workload

_MOST_DRAFTS = 140
_ORDINARY_DRAFTS = 7
"""Later ones in a series hold a type's largest values, which leave no room for copies."""
_MOST_FILLERS = 5


@dataclass(frozen=True)
class GrowthPlan:
    copies: Copies
    answered: bool
    """Whether the query finds anything in these rows."""

    def sized(self, rows: int) -> Copies:
        tables = self.copies.seed.by_table()
        per_copy = max(len(seed) for table, seed in tables.items() if table.name not in self.copies.single)
        return replace(self.copies, count=max(rows // per_copy, 2))


@dataclass(frozen=True)
class _Group:
    """Columns that a key or the query joins, and that therefore change alike."""

    members: list[tuple[Table, TableColumn]]
    values: list[str]

    def changed(self, copies: Copies, change: ColumnShift) -> Copies:
        places = [(table.name, column.name) for table, column in self.members]
        return replace(copies, changes={**copies.changes, **dict.fromkeys(places, change)})


def plan_growth(workloads: Sequence[Workload]) -> GrowthPlan:
    """The rows come from the first side's schema, and suit every side."""
    workload = workloads[0]
    empty = workload.try_query(Copies(DataSet()))
    seed, answered = _find_seed(workloads, empty)
    count = workload.sizes[-1] // max(map(len, seed.by_table().values()))
    copies = unchanged = Copies(seed, count=count, only_last=True)
    for group in _groups(workload, seed):
        options = _options(workloads, group, count)
        if answered and _is_filtered(workload, group):
            every = list(options)
            selective = (change for change in every if workload.try_query(group.changed(unchanged, change)) == empty)
            options = itertools.chain(selective, (change for change in every if change.keeps_null))
        candidates = (group.changed(copies, change) for change in options)
        copies = next((each for each in candidates if _is_legal(workloads, group, each)), copies)
    copies = _without_crowded_tables(workloads, replace(copies, only_last=False))
    if copies.single >= {table.name for table in seed.by_table()}:
        raise QuerywrightError(f"The keys of {', '.join(sorted(copies.single))} leave no room for many generated rows.")
    return GrowthPlan(copies, answered)


def _find_seed(workloads: Sequence[Workload], empty: ResultSet | None) -> tuple[DataSet, bool]:
    first, *others = workloads
    best, best_score = DataSet(), (False, 0)
    for number in range(_MOST_DRAFTS):
        seed = first.propose(Random(number), number % _ORDINARY_DRAFTS)
        filled = len(seed.by_table().keys() & first.space.targets)
        answer = first.try_query(Copies(seed))
        score = (answer != empty, filled)
        if answer and score > best_score and all(other.try_query(Copies(seed)) for other in others):
            best, best_score = seed, score
        if best_score == (True, len(first.space.targets)):
            break
    if not best.rows:
        raise QuerywrightError("No generated rows suit both sides' tables and queries, so no work could be measured.")
    return best, best_score[0]


def _groups(workload: Workload, seed: DataSet) -> Iterator[_Group]:
    space, rows = workload.space, seed.by_table()
    joined = {(table.name, name) for table in rows for name in table.linking_columns}
    joined |= {(key.parent, name) for table in rows for key in table.foreign_keys for name in key.parent_columns}
    groups: dict[object, list[tuple[Table, TableColumn]]] = {}
    for table in rows:
        for name, column in table.columns.items():
            shared = (table.name, name) in joined or space.matters(name)
            related = space.related[name.lower()] if shared else (table.name, name)
            groups.setdefault((related, column.type.family, column.type.labels), []).append((table, column))
    for members in groups.values():
        values = (row.values[column.name] for table, column in members for row in rows[table])
        yield _Group(members, distinct(value for value in values if value is not None))


def _options(workloads: Sequence[Workload], group: _Group, count: int) -> Iterator[ColumnShift]:
    workload, names = workloads[0], {column.name for _, column in group.members}
    linked = any(column.name in table.linking_columns for table, column in group.members)
    unique = any(column.name in key for table, column in group.members for key in _keys(workloads, table))
    stored = any(names & side.sorted_by for side in workloads)
    if not (linked or unique or stored or any(map(workload.space.matters, names))):
        return
    pools = [workload.space.pools[table][column.name] for table, column in group.members]
    types = [column.type for _, column in group.members]
    pace: Pace = "every" if linked or unique else "most"
    if any(names & side.partitioned_by for side in workloads):
        pace = "few"
    elif pace == "every" and not any(pool.exact for pool in pools):
        pace = "serial"
    moving = list(shifts(workload.syntax, types, group.values, count, unique=unique)) if group.values else []
    yield from (ColumnShift(shift, pace) for shift in moving)
    if _is_filtered(workload, group) and not linked and not (unique and moving):
        pool = pools[0]
        nulls: list[Value] = [None] if all(column.nullable for _, column in group.members) else []
        fillers = distinct([*pool.plain[:2], *pool.exact, *pool.near, *pool.plain])[:_MOST_FILLERS]
        yield from (
            ColumnShift(constant(workload.syntax, filler), "most", keeps_null=False) for filler in [*fillers, *nulls]
        )


def _keys(workloads: Sequence[Workload], table: Table) -> list[tuple[str, ...]]:
    return [key for workload in workloads for key in workload.keys.get(table.name, ())]


def _is_filtered(workload: Workload, group: _Group) -> bool:
    """A flag filters without any comparison."""
    phrases = workload.space.hints.about({column.name.lower() for _, column in group.members})
    flag = group.members[0][1].type.family == "boolean"
    return any(flag or phrase.compares or phrase.strings for phrase in phrases)


def _is_legal(workloads: Sequence[Workload], group: _Group, copies: Copies) -> bool:
    """Only a side with a constraint on these columns is asked. So is a query that reads them, since a cast can fail."""
    asked = [workload for workload in workloads if any(_is_ruled(workload, *member) for member in group.members)]
    if not asked and any(workloads[0].space.matters(column.name) for _, column in group.members):
        asked = [workloads[0]]
    return all(workload.try_query(copies) for workload in asked)


def _is_ruled(workload: Workload, table: Table, column: TableColumn) -> bool:
    own = workload.space.tables.get(table.name, table)
    return bool(column.domain_checks) or any(column.name in columns for columns in own.rules.values())


def _without_crowded_tables(workloads: Sequence[Workload], copies: Copies) -> Copies:
    """A table with a key that no change keeps unique stays as it is, and so do the references to it."""
    changes, single = dict(copies.changes), set[str]()
    tables = list(copies.seed.by_table())

    def is_crowded(table: Table) -> bool:
        fresh = {name for (owner, name), change in changes.items() if owner == table.name and change.shift.distinct}
        return any(fresh.isdisjoint(key) for key in _keys(workloads, table) if set(key) <= table.columns.keys())

    while crowded := {table.name for table in tables if table.name not in single and is_crowded(table)}:
        single |= crowded
        for table in tables:
            references = [name for key in table.foreign_keys if key.parent in single for name in key.columns]
            for name in table.columns if table.name in single else references:
                changes.pop((table.name, name), None)
    return replace(copies, changes=changes, single=single)
