"""A query for each key on one side, and one for all the keys on the other. Only one key's rows can be compared."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlglot import exp

from harness.checks.pairing.columns import columns_of, with_columns
from harness.sql.edits import Edit
from harness.sql.parse import Parsed, Sql
from harness.sql.scopes import span

_GENERATED_ID = re.compile(r"\d+|[0-9a-f-]{32,36}")


@dataclass(frozen=True)
class Batch:
    single: Parsed
    batched: Parsed
    for_one_key: Edit

    def narrowed(self) -> Sql | None:
        """The batch for the single query's key and columns. None if code must do more than sort its rows by key."""
        wanted, offered = columns_of(self.single), {column.expression for column in columns_of(self.batched)}
        if not wanted or any(column.expression not in offered for column in wanted):
            return None
        if _works_across_keys(self.single) or _works_across_keys(self.batched):
            return None
        return with_columns(self.batched.edited(self.for_one_key), wanted)


def find_batch(single: Sql, singles: Sequence[Sql], batched: Sql, batches: Sequence[Sql]) -> Batch | None:
    """Whether `batched` lists the keys that the runs of `single` asked for. Each comes with all its runs in a test."""
    if not (isinstance(single, Parsed) and isinstance(batched, Parsed) and single.is_read and batched.is_read):
        return None
    runs = [run for run in singles if run.words == single.words]
    for column, keys, start, end in _lists(batched):
        for index in _values_equal_to(column, single):
            key = single.tokens[index]
            batch = Batch(single, batched, Edit(start, end, f" = {single.text[key.start : key.end]}"))
            if keys == {key.text}:
                return batch if batch.narrowed() else None  # One key can be compared as it was sent.
            asked = {run.tokens[index].text for run in runs}
            # Ids may come out differently each time that a test runs.
            are_related = keys & asked or all(map(_GENERATED_ID.fullmatch, keys | asked))
            if are_related and min(len(keys), len(asked)) > 1 and len(batches) < len(runs):
                return batch
    return None


def _works_across_keys(sql: Parsed) -> bool:
    scope = sql.scopes[0]
    return bool(scope.clause("group") or scope.clause("limit") or any(isinstance(n, exp.Window) for n in scope.own))


def _values_equal_to(column: str, sql: Parsed) -> Iterator[int]:
    """The positions of their tokens, on either side of the sign."""
    positions = {token.start: index for index, token in enumerate(sql.tokens)}
    for equality in sql.tree.find_all(exp.EQ):
        for name, value in ((equality.left, equality.right), (equality.right, equality.left)):
            value = value.this if isinstance(value, exp.Cast) else value
            if isinstance(name, exp.Column) and name.name.lower() == column and isinstance(value, exp.Literal):
                yield from [positions[start]] if (start := span(value)[0]) in positions else ()


def _lists(sql: Parsed) -> Iterator[tuple[str, set[str], int, int]]:
    """Each `IN (...)` or `= ANY (...)` of values: its column, the values, and where it stands after the column."""
    for test in sql.tree.find_all(exp.In, exp.EQ):
        is_list = isinstance(test, exp.In) or isinstance(test.expression, exp.Any)
        if (
            is_list
            and isinstance(test.this, exp.Column)
            and not (isinstance(test.parent, exp.Not) or test.find(exp.Select))
        ):
            values = [value.name for value in test.find_all(exp.Literal)]
            if keys := {key for value in values for key in (value[1:-1].split(",") if value[:1] == "{" else [value])}:
                yield test.this.name.lower(), keys, span(test.this)[1], span(test)[1]
