"""An aggregate over one table's rows counts a row once for each partner that a join finds for it.

That is often meant, as when a product's price is summed over the lines that sell it. It is taken as meant where the
table is only looked up by its key, where a unit price is summed, and where a count is not named after the table.
"""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final

from harness.analysis.blocks import Block, Source, Statement
from harness.analysis.risks.suspicion import Catalog, Experiment, Suspicion
from harness.core.text import one_line
from harness.sql.lexer import Edit, edited

KIND: Final = "fan_out"

_ROW = "querywright_row"
_KEYWORDS = frozenset("case when then else end null true false and or not is in as".split())
_PER_UNIT = re.compile(r"(?!.*total)(?:\w+_)?(?:price|rate|points|credits)(?:_\w+)?|(?:unit|monthly)_\w+|\w+_per_\w+")
_COUNTING_WORDS = re.compile(r"^(?:n|nb|num|number_of|total|count)_|_(?:count|cnt|total)$")
_EACH_ROW_ONCE = {
    "postgresql": "CASE WHEN count({row}){only} = count(DISTINCT {row}){only} THEN {written} ELSE "
    "(SELECT {function}(v) FROM (SELECT DISTINCT * FROM "
    "unnest(array_agg({row}){only}, array_agg({value}){only}) AS u(id, v)) AS once) END",
    "clickhouse": "if(count({row}) = uniqExact({row}), {written}, "
    "arrayReduce('{function}', arrayMap(pair -> pair.2, groupUniqArray(({row}, {value})))))",
}


@dataclass(frozen=True)
class _Aggregate:
    block: Block
    function: str
    argument: range
    span: range
    """The whole call, with its FILTER."""
    name: str
    """The name that the result is given."""


@dataclass(frozen=True)
class _Column:
    source: Source | None
    name: str
    is_equated: bool


def suspect_fan_out(statement: Statement) -> Iterator[Suspicion]:
    for block in statement.blocks:
        # On ClickHouse only a table's columns can tell that it brings several rows.
        joins = any(source.table or statement.engine == "postgresql" for source in block.sources[1:])
        for aggregate in _aggregates(block) if joins else ():
            if aggregate.function != "count" or _may_count_a_table(aggregate):
                yield Suspicion(KIND, statement.text, functools.partial(_design, aggregate))


def _aggregates(block: Block) -> Iterator[_Aggregate]:
    statement, word = block.statement, block.statement.word
    for function, argument in block.calls():
        end = argument.stop + 1
        end = statement.enclosed(end + 1).stop + 1 if word(end) == "filter" else end
        if function in ("sum", "avg", "count") and word(argument.start) != "distinct" and word(end) != "over":
            name = statement.source(range(named := end + (word(end) == "as"), min(named + 1, len(statement.tokens))))
            yield _Aggregate(block, function, argument, range(argument.start - 2, end), name.strip('"`').lower())


def _may_count_a_table(aggregate: _Aggregate) -> bool:
    return _named_source(aggregate) is not None or aggregate.block.statement.source(aggregate.argument) not in ("", "*")


def _design(aggregate: _Aggregate, catalog: Catalog) -> Experiment | None:
    block, statement = aggregate.block, aggregate.block.statement
    source = _summarised_source(aggregate, catalog)
    if not source or not source.alias or not _may_repeat(block, source, catalog):
        return None
    message = (
        f"`{one_line(statement.source(aggregate.span), 100)}` takes a row of {source.table or source.alias} once for "
        "each row that it is joined with, which inflates the result. Aggregate before joining, or use EXISTS."
    )
    once = _with_each_row_once(aggregate, source, is_table=source.table in catalog.tables)
    return Experiment(statement.text, once, ("as written", "with each row once"), message)


def _summarised_source(aggregate: _Aggregate, catalog: Catalog) -> Source | None:
    """The one source that the aggregate is about, unless its rows are meant to repeat."""
    block = aggregate.block
    columns = list(_columns(block, aggregate.argument, catalog))
    owners = {column.source for column in columns}
    if aggregate.function == "count" and (named := _named_source(aggregate)) and owners <= {named}:
        return named
    if len(owners) != 1 or (source := owners.pop()) is None:
        return None
    if all(_PER_UNIT.fullmatch(column.name) for column in columns):
        return None
    is_first = source == block.sources[0]
    return source if (aggregate.function != "count" if is_first else _is_child(block, source, catalog)) else None


