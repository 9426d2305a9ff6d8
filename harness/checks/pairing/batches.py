"""A query for each key on one side, and one for all the keys on the other. Only one key's rows can be compared."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.checks.pairing.select_list import columns_of, depths, outermost, with_columns
from harness.sql.lexer import Edit, edited
from harness.sql.statement import VALUE, Sql

_ACROSS_KEYS = re.compile(r"\b(?:group by|limit|fetch|over)\b")
_GENERATED_ID = re.compile(r"\d+|[0-9a-f-]{32,36}")


@dataclass(frozen=True)
class Batch:
    single: Sql
    batched: Sql
    for_one_key: Edit

    def narrowed(self) -> Sql | None:
        """The batch for the single query's key and columns. None if code must do more than sort its rows by key."""
        wanted, offered = columns_of(self.single), {column.expression for column in columns_of(self.batched)}
        if not wanted or any(column.expression not in offered for column in wanted):
            return None
        if any(_ACROSS_KEYS.search(outermost(sql)) for sql in (self.single, self.batched)):
            return None
        return with_columns(Sql(edited(self.batched.text, [self.for_one_key]), self.batched.engine), wanted)


def find_batch(single: Sql, singles: Sequence[Sql], batched: Sql, batches: Sequence[Sql]) -> Batch | None:
    """Whether `batched` lists the keys that the runs of `single` asked for. Each comes with all its runs in a test."""
    runs = [run for run in singles if run.words == single.words]
    for column, keys, start, end in _lists(batched) if single.is_read and batched.is_read else ():
        for index in _values_equal_to(column, single):
            batch = Batch(single, batched, Edit(start, end, f"= {single.source_of(index)}"))
            if keys == {single.tokens[index].text}:
                return batch if batch.narrowed() else None  # One key can be compared as it was sent.
            asked = {run.tokens[index].text for run in runs}
            # Ids may come out differently each time that a test runs.
            are_related = keys & asked or all(map(_GENERATED_ID.fullmatch, keys | asked))
            if are_related and min(len(keys), len(asked)) > 1 and len(batches) < len(runs):
                return batch
    return None


def _values_equal_to(column: str, sql: Sql) -> Iterator[int]:
    """Their positions, on either side of the sign."""
    reversed_form = re.compile(rf"\? (?::: \w+ )?= (?:\w+ \. )?{re.escape(column)}(?!\w| \.)")
    for index in (index for index, word in enumerate(sql.words) if word == VALUE):
        if sql.words[index - 2 : index] == [column, "="] or reversed_form.match(" ".join(sql.words[index : index + 8])):
            yield index


def _lists(sql: Sql) -> Iterator[tuple[str, set[str], int, int]]:
    """Each `IN (...)` or `= ANY (...)` of values: its column, the values, and where it starts and ends in the text."""
    words, open_after = sql.words, depths(sql)
    for at in range(2, len(words)):
        first = at - 1 if words[at - 1] == "in" else at - 2 if words[at - 2 : at] == ["=", "any"] else 0
        if not first or words[at] != "(" or words[first - 1] == "not" or open_after[at] - 1 not in open_after[at:]:
            continue
        last = open_after.index(open_after[at] - 1, at)
        values = [sql.tokens[index].text for index in range(at, last) if words[index] == VALUE]
        if values and "select" not in words[at:last]:
            keys = {key for value in values for key in (value[1:-1].split(",") if value[:1] == "{" else [value])}
            yield words[first - 1], keys, sql.tokens[first].start, sql.tokens[last].end
