"""An ORM's eager join selects more columns, and the code still gets the same objects."""

import re
from dataclasses import replace

from harness.checks.pairing.captured_pairs import Edited
from harness.checks.pairing.columns import columns_of, with_columns
from harness.checks.pairing.pair import Pair
from harness.sql.parse import Sql

EAGER_COLUMNS = "columns that an ORM's eager join selects"

_EAGER_LOADING = re.compile(r"""\b(?:select_related|joinedload|contains_eager)\b|lazy=["']joined""")


def without_eager_columns(pair: Pair, patch: Edited) -> Pair:
    """The joins stay, so one that drops or repeats rows still shows in the other columns."""
    before = _narrowed(pair.before, pair.after) if _EAGER_LOADING.search(patch.removed) else pair.before
    after = _narrowed(pair.after, pair.before) if _EAGER_LOADING.search(patch.added) else pair.after
    if (before, after) == (pair.before, pair.after):
        return pair
    return replace(pair, before=before, after=after, label=f"{pair.label} (without the {EAGER_COLUMNS})")


def _narrowed(sql: Sql, other: Sql) -> Sql:
    """Without the columns of the tables from which the other selects nothing."""
    columns, known = columns_of(sql), {table for column in columns_of(other) for table in column.tables}
    kept = [column for column in columns if not column.is_plain or column.tables <= known]
    return (
        with_columns(sql, kept) if columns_of(other) and "join" in sql.words and 0 < len(kept) < len(columns) else sql
    )
