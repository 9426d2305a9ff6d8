"""What the generator knows of a table, and the data sets that it makes. The same for every engine."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

Family = Literal[
    "integer", "decimal", "float", "text", "boolean", "date", "timestamp", "time", "interval", "uuid", "json", "enum",
    "array", "map", "tuple", "range", "other",
]  # fmt: skip
NUMBERS: tuple[Family, ...] = ("integer", "decimal", "float")


class Expression(str):
    """A value that is SQL already, such as `now() - interval '7 days'`, and so is written without quotes."""


Value = str | None
"""A value in the server's text form. None is NULL."""


@dataclass(frozen=True)
class DataType:
    name: str
    family: Family
    length: int | None = None
    """The most characters that a text may have."""
    scale: int | None = None
    """Digits after the point, of a number or of a second."""
    bounds: tuple[int, int] | None = None
    labels: tuple[str, ...] = ()
    """An enum's values, or examples of a type that has no family of its own."""
    parts: tuple["DataType", ...] = ()
    """An array's or a range's element; a map's key and value; a tuple's fields."""
    nullable: bool = False
    """Whether NULL may stand here inside an array, a map or a tuple."""


@dataclass(frozen=True)
class TableColumn:
    name: str
    quoted: str
    """The name as SQL spells it."""
    type: DataType
    nullable: bool = False
    checks: tuple[str, ...] = ()
    """Conditions on this column alone."""
    domain_checks: tuple[str, ...] = ()
    sequence: str | None = None


@dataclass(frozen=True)
class ForeignKey:
    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    """As SQL spells it: quoted, and with its schema, where that is needed."""
    columns: Mapping[str, TableColumn]
    """Those that an INSERT can set, so no generated ones."""
    keys: tuple[tuple[str, ...], ...] = ()
    """Those without NULLs come first, so that the first can name a row."""
    foreign_keys: tuple[ForeignKey, ...] = ()
    rules: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The columns behind each constraint and unique index, by the name that the server gives in an error."""
    definitions: tuple[str, ...] = ()
    """The SQL of its checks, partial indexes, partitions and generated columns, whose constants are worth trying."""
    formulas: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """For each check of the form `column = expression`, by its name, those two. Chance would hardly ever meet it."""
    generated: Mapping[str, str] = field(default_factory=dict)
    """The expression behind each generated column."""
    identity_always: bool = False
    upsert_key: tuple[str, ...] = ()
    """A parent's trigger adds a row here with this key, so that a generated row has to replace that one."""
    merge_key: tuple[str, ...] | None = None
    """ClickHouse: rows that agree in these columns become one when their parts merge."""
    feeds_merging: bool = False
    """ClickHouse: each INSERT may leave a part of its own in such a table, through a materialized view."""

    @property
    def linking_columns(self) -> set[str]:
        """Those of its foreign keys."""
        return {name for key in self.foreign_keys for name in key.columns}


@dataclass(frozen=True, eq=False)
class Row:
    table: Table
    values: dict[str, Value]

    def pick(self, columns: Iterable[str]) -> tuple[Value, ...]:
        return tuple(self.values.get(name) for name in columns)

    def having(self, changes: Mapping[str, Value]) -> "Row":
        return Row(self.table, {**self.values, **changes})

    def refers_to(self, other: "Row") -> bool:
        return any(
            key.parent == other.table.name
            and None not in (reference := self.pick(key.columns))
            and reference == other.pick(key.parent_columns)
            for key in self.table.foreign_keys
        )


@dataclass(frozen=True)
class DataSet:
    rows: tuple[Row, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    def shared_references(self) -> list[ForeignKey]:
        """The foreign keys through which some parent has several children."""
        tables = self.by_table().items()
        return [key for table, rows in tables for key in table.foreign_keys if repeats(rows, key.columns)]

    def by_table(self) -> dict[Table, list[Row]]:
        tables: dict[Table, list[Row]] = {}
        for row in self.rows:
            tables.setdefault(row.table, []).append(row)
        return tables

    def without(self, rows: Iterable[Row]) -> "DataSet":
        """The data set less these rows and all that depend on them."""
        gone = set(rows)
        newly_gone = gone
        while newly_gone:
            newly_gone = {row for row in self.rows if row not in gone and any(map(row.refers_to, newly_gone))}
            gone = gone | newly_gone
        return DataSet(tuple(row for row in self.rows if row not in gone))

    def replacing(self, rows: Mapping[Row, Row]) -> "DataSet":
        return DataSet(tuple(rows.get(row, row) for row in self.rows))


def repeats(rows: list[Row], columns: tuple[str, ...]) -> bool:
    values = [value for row in rows if None not in (value := row.pick(columns))]
    return len(set(values)) < len(values)