def _may_repeat(block: Block, source: Source, catalog: Catalog) -> bool:
    """Lookups by key repeat nothing, which spares a search."""
    position = block.sources.index(source)
    if block.statement.engine == "clickhouse":  # Without keys, a search would also repeat the source's parents.
        return any(_is_child(block, other, catalog) for other in block.sources[position + 1 :])
    others = [other for other in block.sources if other != source]
    # With more tables before it, one of them may be joined by its key and still bring the source twice.
    return position > 1 or any(
        other.table not in catalog.tables or _is_child(block, other, catalog) for other in others
    )


def _named_source(aggregate: _Aggregate) -> Source | None:
    """`orders`, `order_count` and `n_orders` name the table orders, and also shop_orders."""
    counted = _singular(_COUNTING_WORDS.sub("", aggregate.name))
    named = [source for source in aggregate.block.sources if f"_{_singular(source.table)}".endswith(f"_{counted}")]
    return named[0] if counted and len(named) == 1 else None


def _is_child(block: Block, source: Source, catalog: Catalog) -> bool:
    """Whether the table is joined otherwise than by a key of its own."""
    if not (table := catalog.tables.get(source.table)):
        return False
    condition = block.sources[1].rest if source == block.sources[0] else source.rest
    words = block.statement.words(condition)
    if "using" in words:
        joined = set(words) & {name.lower() for name in table.columns}
    else:
        condition = condition if "=" in words else block.clause("where")
        joined = {c.name for c in _columns(block, condition, catalog) if c.source == source and c.is_equated}
    if block.statement.engine == "clickhouse":  # It enforces no key, so names have to tell.
        own_ids = {"id", f"{_singular(source.table).rpartition('_')[2]}_id"}
        return bool(joined) and joined.isdisjoint(own_ids) and all(name.endswith("_id") for name in joined)
    return not any({name.lower() for name in key} <= joined for key in table.keys)


def _columns(block: Block, span: range, catalog: Catalog) -> Iterator[_Column]:
    statement, word = block.statement, block.statement.word
    for index in span:
        name = statement.tokens[index].identifier
        if not name or word(index) in _KEYWORDS or word(index + 1) in ("(", ".") or word(index - 1) in ("::", "as"):
            continue
        if is_qualified := word(index - 1) == ".":
            owners = [s for s in block.sources if s.alias.strip('"`').lower() == statement.tokens[index - 2].identifier]
        else:
            tables = ((source, catalog.tables.get(source.table)) for source in block.sources)
            owners = [source for source, table in tables if table and name in map(str.lower, table.columns)]
        yield _Column(next(iter(owners), None), name, "=" in (word(index + 1), word(index - 1 - 2 * is_qualified)))


def _with_each_row_once(aggregate: _Aggregate, source: Source, *, is_table: bool) -> str:
    """Where no row repeats, the aggregate is left to answer as it is written."""
    statement = aggregate.block.statement

    def replacing(span: range, text: str) -> Edit:
        return Edit(statement.tokens[span[0]].start, statement.tokens[span[-1]].end, text)

    if is_table and statement.engine == "postgresql":  # A subquery would lose the keys on which GROUP BY may rest.
        row, edits = f"({source.alias}.tableoid::text || {source.alias}.ctid::text)", []
    else:
        is_final = statement.word(source.rest.start) == "final"
        rows = f"SELECT *, row_number() OVER () AS {_ROW} FROM {statement.source(source.reference)} AS numbered"
        span = range(source.span.start, source.span.stop + is_final)
        row = f"nullif({source.alias}.{_ROW}, 0)"
        edits = [replacing(span, f"({rows}{' FINAL' * is_final}) AS {source.alias}")]
    argument = statement.source(aggregate.argument)
    once = _EACH_ROW_ONCE[statement.engine].format(
        row=row,
        function=aggregate.function,
        value=row if argument in ("", "*") else argument,
        written=statement.source(aggregate.span),
        only=f" {statement.source(range(aggregate.argument.stop + 1, aggregate.span.stop))}".rstrip(),
    )
    return edited(statement.text, [*edits, replacing(aggregate.span, once)])


def _singular(name: str) -> str:
    return re.sub(r"ies$", "y", name).removesuffix("s")
