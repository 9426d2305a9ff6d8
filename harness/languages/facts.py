"""What one file's content says. Nothing here depends on its folder or on another file, so it is kept by blob."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import with_config

Access = Literal["defines", "writes", "reads"]


@dataclass(frozen=True, slots=True)
class Symbol:
    name: str
    """Dotted, where it lies inside another."""
    line: int
    end_line: int


@dataclass(frozen=True, slots=True)
class Use:
    """A line that defines, reads or writes a table."""

    name: str
    """A table, or a name in a program that may turn out to be a model."""
    access: Access
    line: int


@dataclass(frozen=True, slots=True)
class Model:
    """A class or variable that may stand for a table. Sometimes only its ancestors can tell."""

    name: str
    line: int
    table: str = ""
    """Where the code spells it out."""
    bases: tuple[str, ...] = ()
    app_label: str = ""
    has_table: bool = True
    """False for an abstract class and for a proxy."""


@dataclass(frozen=True)
class MappedModel:
    path: str
    model: Model
    table: str


@with_config(defer_build=True)
@dataclass(frozen=True, slots=True)
class Facts:
    terms: dict[str, int] = field(default_factory=dict)
    symbols: list[Symbol] = field(default_factory=list)
    sql_uses: list[Use] = field(default_factory=list)
    model_uses: list[Use] = field(default_factory=list)
    models: list[Model] = field(default_factory=list)

    def symbol_at(self, line: int) -> Symbol | None:
        """The innermost one."""
        return next((each for each in reversed(self.symbols) if each.line <= line <= each.end_line), None)
