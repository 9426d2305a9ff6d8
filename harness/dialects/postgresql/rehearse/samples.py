"""Which of the generator's rows a migration is tried on.

A migration usually trips on one value, and a value that makes it fail hides another that it would have cut short.
So each column that it touches gets each of its hostile values in turn, in rows that are otherwise plain.
"""

import itertools
from collections.abc import Collection, Iterator
from random import Random

from harness.dialects.objects import bare_name
from harness.dialects.postgresql.generator import PostgresGenerator
from harness.evidence.generator.builder import PLAIN_VALUES, DataSetBuilder
from harness.evidence.generator.pools import Pool, distinct
from harness.evidence.generator.tables import DataSet, Row, Table, TableColumn, Value
from harness.sql.parse import Parsed, parse
from harness.sql.tokens import identifiers

FULL_TABLE = 16
_RANDOM_DATA_SETS = 32
_PROBES = 400
_PROBES_A_COLUMN = 20
"""A migration of many columns gets more probes, so that none of its columns gets fewer than these."""
_COMBINATIONS = 40
_MOST_NEAR_VALUES = 16
_LONGEST_TEXT = 100_000

# Values that a query takes in its stride but a conversion to another type does not.
_HARD_TO_CONVERT = {
    "text": ["1", "007", "1.2345", "2024-01-02", "true", '{"a": 1}', "00000000-0000-4000-8000-000000000001"],
    "integer": ["16777217", "9007199254740993"],
    "decimal": ["0.123456789012345678901", "1234567.89", "12345678901234567.89"],
    "float": ["0.123456789012345", "1e+300"],
    "timestamp": ["2024-01-02 03:04:05.678912", "2024-03-10 02:30:00", "2024-03-31 02:30:00"],
    "time": ["03:04:05.678912"],
    "interval": ["1 mon 2 days 03:04:05.678912"],
    "json": ['{"a": 1, "a": 2}', '"\\u0000"'],
}


