"""What cutting a program's change into pieces has in common in every language."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Generic, Literal, Protocol, TypeVar

from harness.languages.piece import Code, Piece, UnexaminedReason
from harness.languages.references import References
from harness.languages.sql_files import sql_code
from harness.languages.sql_texts import SqlText, looks_like_sql
from harness.workspace.change import FileChange

BindingKind = Literal["function", "class", "value", "import", "statement"]

SHOW_ITS_EFFECT = "Add a test in which it changes a statement or a result, or check it by hand."
IMPORTED_FOR_EFFECT = UnexaminedReason(
    "A module is imported, or no longer is, for what importing it does, which no check follows.", SHOW_ITS_EFFECT
)
RUNS_ON_IMPORT = UnexaminedReason(
    "It takes effect when the file is imported, so running it does not show what it changes.", SHOW_ITS_EFFECT
)
CHECKS_INPUT = UnexaminedReason(
    "It says which input is accepted, and replay sends only the tests' own.",
    "Add a test with input that it now treats otherwise.",
)
ONLY_IMPORTS = "It only imports a name. The code that uses the name is accounted for apart."
UNUSED = "It is removed, and no code names it."
_ONLY_WORDING = "Only its messages, its logging or types that nothing reads changed."
_WORD = re.compile(r"(?<!\S)[^\W\d_]{2,}[.,:;!?]?(?!\S)")
# These make a piece of SQL, such as a condition or an order, look like a sentence.
_OF_SQL = re.compile(
    r"(?i)[=<>(*]|\w[._]\w|\b(?:null|nulls|asc|desc|(?:order|group|partition) by|for (?:update|share)|skip locked"
    r"|distinct|i?like|join|conflict|committed|serializable|repeatable|isolation|time zone|transaction|table|cascade"
    r"|vacuum|refresh|returning|interval|limit|savepoint)\b"
)
_LEAST_WORDS = 3


def is_prose(text: str) -> bool:
    """Whether a string is a sentence for people, wherever it stands."""
    is_sentence = len(_WORD.findall(text)) >= _LEAST_WORDS and not text.isupper()
    return is_sentence and not (looks_like_sql(text) or _OF_SQL.search(text))


class NamedPart(Protocol):
    """What gives a name of a module or a class its value."""

    @property
    def code(self) -> str:
        """Equal for two versions exactly when they differ in comments and layout alone."""

    @property
    def lines(self) -> list[range]: ...


@dataclass(frozen=True)
class Condition:
    """One that holds no `and`, `or` or `not` at its top."""

    code: str
    """Without layout."""
    text: str
    is_joined: bool
    """Whether it is an operand of `and` or `or`."""


_Part = TypeVar("_Part", bound=NamedPart)


@dataclass
class Cutter(ABC, Generic[_Part]):
    file: FileChange
    references: References
    """The repository's code, as patched."""
    old: Mapping[str, _Part]
    new: Mapping[str, _Part]
    old_sql: Sequence[SqlText]
    new_sql: Sequence[SqlText]

    @abstractmethod
    def examinable(self, piece: Piece, part: _Part, old: _Part | None, new: _Part | None) -> Piece:
        """The piece with its kind, and with what must run or why running it shows too little."""

    @abstractmethod
    def only_sql_changed(self, old: _Part, new: _Part) -> bool: ...

    @abstractmethod
    def orders(self) -> tuple[Sequence[str], Sequence[str]]:
        """The parts whose place can matter, such as routes, before and after."""

    @abstractmethod
    def conditions(self, part: _Part) -> Iterable[Condition]: ...

    def only_sql_text_changed(self, old: _Part, new: _Part) -> bool:
        """For a language whose templates bind what they insert."""
        return False

    def only_wording_changed(self, old: _Part, new: _Part) -> bool:
        """Also true where only log lines, or types that nothing reads, come or go."""
        return False

    def is_known_elsewhere(self, old: Set[str], new: Set[str]) -> bool:
        """Whether other code has a text that a rewording does away with, and so may compare with it."""
        sources = self.references.texts.values()
        # An old text may live on as a part of a new one.
        return any(sum(each.count(text) for each in sources) > sum(text in each for each in new) for text in old - new)

    def pieces(self) -> Iterator[Piece]:
        for name in {**self.new, **self.old}:
            old, new = self.old.get(name), self.new.get(name)
            if (part := new or old) and not (old and new and old.code == new.code):
                piece = self._piece(name, old, new)
                texts = [[sql_code(each.text) for each in side] for side in (piece.sql_before, piece.sql_after)]
                if piece.only_sql and texts[0] == texts[1]:
                    yield replace(piece, unrelated="Only the comments or the layout of its SQL changed.")
                else:
                    piece = self.examinable(piece, part, old, new)
                    is_reworded = old and new and piece.kind != "column" and self.only_wording_changed(old, new)
                    yield replace(piece, inert=_ONLY_WORDING) if is_reworded else piece
        sides = self.orders()
        kept = set(sides[0]) & set(sides[1])
        before, after = (" ".join(name for name in dict.fromkeys(side) if name in kept) for side in sides)
        if before != after:
            doubt = UnexaminedReason("Definitions whose order may matter have changed places.", SHOW_ITS_EFFECT)
            yield Piece(self.file.path, "<order>", "value", before, after, blind_spot=doubt)

    def with_changed_statements(self, piece: Piece, old_body: Sequence[Code], new_body: Sequence[Code]) -> Piece:
        """For a function that the patch has."""
        changed = [code for code in new_body if piece.is_new or self._is_edited(code.lines)]
        # The first statement stands for the call. A function without any can only be defined.
        must_run = list(dict.fromkeys([*new_body[:1], *changed])) or [Code(piece.path, piece.lines[0])]
        return replace(piece, must_run=must_run, must_run_on_base=list(self._removed(old_body, new_body)))

    def _piece(self, name: str, old: _Part | None, new: _Part | None) -> Piece:
        lines = new.lines if new else []
        added = self.file.added_lines
        first = next((line for span in lines for line in span if line in added), lines[0].start if lines else None)
        before, after = (part.code if part else "" for part in (old, new))
        piece = Piece(self.file.path, name, "value", before, after, lines, old.lines if old else [], first)
        return replace(
            piece,
            sql_before=[text for text in self.old_sql if piece.holds(piece.path, text.line, on_base=True)],
            sql_after=[text for text in self.new_sql if piece.holds(piece.path, text.line)],
            only_sql=bool(old and new and self.only_sql_changed(old, new)),
            only_sql_text=bool(old and new and self.only_sql_text_changed(old, new)),
            lone_condition=self._lone_condition(old, new) if old and new else "",
        )

    def _lone_condition(self, old: _Part, new: _Part) -> str:
        """Where some go and others come, they may say the same."""
        sides = [list(self.conditions(part)) for part in (old, new)]
        shared = {each.code for each in sides[0]} & {each.code for each in sides[1]}
        gone, come = ([each for each in side if each.code not in shared] for side in sides)
        return "" if gone and come else next((each.text for each in (*gone, *come) if each.is_joined), "")

    def _is_edited(self, lines: range) -> bool:
        """Also where a line was only taken out of its middle."""
        return any(come.start < lines.stop and come.stop > lines.start for _, come in self.file.edits)

    def _removed(self, old_body: Sequence[Code], new_body: Sequence[Code]) -> Iterator[Code]:
        """The statements that nothing replaces. Where something does, running that shows that the place is reached."""
        for gone, come in self.file.edits:
            if not any(set(code.lines).intersection(come) for code in new_body):
                yield from (code for code in old_body if code.lines.start in gone)


def read_by(piece: Piece, readers: Sequence[Code]) -> Piece:
    """A value has run once the code that reads it has."""
    if readers:
        return replace(piece, must_run=readers)
    reason = "No function of the repository reads it, and what a framework makes of it was not seen."
    return replace(piece, blind_spot=UnexaminedReason(reason, SHOW_ITS_EFFECT))
