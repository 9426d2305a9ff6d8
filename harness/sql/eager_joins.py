"""An ORM's eager join selects more columns, and the code still gets the same objects."""

import itertools
import re
from dataclasses import dataclass, replace

from harness.databases.lexer import Edit, edited
from harness.databases.tokens import Token
from harness.sql.captured_pairs import Edited
from harness.sql.pair import Pair
from harness.sql.statement import Sql

EAGER_COLUMNS = "columns that an ORM's eager join selects"

_EAGER_LOADING = re.compile(r"""\b(?:select_related|joinedload|contains_eager)\b|lazy=["']joined""")
# With these, a column more or less changes which rows there are, or what a position in ORDER BY means.
_DEPENDS_ON_COLUMNS = re.compile(r"^select distinct |\b(?:union|intersect|except)\b|\bby (?:.*, )?\?")
_PLAIN_COLUMN = re.compile(r"(\w+) \. \w+(?: as \w+)?")


@dataclass(frozen=True)
class _Column:
    text: str
    table: str
    """Empty unless it is a table's column as it stands."""


def without_eager_columns(pair: Pair, patch: Edited) -> Pair:
    """The joins stay, so one that drops or repeats rows still shows in the other columns."""
    before = _narrowed(pair.before, pair.after) if _EAGER_LOADING.search(patch.removed) else pair.before
    after = _narrowed(pair.after, pair.before) if _EAGER_LOADING.search(patch.added) else pair.after
    if (before, after) == (pair.before, pair.after):
        return pair
    return replace(pair, before=before, after=after, label=f"{pair.label} (without the {EAGER_COLUMNS})")


def _narrowed(sql: Sql, other: Sql) -> Sql:
    """Without the columns of the tables from which the other selects nothing."""
    own, others = _select_list(sql), _select_list(other)
    if not (own and others) or "join" not in sql.words or _DEPENDS_ON_COLUMNS.search(_outermost(sql)):
        return sql
    known = {token.identifier for tokens in others for token in tokens}
    columns = [_column(sql, tokens) for tokens in own]
    kept = [column.text for column in columns if not column.table or column.table in known]
    if not 0 < len(kept) < len(columns):
        return sql
    return Sql(edited(sql.text, [Edit(own[0][0].start, own[-1][-1].end, ", ".join(kept))]), sql.engine)


def _column(sql: Sql, tokens: list[Token]) -> _Column:
    plain = _PLAIN_COLUMN.fullmatch(" ".join(token.identifier or token.syntax for token in tokens))
    return _Column(sql.text[tokens[0].start : tokens[-1].end], plain[1] if plain else "")


def _select_list(sql: Sql) -> list[list[Token]]:
    """The tokens of each column, for a statement that begins with SELECT."""
    columns: list[list[Token]] = [[]]
    for token, depth in zip(sql.tokens[1:], _depths(sql)[1:], strict=True):
        if not depth and token.syntax == "from":
            return columns if sql.verb == "select" and all(columns) else []
        if not depth and token.syntax == ",":
            columns.append([])
        else:
            columns[-1].append(token)
    return []


def _outermost(sql: Sql) -> str:
    return " ".join(word for word, depth in zip(sql.words, _depths(sql), strict=True) if not depth)


def _depths(sql: Sql) -> list[int]:
    """How many brackets are open after each token."""
    steps = {"(": 1, "[": 1, ")": -1, "]": -1}
    return list(itertools.accumulate(steps.get(token.syntax, 0) for token in sql.tokens))
