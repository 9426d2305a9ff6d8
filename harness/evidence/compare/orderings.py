"""Where a query sorts or cuts its rows, and how to make it choose otherwise where the choice is the server's.

Two versions of the query break every tie, one upwards and one downwards. If they disagree, the order or the LIMIT was
undetermined on that data, however steadily this server happens to answer.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from harness.core.records import Engine
from harness.sql.edits import Edit, edited
from harness.sql.tokens import Token, tokenize

_CUTS = {"limit", "offset", "fetch"}
_AFTER_ORDER = {*_CUTS, "for", "settings", "format"}
_MOST_COLUMNS = 40


@dataclass(frozen=True)
class _Block:
    """A SELECT, or several joined by UNION and the like."""

    outermost: bool
    sorted: bool
    cut: bool
    end_of_order: int
    """Where another sort key can go."""
    keys: str = ""
    """What an ORDER BY has to start with, after DISTINCT ON."""
    keeps_ties: bool = False


def is_ordered(sql: str, engine: Engine) -> bool:
    return any(block.outermost and block.sorted for block in _blocks(sql, engine))


def is_cut(sql: str, engine: Engine) -> bool:
    return any(block.cut for block in _blocks(sql, engine))


def tie_breakers(sql: str, engine: Engine, accepts: Callable[[str], bool]) -> list[str]:
    """The server is asked how many columns each block has, and which of them can be sorted."""
    sortable: dict[_Block, list[int]] = {}
    for block in _blocks(sql, engine):
        if (block.cut or (block.outermost and block.sorted)) and not block.keeps_ties:
            columns: list[int] = []
            for position in range(1, _MOST_COLUMNS):
                if accepts(edited(sql, [_breaking(block, [position], "ASC")])):
                    columns.append(position)
                elif position - max(columns, default=0) >= 2:
                    break
            sortable |= {block: columns} if columns else {}
    directions = ("ASC NULLS LAST", "DESC NULLS FIRST") if sortable else ()
    return [edited(sql, [_breaking(block, keys, way) for block, keys in sortable.items()]) for way in directions]


def _breaking(block: _Block, columns: list[int], direction: str) -> Edit:
    keys = ", ".join(f"{column} {direction}" for column in columns)
    lead = ", " if block.sorted else f" ORDER BY {block.keys}, " if block.keys else " ORDER BY "
    return Edit(block.end_of_order, block.end_of_order, f"{lead}{keys} ")


def _blocks(sql: str, engine: Engine) -> Iterator[_Block]:
    tokens = tokenize(sql, engine)
    levels: list[list[Token]] = [[]]
    for index, token in enumerate(tokens):
        if token.syntax == ")" and len(levels) > 1:
            inner = levels.pop()
            whole = index == len(tokens) - 1 and len(levels) == len(levels[0]) == 1
            if inner and inner[0].syntax in ("select", "with", "(", "values", "table"):
                yield _block(sql, inner, engine, outermost=whole)
        levels[-1].append(token)
        if token.syntax == "(":
            levels.append([])
    yield _block(sql, levels[0], engine, outermost=True)


def _block(sql: str, tokens: list[Token], engine: Engine, *, outermost: bool) -> _Block:
    """`tokens` are the block's own: of what is nested in it, they hold only the parentheses."""
    words = ["" if i and tokens[i - 1].syntax in (".", "as") else token.syntax for i, token in enumerate(tokens)]
    pairs = list(zip(words, [*words[1:], ""], strict=True))
    order = pairs.index(("order", "by")) if ("order", "by") in pairs else None
    start = order or (words.index("from") if "from" in words else 0)
    end = next(
        (i for i in range(start + 1, len(words)) if words[i] in _AFTER_ORDER and words[i - 1] != "by"), len(words)
    )
    keys = ""
    if ("distinct", "on") in pairs and (opening := pairs.index(("distinct", "on")) + 2) + 1 < len(tokens):
        keys = sql[tokens[opening].end : tokens[opening + 1].start]
    # ClickHouse's ORDER BY belongs to the last SELECT of a union, and a write's to the rows that it reads.
    whole_result = not (engine == "clickhouse" and "union" in words) and "insert" not in words
    return _Block(
        outermost=outermost and whole_result,
        sorted=order is not None,
        cut=bool(keys) or not _CUTS.isdisjoint(words[end:]),
        end_of_order=tokens[end - 1].end,
        keys=keys,
        keeps_ties=("with", "ties") in pairs,
    )
