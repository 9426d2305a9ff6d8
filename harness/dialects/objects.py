"""A schema as a list of objects, and the difference between two such lists."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from harness.core.rehearsal import Hazard
    from harness.dialects.database import Database

ObjectKind = Literal[
    "table", "settings of", "security of", "privileges on", "column", "type of", "NOT NULL on", "default of",
    "constraint", "index", "trigger", "policy", "rule", "view", "function", "sequence", "type", "enum value",
    "extension", "schema", "role", "membership", "object",
]  # fmt: skip
RuleKind = Literal["access", "integrity"]


@dataclass(frozen=True)
class SchemaObject:
    """Each thing that can change by itself is an object, such as a column's default or a table's privileges."""

    kind: ObjectKind
    name: str
    definition: str
    owner: str = ""
    """The table, view or function that it belongs to, or is."""
    columns: frozenset[str] = field(default=frozenset(), compare=False)
    """Those of that table which it covers."""
    identity: str = field(default="", compare=False)
    """Outlasts a renaming, within one database."""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    @property
    def bare_name(self) -> str:
        """In lower case, without its schema, quotes and arguments."""
        return bare_name(self.name.partition("(")[0])


@dataclass(frozen=True)
class ObjectChange:
    before: SchemaObject | None
    after: SchemaObject | None

    @property
    def subject(self) -> SchemaObject:
        subject = self.after or self.before
        assert subject
        return subject

    @property
    def verb(self) -> str:
        return "changes" if self.before and self.after else "is added" if self.after else "is removed"


class Catalog:
    def __init__(self, objects: Iterable[SchemaObject]) -> None:
        self.objects = {(each.kind, each.name): each for each in objects}

    @property
    def table_names(self) -> set[str]:
        """Also of views, and without their schemas."""
        return {name.rpartition(".")[2].strip('"') for kind, name in self.objects if kind in ("table", "view")}

    def has(self, kind: ObjectKind, name: str) -> bool:
        return (kind, name) in self.objects

    def all(self, kind: ObjectKind) -> list[SchemaObject]:
        return [each for each in self.objects.values() if each.kind == kind]

    def of(self, kind: ObjectKind, owner: str) -> list[SchemaObject]:
        return [each for each in self.objects.values() if each.kind == kind and each.owner == owner]

    def changes_to(self, later: "Catalog") -> list[ObjectChange]:
        keys = sorted(self.objects.keys() | later.objects.keys())
        pairs = ((self.objects.get(key), later.objects.get(key)) for key in keys)
        return [ObjectChange(before, after) for before, after in pairs if before != after]


@dataclass(frozen=True)
class SchemaPair:
    """Two versions of a schema, each in a database. Those must be left as they are, with no connection open."""

    old: "Database"
    new: "Database"
    before: Catalog
    after: Catalog
    is_rehearsed: bool
    """Whether migrations lead from the one to the other. Otherwise each was built afresh."""

    @functools.cached_property
    def changes(self) -> list[ObjectChange]:
        return self.before.changes_to(self.after)

    @functools.cached_property
    def renames(self) -> dict[str, str]:
        """From a table's old name to its new one, and from an old `table.column` to the column's own new name."""
        kinds = ("table", "column") if self.is_rehearsed else ()
        later = {(each.kind, each.identity): each for each in self.after.objects.values() if each.identity}
        gone = (each for key, each in self.before.objects.items() if key[0] in kinds and key not in self.after.objects)
        pairs = ((each, later.get((each.kind, each.identity))) for each in gone)
        return {old.name: min(new.columns, default=new.name) for old, new in pairs if new}

    def former_name(self, table: str) -> str:
        return next((old for old, new in self.renames.items() if new == table and self.before.has("table", old)), table)

    def keeps(self, old: SchemaObject) -> bool:
        """Whether the new version has that table or column, under any name."""
        return old.name in self.renames or self.after.has(old.kind, old.name)


@dataclass
class RuleSearch:
    """What trying the rules of a schema's two versions showed, each with the change that it is about."""

    hazards: list[tuple[ObjectChange, "Hazard"]] = field(default_factory=list)
    """Their lines are not known yet."""
    shortfalls: list[tuple[ObjectChange, str]] = field(default_factory=list)
    examined: list[ObjectChange] = field(default_factory=list)
    data_sets: int = 0


def bare_name(name: str) -> str:
    """A table's or a function's name in lower case, without its schema, quotes and arguments."""
    return (name.partition("(")[0] if name.endswith(")") else name).rpartition(".")[2].strip('"').lower()