class Samples:
    def __init__(self, generator: PostgresGenerator, altered: Collection[str]) -> None:
        """`altered` names the columns that the migration changes, whether or not its text does."""
        self._generator, self._space, self._altered = generator, generator.space, altered
        self._mentions = [(identifiers(text), self._tables_of(text)) for text in generator.reach.texts]
        self.plain = self._plain_rows(1)
        """One row in each table, without a NULL."""
        self.full = self._plain_rows(FULL_TABLE)

    def hostile(self) -> Iterator[DataSet]:
        """Proposals, of which the schema may refuse some."""
        yield self.plain
        rows = [row for row in self.plain.rows if row.table in self._space.targets]
        for row in rows:
            yield self.plain.without([row])
            yield self._with_twin(self.plain, row, {})
        columns = [
            (row, column) for row in rows for column in row.table.columns.values() if self._matters(row.table, column)
        ]
        values = [[(row, column.name, value) for value in self._values(row.table, column)] for row, column in columns]
        in_turn = [probe for turn in itertools.zip_longest(*values) for probe in turn if probe]
        probes = max(_PROBES, _PROBES_A_COLUMN * len(columns))
        yield from (self._with_values(row, {name: value}) for row, name, value in in_turn[:probes])
        yield self.full
        for row in rows:
            yield from (self._with_values(row, values) for values in self._combinations(row.table))
        if self._space.targets:
            yield from itertools.islice(self._generator.data_sets(), _RANDOM_DATA_SETS)
        for row, name, value in in_turn[: probes // 2]:
            yield self._with_twin(self.plain, row, {name: value})

    def _plain_rows(self, count: int) -> DataSet:
        random = Random(0)
        builder = DataSetBuilder(self._space, random, PLAIN_VALUES)
        for table in self._space.targets:
            for number in range(sum(row.table is table for row in builder.rows), count):
                pools = self._space.pools[table].items()
                own = {name: pool.plain for name, pool in pools if pool.plain and name not in table.linking_columns}
                builder.add(table, {name: plain[number % len(plain)] for name, plain in own.items()})
        with self._generator.rolled_back():
            return self._generator.populate(DataSet(tuple(builder.rows)), random)

    def _matters(self, table: Table, column: TableColumn) -> bool:
        return column.quoted in self._altered or self._is_named(table, column.name) or self._is_implied(column)

    def _is_named(self, table: Table, column: str) -> bool:
        """An `id` in a statement that is only about other tables is not this table's."""
        owners = [tables for words, tables in self._mentions if column.lower() in words]
        return self._space.matters(column) and not (owners and all(them and table not in them for them in owners))

    def _tables_of(self, text: str) -> list[Table]:
        """Empty where names cannot tell, as in a trigger's body or after a rename."""
        statement = parse(text)
        if statement.definition:
            is_plain = statement.definition.kind in ("table", "index") and not statement.definition.query_span
        else:
            is_plain = isinstance(statement, Parsed) and statement.kind == "insert" and not statement.reads
        words = identifiers(text) if is_plain and "rename" not in self._space.hints.names else set()
        return [table for table in self._space.targets if bare_name(table.name) in words]

    def _is_implied(self, column: TableColumn) -> bool:
        """A migration need not name the key that it inserts into or partitions by."""
        names = self._space.hints.names
        keys = (key for table in self._space.targets if column in table.columns.values() for key in table.keys)
        collides = "insert" in names and any(column.name in key for key in keys)
        return collides or "partition" in names

    def _values(self, table: Table, column: TableColumn) -> list[Value]:
        nulls: list[Value] = [None] if column.nullable else []
        if column.name in table.linking_columns:
            return nulls
        pool = self._space.pools[table][column.name]
        few = pool.plain if len(pool.plain) < FULL_TABLE or column.type.family == "enum" else []
        own = self._generator.keep_legal(column, Pool([], edges=self._own_values(column))).edges
        return [
            *nulls,
            *distinct([*pool.extremes, *few, *pool.exact, *own, *pool.edges, *pool.near[:_MOST_NEAR_VALUES]]),
        ]

    def _own_values(self, column: TableColumn) -> list[str]:
        phrases = self._space.hints.phrases
        constants = distinct(text for phrase in phrases for text in (*phrase.strings, *phrase.numbers))
        values = [*_HARD_TO_CONVERT.get(column.type.family, []), *(text for text in constants if len(text) < 60)][:24]
        if column.type.family == "text":
            lengths = [int(text) + 1 for text in constants if text.isdigit() and int(text) < _LONGEST_TEXT]
            values += ["x" * length for length in lengths[:4] if length <= (column.type.length or length)]
        return values

    def _combinations(self, table: Table) -> list[dict[str, Value]]:
        """Values that may meet conditions on several columns at once."""
        choices: dict[str, list[Value]] = {}
        for name, column in table.columns.items():
            if self._is_named(table, name) and name not in table.linking_columns:
                pool = self._space.pools[table][name]
                escaped = (text for it in self._space.hints.about({name.lower()}) for text in it.strings)
                like_matches = [text.replace("\\", "") for text in escaped if "\\" in text]
                telling = [*like_matches, *pool.exact[:3], *pool.near[:2]] or pool.plain[:2]
                choices[name] = [*telling, *[None] * column.nullable] or [None]
        random = Random(0)
        draws = _COMBINATIONS if len(choices) > 1 else 0
        return [{name: random.choice(values) for name, values in choices.items()} for _ in range(draws)]

    def _with_values(self, row: Row, values: dict[str, Value]) -> DataSet:
        changed = row.having(values)
        orphans = [other for other in self.plain.rows if other.refers_to(row) and not other.refers_to(changed)]
        return self.plain.without(orphan for orphan in orphans if orphan is not row).replacing({row: changed})

    def _with_twin(self, data: DataSet, row: Row, changes: dict[str, Value]) -> DataSet:
        """With a second row that differs from this one only in `changes`, and where a key forces it to."""
        builder = DataSetBuilder(self._space, Random(0), PLAIN_VALUES, data.rows)
        builder.add(row.table, row.having(changes).values)
        return DataSet(tuple(builder.rows))
