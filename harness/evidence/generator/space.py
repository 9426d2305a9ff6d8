"""The data sets that are possible for some tables: each column's legal values, and which columns belong together."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from harness.core.records import Engine
from harness.evidence.generator.hints import Hints, Phrase, read_hints
from harness.evidence.generator.pools import ColumnHints, Pool, distinct
from harness.evidence.generator.tables import Row, Table, TableColumn
from harness.evidence.generator.values import Compose, candidates

_LEAST_PLAIN_VALUES = 16


@dataclass(frozen=True)
class DataSpace:
    tables: dict[str, Table]
    """The tables to fill and their ancestors."""
    targets: list[Table]
    """The tables to fill."""
    pools: dict[Table, dict[str, Pool]]
    related: dict[str, frozenset[str]]
    """For a column's name in lower case, the names of all the columns that it is joined or compared with."""
    hints: Hints
    thresholds: list[int]
    existing: Sequence[Row] = ()
    """Rows that the database already holds, such as a lookup table's. New rows may refer to them."""

    def matters(self, column: str) -> bool:
        """Whether the SQL names it."""
        return column.lower() in self.hints.names

    def is_compared(self, column: str) -> bool:
        return column.lower() in self.hints.compared_names


def gather(
    tables: Sequence[Table],
    targets: Sequence[Table],
    hints: Hints,
    *,
    engine: Engine,
    compose: Compose,
    keep_legal: Callable[[TableColumn, Pool], Pool],
    existing: Sequence[Row] = (),
) -> DataSpace:
    hints += Hints(tuple(_through_generated_columns(tables, hints, engine)))
    related = _related(tables, hints)
    thresholds = hints.thresholds()
    size = max([_LEAST_PLAIN_VALUES, *(threshold + 4 for threshold in thresholds)]) + min(len(existing), 40)
    rules = {table: read_hints(table.definitions, engine) for table in tables}
    pools: dict[Table, dict[str, Pool]] = {table: {} for table in tables}
    for table in tables:
        for name, column in table.columns.items():
            names = set(related[name.lower()])
            asked = candidates(column.type, _about(hints, _with_aliases(names, hints, related)), size, compose)
            required = _about(rules[table], {name.lower()}, read_hints(column.domain_checks, engine))
            stray = ColumnHints(list(hints.phrases), hints.spans) if hints.about(names) else ColumnHints()
            pool = _combined(asked, *(candidates(column.type, each, size, compose) for each in (required, stray)))
            pools[table][name] = keep_legal(column, pool)
    return DataSpace(
        {table.name: table for table in tables}, list(targets), pools, related, hints, thresholds, existing
    )


def _through_generated_columns(tables: Sequence[Table], hints: Hints, engine: Engine) -> Iterator[Phrase]:
    """A condition on a generated column is one on the columns that it is computed from."""
    for name, expression in (pair for table in tables for pair in table.generated.items()):
        for asked, source in itertools.product(hints.about({name.lower()}), read_hints([expression], engine).phrases):
            yield Phrase(source.names + asked.names, asked.numbers + source.numbers, source.strings + asked.strings)


def _about(hints: Hints, names: set[str], domain: Hints | None = None) -> ColumnHints:
    phrases = hints.about(names)
    if domain:
        uses_clock = domain.uses_clock or (hints.uses_clock and bool(phrases))
        return ColumnHints([*phrases, *domain.phrases], hints.spans, uses_clock)
    return ColumnHints(phrases, hints.spans, hints.uses_clock)


def _combined(asked: Pool, required: Pool, stray: Pool) -> Pool:
    """The query's constants for the column come first. Those of its table and of other columns are edge cases."""
    edges = distinct([*asked.edges, *required.exact, *required.near, *stray.exact])
    relative = [] if required.plain == asked.plain else required.plain
    return Pool(asked.plain, asked.exact, asked.near, edges + relative, asked.extremes)


def _with_aliases(names: set[str], hints: Hints, columns: Iterable[str]) -> set[str]:
    """A condition on `spent`, in `sum(total) AS spent`, is one on `total`."""
    named = [phrase.names for phrase in hints.about(names) if "as" in phrase.names[:-1]]
    return names | ({words[index + 1] for words in named for index in range(len(words) - 1) if words[index] == "as"}
                    - set(columns))  # fmt: skip


def _related(tables: Sequence[Table], hints: Hints) -> dict[str, frozenset[str]]:
    related = {name.lower(): frozenset([name.lower()]) for table in tables for name in table.columns}
    links = [[name for name in phrase.names if name in related] for phrase in hints.phrases if phrase.compares]
    for key in (key for table in tables for key in table.foreign_keys):
        links += [[a.lower(), b.lower()] for a, b in zip(key.columns, key.parent_columns, strict=True)]
    for link in links:
        if len(set(link)) <= 4 and set(link) <= related.keys():
            joined = frozenset(name for member in link for name in related[member])
            related |= dict.fromkeys(joined, joined)
    return related
