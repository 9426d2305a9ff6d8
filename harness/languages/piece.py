"""A piece of a change: the unit that checks examine, and that the report accounts for."""

import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from harness.languages.sql_texts import SqlText

PieceKind = Literal["function", "value", "column", "query", "migration", "schema", "dependencies", "test", "other"]
"""A `value` is a name that is assigned outside any function. A `column` is one that an ORM's model declares."""


def digest(*parts: str) -> str:
    """A short name for some texts, which is the same on every machine."""
    return hashlib.sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()[:12]


@dataclass(frozen=True)
class UnexaminedReason:
    """Why something is not known to be harmless, and what would let it be examined."""

    reason: str
    remedy: str
    is_up_to_the_writer: bool = True
    """False where no edit to the patch can help, as with a deadline or an approval."""


@dataclass(frozen=True)
class Code:
    """Where one statement of a program stands."""

    path: str
    lines: range
    function: str = ""
    """The name of the function around it."""
    function_line: int = 0
    """Where that begins, which tells it from methods of the same name."""


@dataclass(frozen=True, eq=False)
class Piece:
    path: str
    name: str
    """Within its file. Empty where the piece is the whole file."""
    kind: PieceKind
    before: str
    """Its code on the base, without comments and layout. Empty if it is new."""
    after: str
    lines: Sequence[range] = ()
    """Where it stands in the patched file. Empty for a whole file, and for what was removed."""
    old_lines: Sequence[range] = ()
    line: int | None = None
    """The first that changed."""
    unrelated: str = ""
    """Why it cannot change what is sent to the database or made of its rows, if it cannot."""
    inert: str = ""
    """Why its lines need not run, as where only a message is reworded. The tests that reach it still do."""
    blind_spot: UnexaminedReason | None = None
    """Why running its lines shows too little. Only a check that sees its effect can vouch for it."""
    must_run: Sequence[Code] = ()
    """What a test has to reach before the piece counts as run. For a value, that is the code that reads it."""
    must_run_on_base: Sequence[Code] = ()
    """What it removes."""
    sql_before: Sequence[SqlText] = ()
    """The SQL that stands in it."""
    sql_after: Sequence[SqlText] = ()
    declares: str = ""
    """The name in the database of a `column`, where the code spells it out."""
    keys_on: frozenset[str] = frozenset()
    """For a model's list of indexes and constraints, the words that come or go. Some name columns."""
    only_sql: bool = False
    """Nothing in it changed but the text of whole statements, so comparing those examines it."""
    only_sql_text: bool = False
    """The same, where the statements may be templates. What they insert is unchanged, but only running shows it."""
    model: str = ""
    """For a value that is an ORM's query or manager, the model whose rows it selects. Its table's name ends in that."""
    users: Sequence[tuple[str, str]] = ()
    """For a value that takes effect only where functions name it or its class: those, by path and name."""
    view: str = ""
    """The Django view or admin class that it is, or is a part of, if both sides have that."""
    may_send: bool = True
    """False where all the code that must run lies in packages without a database."""
    only_defines: bool = False
    """For a new class: nothing happens until other code uses it."""
    lone_condition: str = ""
    """An operand of `and` or `or` that only one side has. A line runs whether or not it decides anything."""
    edits: str = ""
    """For a file that holds many things: a digest of what changed in it, which others' edits to it leave alone."""

    @functools.cached_property
    def id(self) -> str:
        return digest(self.path, self.name, *([self.edits] if self.edits else [self.before, self.after]))

    @property
    def is_new(self) -> bool:
        return not self.before

    @property
    def label(self) -> str:
        return f"`{self.name}` in {self.path}" if self.name else self.path

    def is_of_table(self, table: str) -> bool:
        return bool(self.model) and table.endswith(f"_{self.model.lower()}")

    def holds(self, path: str | None, line: int | None, *, on_base: bool = False) -> bool:
        if path != self.path or not self.name:
            return path == self.path
        return any(line in lines for lines in (self.old_lines if on_base else self.lines))
