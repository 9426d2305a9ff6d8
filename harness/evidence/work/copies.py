"""A small data set multiplied: which columns change together, and the SQL of each copy's rows."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field
from typing import Literal

from harness.evidence.generator.tables import DataSet, Row, Table, TableColumn
from harness.evidence.work.shifts import Shift, ShiftSyntax

Pace = Literal["serial", "every", "most", "few"]
"""serial: rises with the order of insertion, as an identity does. every: another value in each copy.
most: the same, but some copies keep the original, so that a constant finds several rows. few: for a partition key."""

_KEEPING_ONE_IN = 200
_PARTITIONS = 4


@dataclass(frozen=True)
class ColumnShift:
    shift: Shift
    pace: Pace
    keeps_null: bool = True


@dataclass(frozen=True)
class Copies:
    seed: DataSet
    changes: Mapping[tuple[str, str], ColumnShift] = field(default_factory=dict)
    """By table and column. Other columns keep their values."""
    count: int = 1
    single: Set[str] = frozenset()
    """Tables whose keys leave no room for copies."""
    only_last: bool = False
    """Just the copy that is furthest from the original, to learn whether the server accepts the shifts."""

    def by_table(self, syntax: ShiftSyntax) -> Iterator["TableCopies"]:
        for table, rows in self.seed.by_table().items():
            count = 1 if table.name in self.single else self.count
            # With the original in the middle, no LIMIT finds it at once by walking from either end.
            step = "copy" if self.only_last else f"(copy + {count // 2}) % {count}"
            cells = [{name: self._cell(syntax, row, column) for name, column in table.columns.items()} for row in rows]
            yield TableCopies(table, range(count - 1 if self.only_last else 0, count), step, cells)

    def _cell(self, syntax: ShiftSyntax, row: Row, column: TableColumn) -> str:
        value, change = row.values[column.name], self.changes.get((row.table.name, column.name))
        original = syntax.typed(value, column.type)
        if change is None or (value is None and change.keeps_null):
            return original
        block = max(2, self.count // _KEEPING_ONE_IN)
        stripe = f"(CAST(floor(step / {block}) AS bigint) % {_PARTITIONS} * {self.count // _PARTITIONS})"
        step = {"serial": "copy", "few": stripe}.get(change.pace, "step")
        kept = block if change.pace == "most" else 1
        changed = change.shift.spell(value, column.type, step, self.count)
        return f"CASE WHEN {step} < {kept} THEN {original} ELSE CAST({changed} AS {column.type.name}) END"


@dataclass(frozen=True)
class TableCopies:
    table: Table
    numbers: range
    """The values of `copy`."""
    step: str
    rows: list[dict[str, str]]
    """For each original row, the SQL for each column."""
