"""What a backfill got wrong, judged by the rows alone, so that it does not matter in which language it is written.

A column is a *source* of the filled one if changing it alone changes what is filled in. A row that stays empty is a
hazard only if its sources hold something. One that a condition on another column leaves out is left out on purpose.

So these are reported: one source is NULL and another is not; one value of an enum, or a number between two others, gets
nothing while the others do; equal rows are treated differently. Only sources in the same table are considered.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal

from harness.core.kinds import HazardKind
from harness.core.rehearsal import Hazard
from harness.core.text import listed
from harness.evidence.generator.space import DataSpace
from harness.evidence.generator.tables import NUMBERS, Table, Value
from harness.evidence.rehearse import safer
from harness.evidence.rehearse.rows import Harm, RowPairs, RowValues
from harness.evidence.rehearse.variants import FEW_VALUES, filters_on
from harness.report.tables import shown

_SPELLED_NULL = re.compile(r"(?i:none|undefined)|null|NaN")
_ZERO = re.compile(r"0\.?0*")
_RECOGNISABLE = 3
"""A value of this many characters is not found in another by chance."""


def backfill_harms(space: DataSpace, table: Table, pairs: RowPairs, constants: Collection[str]) -> Iterator[Harm]:
    """`constants` are the strings in the migration's source."""
    for column in pairs[0][1] if pairs else ():
        backfill = _Backfill(space, table, column, pairs)
        if backfill.filled:
            yield from backfill.spelled_nulls(constants)
            yield from backfill.unfilled()


class _Backfill:
    def __init__(self, space: DataSpace, table: Table, column: str, pairs: RowPairs) -> None:
        self._pools, self._table, self._column, self._hints = space.pools[table], table, column, space.hints
        self._columns = {each.quoted: each for each in table.columns.values() if each.quoted != column}
        self._keys = {table.columns[name].quoted for key in table.keys for name in key if name in table.columns}
        self._results = [(was, now[column]) for was, now in pairs if not was.get(column)]
        """Of the rows that had nothing in the column."""
        self.filled = [(was, value) for was, value in self._results if value]

    def spelled_nulls(self, constants: Collection[str]) -> Iterator[Harm]:
        """A program that puts a missing value into a text writes its own word for it."""
        for was, value in sorted(self.filled, key=lambda each: _nulls(each[0])):
            if not (word := _SPELLED_NULL.search(value)) or not _nulls(was) or value.startswith(("{", "[")):
                continue
            is_meant = any(word[0] in (text or "") for text in (*constants, *was.values()))
            if not is_meant and not any(word[0] in other for row, other in self.filled if not _nulls(row)):
                message = f"A NULL is written as text: {self._table.name}.{self._column} becomes {shown(value)}."
                yield self._harm("data_loss", message, [was], safer.KEEP_NULLS)
                return

    def unfilled(self) -> Iterator[Harm]:
        if len(self.filled) == len(self._results):
            return
        sources = [name for name in self._columns if self._is_source(name)]
        for name in sources:
            for group in self._groups(name):
                filled = [(was, value) for was, value in group if value]
                for was in (was for was, value in group if filled and not value):
                    if why := self._why_it_could_be_filled(was, name, sources, filled):
                        message = f"{self._table.name}.{self._column} is left empty where {why}."
                        yield self._harm("missing_backfill", message, [filled[0][0], was], safer.FILL_ALL)
                        return
        # A loop over batches that loses its place treats equal rows differently.
        for group in self._groups(None):
            empty = [was for was, value in group if not value]
            if empty and len(group) - len(empty) > FEW_VALUES:
                message = (
                    f"{self._table.name}.{self._column} is left empty in {len(empty):,} of {len(group):,} like rows."
                )
                yield self._harm("missing_backfill", message, [], safer.ALL_BATCHES)
                return

    def _why_it_could_be_filled(
        self, row: RowValues, name: str, sources: Sequence[str], filled: Sequence[tuple[RowValues, str]]
    ) -> str:
        """`filled` differ from the row only in the source `name`."""
        column, own = self._columns[name], row[name]
        is_number = column.type.family in NUMBERS
        if own is None:
            # Without one of its terms a sum is still something, and a product or a span of time is not.
            is_a_term = any(_ZERO.fullmatch(was[name] or "") and not _ZERO.fullmatch(value) for was, value in filled)
            others = [f"{other} is {shown(row[other])}" for other in sources if row[other]]
            if others and (column.type.family == "text" or (is_number and is_a_term)):
                return f"{name} is NULL, though {listed(others, 2, ' and ')}"
        elif len({value for _, value in filled}) > 1 and not filters_on(column.name, self._hints):
            numbers = [Decimal(text) for was, _ in filled if is_number and (text := was[name])]
            is_in_a_gap = bool(numbers) and min(numbers) < Decimal(own) < max(numbers)
            if is_in_a_gap or len(self._pools[column.name].plain) < FEW_VALUES:
                return f"{name} is {shown(own)}, though it is filled for other values"
        return ""

    def _is_source(self, name: str) -> bool:
        """Where no two rows get the same, a key goes into the result, and only finding a value in it tells."""
        if name in self._keys or len({value for _, value in self.filled}) == len(self.filled):
            texts = {(was[name] or "", value) for was, value in self.filled if len(was[name] or "") >= _RECOGNISABLE}
            return bool(texts) and 2 * sum(text.lower() in value.lower() for text, value in texts) > len(texts)
        return any(len({value for _, value in group if value}) > 1 for group in self._groups(name))

    def _groups(self, varying: str | None) -> list[list[tuple[RowValues, Value]]]:
        """The rows that are equal but for their keys and that column, the fullest first."""
        compared = [name for name in [*self._columns, self._column] if name != varying and name not in self._keys]
        groups = defaultdict(list)
        for was, value in self._results:
            groups[tuple(was.get(name) for name in compared)].append((was, value))
        return [groups[key] for key in sorted(groups, key=lambda key: sum(not each for each in key))]

    def _harm(self, kind: HazardKind, message: str, rows: Sequence[RowValues], way: str) -> Harm:
        hazard = Hazard(kind=kind, line=0, table=self._table.name, message=message, safer=way)
        return Harm(kind, self._table.name, self._column, hazard, rows)


def _nulls(row: RowValues) -> int:
    return Counter(row.values())[None]
