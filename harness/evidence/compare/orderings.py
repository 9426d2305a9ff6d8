"""Where a query sorts or cuts its rows, and how to make it choose otherwise where the choice is the server's.

Two versions of the query break every tie, one upwards and one downwards. If they disagree, the order or the LIMIT was
undetermined on that data, however steadily this server happens to answer.
"""

from collections.abc import Callable

from sqlglot import exp

from harness.core.records import Engine
from harness.sql.edits import Edit, edited
from harness.sql.parse import Parsed, Sql, parse
from harness.sql.scopes import Scope, span

_MOST_COLUMNS = 40
_AFTER_ORDER = ("limit_by", "limit", "offset", "locks", "settings", "format")


def sortable_parts(statement: Sql) -> list[Scope]:
    """All that can have an ORDER BY and a LIMIT: a SELECT, a UNION, VALUES, or any of these in parentheses."""
    nodes = statement.tree.find_all(exp.Query, exp.Values) if isinstance(statement, Parsed) else ()
    return [Scope(node) for node in nodes]


def is_ordered(sql: str, engine: Engine) -> bool:
    return any(map(_orders_the_result, sortable_parts(parse(sql, engine))))


def is_cut(sql: str, engine: Engine) -> bool:
    return any(map(_keeps_some_rows, sortable_parts(parse(sql, engine))))


def tie_breakers(sql: str, engine: Engine, accepts: Callable[[str], bool]) -> list[str]:
    """The server is asked how many columns each part has, and which of them can be sorted."""
    if not isinstance(statement := parse(sql, engine), Parsed):
        return []
    sortable: dict[Scope, list[int]] = {}
    for part in sortable_parts(statement):
        if (_keeps_some_rows(part) or _orders_the_result(part)) and not any(map(keeps_ties, part.cuts)):
            columns: list[int] = []
            for position in range(1, _MOST_COLUMNS):
                if accepts(edited(sql, [_sort_keys(statement, part, [position], "ASC")])):
                    columns.append(position)
                elif position - max(columns, default=0) >= 2:
                    break
            sortable |= {part: columns} if columns else {}
    return [
        edited(sql, [_sort_keys(statement, part, columns, direction) for part, columns in sortable.items()])
        for direction in (("ASC NULLS LAST", "DESC NULLS FIRST") if sortable else ())
    ]


def keeps_ties(cut: exp.Expr) -> bool:
    return any(options.args.get("with_ties") for options in cut.find_all(exp.LimitOptions))


def _orders_the_result(part: Scope) -> bool:
    return bool(part.order) and part.node.root().unnest() is part.node.unnest()


def _keeps_some_rows(part: Scope) -> bool:
    return bool(part.cuts or _distinct_on(part))


def _distinct_on(part: Scope) -> list[exp.Expr]:
    distinct = part.clause("distinct")
    keys = distinct.args.get("on") if isinstance(distinct, exp.Distinct) else None
    return list(keys.iter_expressions()) if keys else []


def _sort_keys(statement: Parsed, part: Scope, columns: list[int], direction: str) -> Edit:
    """Adds these columns to the part's ORDER BY. A new one has to start with the keys of DISTINCT ON."""
    keys = [f"{column} {direction}" for column in columns]
    if part.order:
        end = span(*part.order)[1]
        return Edit(end, end, f", {', '.join(keys)} ")
    body_end = span(*(node for node in part.node.iter_expressions() if node.arg_key not in _AFTER_ORDER))[1]
    trailing = [t.start for t in statement.tokens if t.start >= body_end and t.syntax in ("for", "settings", "format")]
    end = min([span(part.node)[1], *trailing, *(span(cut)[0] for cut in part.cuts)])
    return Edit(end, end, f" ORDER BY {', '.join([*map(statement.source, _distinct_on(part)), *keys])} ")
