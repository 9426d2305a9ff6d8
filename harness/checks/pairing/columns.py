"""A statement's columns: those that it selects or inserts, and the one that each of its values belongs to."""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Set

from sqlglot import exp

from harness.sql.parse import VALUE, Parsed, Sql
from harness.sql.scopes import span


def selected_width(sql: Sql) -> int:
    """How many columns it selects. 0 unless it is a plain SELECT."""
    return len(tree.expressions) if isinstance(tree := _tree(sql), exp.Select) else 0


def assigned_width(sql: Sql) -> int:
    """How many columns an UPDATE sets."""
    return len(tree.expressions) if isinstance(tree := _tree(sql), exp.Update) else 0


def differ_only_in(columns: Set[str], a: Sql, b: Sql) -> bool:
    """Whether one statement is the other with some of those columns selected, inserted or set as well."""
    if not columns:
        return False
    (head_a, tail_a), (head_b, tail_b) = _split(a), _split(b)
    odd = (Counter(head_a) - Counter(head_b)) + (Counter(head_b) - Counter(head_a))
    names = {word for word in odd if word not in (*"(),.=", "::", "as", VALUE, "default")}
    own = {name for name in names if any(name == column or name.endswith(f"_{column}") for column in columns)}
    # The rest are the table's name, or a value's type, once more.
    types = re.findall(r":: (\w+)", f"{a.shape} {b.shape}")
    is_only_columns = names - own <= {*a.tables, *b.tables, *types} | (set(head_a) & set(head_b))
    return bool(own) and is_only_columns and tail_a == tail_b


def inserted_columns(sql: Sql) -> list[str]:
    target = _tree(sql).this if sql.kind == "insert" else None
    return [column.name.lower() for column in target.expressions] if isinstance(target, exp.Schema) else []


def listed_rows(sql: Sql) -> int:
    """In its first VALUES, if it has any."""
    return len(rows.expressions) if "values" in sql.words and (rows := _tree(sql).find(exp.Values)) else 0


def column_beside(sql: Sql, index: int) -> str:
    """The column that the token at that position is compared with or stored in, or else `limit` or `offset`."""
    start = sql.generic.tokens[index].start
    around = [(end - first, name) for name, (first, end) in _value_places(sql.generic) if first <= start < end]
    return min(around, default=(0, ""))[1]


def _tree(sql: Sql) -> exp.Expr:
    return sql.generic.tree if isinstance(sql.generic, Parsed) else exp.Command()


@functools.lru_cache(maxsize=512)
def _value_places(generic: Sql) -> list[tuple[str, tuple[int, int]]]:
    return [(name, span(node)) for name, node in _named_parts(generic)]


def _named_parts(sql: Sql) -> Iterator[tuple[str, exp.Expr]]:
    for node in _tree(sql).find_all(exp.Predicate, exp.Binary, exp.Limit, exp.Fetch, exp.Offset, exp.Values):
        if isinstance(node, exp.Values):
            for row in node.expressions if isinstance(node.parent, exp.Insert) else ():
                yield from zip(inserted_columns(sql), row.expressions, strict=False)
        elif isinstance(node, (exp.Limit, exp.Fetch, exp.Offset)):
            yield "offset" if isinstance(node, exp.Offset) else "limit", node
        elif not isinstance(node, exp.Connector) and (column := node.find(exp.Column, bfs=False)):
            yield column.name.lower(), node


def _split(sql: Sql) -> tuple[list[str], list[str]]:
    """Its words before and from the outermost clause that chooses rows."""
    clauses = filter(None, map(_tree(sql).args.get, ("from_", "where", "conflict")))
    start = min((span(clause)[0] for clause in clauses), default=len(sql.generic.text))
    at = sum(token.start < start for token in sql.generic.tokens)
    return sql.words[:at], sql.words[at:]
