"""A file with one fault put into it, and the order in which such files are tried."""

import ast
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from harness.checks.mutation import sql_faults
from harness.core.text import one_line
from harness.languages.python import faults as python_faults
from harness.languages.sql_texts import SqlText
from harness.sql.lexer import Edit, edited

_SHOWN_CHARACTERS = 90
_INSERTED = re.compile(r"querywright_inserted_(\d+)_")
# The faults that this product is about come first, and those that any assertion catches come last.
_FAMILIES = (
    *("join", "distinct", "final", "predicate", "boundary", "null", "aggregate", "order", "query"),
    *("condition", "arithmetic", "constant", "result"),
)


@dataclass(frozen=True)
class Mutant:
    path: str
    line: int
    family: str
    description: str
    original: str
    edit: Edit
    is_sql: bool = False

    @property
    def source(self) -> str:
        return edited(self.original, [self.edit])

    def __str__(self) -> str:
        return f"{self.path}:{self.line}, {self.description}"


def python_mutants(path: str, source: str, statement: ast.stmt) -> Iterator[Mutant]:
    for fault in python_faults.faults_in(statement):
        description = "the result is lost" if fault.family == "result" else _difference(fault.node, fault.replacement)
        edit = _replacing(source, fault.node, fault.replacement)
        yield Mutant(path, fault.node.lineno, fault.family, description, source, edit)


def sql_mutants(path: str, source: str, found: SqlText) -> Iterator[Mutant]:
    if found.literal:
        text, start = _with_marks(found.literal), 0
    else:
        source = source.replace("\r\n", "\n")
        text, start = found.text, source.find(found.text, len("\n".join(source.split("\n")[: found.line - 1])))
    for fault in sql_faults.faults_in(text):
        if found.literal:
            edit = _replacing(source, found.literal, _without_marks(edited(text, [fault.edit]), found.literal))
        else:
            edit = Edit(start + fault.edit.start, start + fault.edit.end, fault.edit.text)
        line = min(found.line + text.count("\n", 0, fault.edit.start), found.lines[-1])
        description = one_line(_INSERTED.sub("{}", fault.description), 2 * _SHOWN_CHARACTERS)
        yield Mutant(path, line, fault.family, description, source, edit, is_sql=True)


def spread(mutants: Iterable[Mutant], most: int) -> list[Mutant]:
    """Always the same choice: one of each family in turn, each from the line that has had the fewest."""
    waiting = sorted(mutants, key=lambda each: (_FAMILIES.index(each.family), each.path, each.edit.start))
    families, lines, chosen = Counter[str](), Counter[tuple[str, int]](), list[Mutant]()
    while waiting and len(chosen) < most:
        chosen.append(best := min(waiting, key=lambda each: (families[each.family], lines[each.path, each.line])))
        waiting.remove(best)
        families[best.family] += 1
        lines[best.path, best.line] += 1
    return chosen


def _difference(node: ast.expr, replacement: ast.expr) -> str:
    old, new = ast.unparse(node), ast.unparse(replacement)
    # A long chain of calls is shown from a little before the link that changed.
    common = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False)))
    skipped = max(0, common - _SHOWN_CHARACTERS // 3) if len(old) > _SHOWN_CHARACTERS else 0
    old, new = ("…" * bool(skipped) + one_line(text[skipped:], _SHOWN_CHARACTERS) for text in (old, new))
    return f"`{old}` becomes `{new}`"


def _replacing(source: str, node: ast.expr, replacement: ast.expr) -> Edit:
    lines = source.encode().splitlines(keepends=True)

    def offset(line: int | None, byte: int | None) -> int:
        assert line is not None
        return len((b"".join(lines[: line - 1]) + lines[line - 1][:byte]).decode())

    start, end = offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset)
    return Edit(start, end, f"({ast.unparse(replacement)})")


def _with_marks(literal: ast.expr) -> str:
    """The string's text, with a name that no fault touches wherever an f-string inserts something."""
    parts = literal.values if isinstance(literal, ast.JoinedStr) else [literal]
    return "".join(
        str(part.value) if isinstance(part, ast.Constant) else f"querywright_inserted_{number}_"
        for number, part in enumerate(parts)
    )


def _without_marks(text: str, literal: ast.expr) -> ast.expr:
    if not isinstance(literal, ast.JoinedStr):
        return ast.Constant(text)
    pieces = enumerate(_INSERTED.split(text))
    return ast.JoinedStr([literal.values[int(piece)] if index % 2 else ast.Constant(piece) for index, piece in pieces])
