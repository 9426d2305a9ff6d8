"""The columns of a SELECT, and the same statement with other ones."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass

from harness.sql.lexer import Edit, edited
from harness.sql.statement import VALUE, Sql
from harness.sql.tokens import Token

# With these, a column more or less changes which rows there are, or what a position in ORDER BY means.
_DEPENDS_ON_COLUMNS = re.compile(r"^select distinct |\b(?:union|intersect|except)\b|\bby (?:.*, )?\?")
_CHOOSING = ("from", "where", "on")
_PLAIN_COLUMN = re.compile(r"(\w+) \. \w+")


@dataclass(frozen=True)
class Column:
    tokens: Sequence[Token]
    text: str

    @property
    def expression(self) -> str:
        """Without its label."""
        return re.sub(r" as \w+$", "", " ".join(token.identifier or token.text for token in self.tokens))

    @property
    def table(self) -> str:
        """Empty unless it is a table's column as it stands."""
        plain = _PLAIN_COLUMN.fullmatch(self.expression)
        return plain[1] if plain else ""


def columns_of(sql: Sql) -> list[Column]:
    """Empty unless it is a SELECT whose columns can be exchanged without a change to its rows."""
    if sql.verb != "select" or _DEPENDS_ON_COLUMNS.search(outermost(sql)):
        return []
    columns: list[list[Token]] = [[]]
    for token, depth in zip(sql.tokens[1:], depths(sql)[1:], strict=True):
        if not depth and token.syntax == "from" and all(columns):
            return [Column(tokens, sql.text[tokens[0].start : tokens[-1].end]) for tokens in columns]
        if not depth and token.syntax == ",":
            columns.append([])
        else:
            columns[-1].append(token)
    return []


def with_columns(sql: Sql, columns: Sequence[Column]) -> Sql:
    own = columns_of(sql)
    edit = Edit(own[0].tokens[0].start, own[-1].tokens[-1].end, ", ".join(column.text for column in columns))
    return Sql(edited(sql.text, [edit]), sql.engine)


def differ_only_in(columns: Set[str], a: Sql, b: Sql) -> bool:
    """Whether one statement is the other with some of those columns selected, inserted or set as well."""
    (head_a, tail_a), (head_b, tail_b) = _split(a), _split(b)
    odd = (Counter(head_a) - Counter(head_b)) + (Counter(head_b) - Counter(head_a))
    names = {word for word in odd if word not in (*"(),.=", "::", "as", VALUE, "default")}
    own = {name for name in names if any(name == column or name.endswith(f"_{column}") for column in columns)}
    # The rest are the table's name, or a value's type, once more.
    is_only_columns = names - own <= {*a.tables, *b.tables, *_types(a), *_types(b)} | (set(head_a) & set(head_b))
    return bool(own) and is_only_columns and tail_a == tail_b


def _split(sql: Sql) -> tuple[list[str], list[str]]:
    """Its words before and from the outermost clause that chooses rows."""
    clauses = (
        i for i, (word, depth) in enumerate(zip(sql.words, depths(sql), strict=True)) if not depth and word in _CHOOSING
    )
    at = next(clauses, len(sql.words))
    return sql.words[:at], sql.words[at:]


def _types(sql: Sql) -> set[str]:
    return {word for before, word in itertools.pairwise(sql.words) if before == "::"}


def outermost(sql: Sql) -> str:
    """Its words outside brackets."""
    return " ".join(word for word, depth in zip(sql.words, depths(sql), strict=True) if not depth)


def depths(sql: Sql) -> list[int]:
    """How many brackets are open after each token."""
    steps = {"(": 1, "[": 1, ")": -1, "]": -1}
    return list(itertools.accumulate(steps.get(token.syntax, 0) for token in sql.tokens))
