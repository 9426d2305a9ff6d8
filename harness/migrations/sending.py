"""Turns a tool's way of sending a file into single statements, with the transactions that it causes spelled out."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from harness.migrations.files import File
from harness.migrations.tool import Tool
from harness.sql.files import Sending, SqlFile
from harness.sql.script import Statement, split_statements

_BEGINS = re.compile(r"(?:BEGIN|START)\b")
_ENDS = re.compile(r"(?:COMMIT|END|ROLLBACK|ABORT)\b(?! (?:WORK |TRANSACTION )?(?:TO|AND CHAIN)\b)")


@dataclass(frozen=True)
class Section:
    """The lines from one of a tool's markers to the next."""

    goes_up: bool
    line: int
    text: str

    @property
    def marker(self) -> str:
        return self.text.partition("\n")[0]

    @property
    def statements(self) -> list[Statement]:
        return statements_at(self.line, self.text)


class SectionedTool(Tool):
    """A tool that keeps both directions in one file, between markers."""

    marker: ClassVar[re.Pattern[str]]

    @abstractmethod
    def sent(self, file: File, own: list[Section]) -> SqlFile:
        """What it sends of the sections of one direction."""

    def claims(self, file: File) -> bool:
        return file.is_sql and bool(self.marker.search(file.text))

    def up(self, file: File) -> SqlFile:
        return self.sent(file, sections(file.text, self.marker, up=True))

    def down(self, file: File) -> SqlFile | None:
        return self.sent(file, sections(file.text, self.marker, up=False))


def sections(text: str, marker: re.Pattern[str], *, up: bool) -> list[Section]:
    """Those of one direction. A marker leads up if its group `up` matched, and so does what stands before the first."""
    starts = [(0, True), *((match.start(), bool(match.groupdict().get("up"))) for match in marker.finditer(text))]
    found, line = [], 1
    for (start, goes_up), (end, _) in zip(starts, [*starts[1:], (len(text), True)], strict=True):
        found.append(Section(goes_up, line, text[start:end]))
        line += text.count("\n", start, end)
    return [section for section in found if section.goes_up == up and section.text]


def only(kept: Iterable[Section], file: File) -> str:
    """The file's text with all other lines blanked."""
    lines = [""] * (file.text.count("\n") + 1)
    for section in kept:
        own = section.text.removesuffix("\n").split("\n")
        lines[section.line - 1 : section.line - 1 + len(own)] = own
    return "\n".join(lines)


def statements_at(line: int, text: str) -> list[Statement]:
    return [replace(each, line=each.line + line - 1) for each in split_statements(text)]


def sent_as(file: File, statements: Iterable[Statement], how: str, text: str | None = None) -> SqlFile:
    return SqlFile(str(file.path), file.text if text is None else text, Sending(tuple(statements), how))


def one_by_one(statements: Iterable[Statement], *, transaction: bool) -> list[Statement]:
    return as_strings([[each] for each in statements], transaction=transaction)


def as_one_string(statements: Sequence[Statement], *, transaction: bool) -> list[Statement]:
    return as_strings([statements], transaction=transaction)


def as_strings(strings: Iterable[Sequence[Statement]], *, transaction: bool) -> list[Statement]:
    """Each string is one message to the server. With `transaction`, the tool opens one around them all."""
    if not (strings := [string for string in strings if string]):
        return []
    if transaction:
        strings = [[_added("BEGIN", strings[0][0])], *strings, [_added("COMMIT", strings[-1][-1])]]
    return list(_with_implicit_transactions(strings))


def _with_implicit_transactions(strings: Iterable[Sequence[Statement]]) -> Iterator[Statement]:
    """PostgreSQL runs the statements of one string in a transaction, and opens another after a COMMIT among them."""
    is_explicit = False
    for string in strings:
        is_implicit = False
        for statement in string:
            outline = statement.outline(4)
            if _BEGINS.match(outline):
                is_explicit, is_implicit = True, False
            elif _ENDS.match(outline):
                is_explicit = is_implicit = False
            elif len(string) > 1 and not (is_explicit or is_implicit):
                is_implicit = True
                yield _added("BEGIN", statement)
            yield statement
        if is_implicit:
            yield _added("COMMIT", string[-1])


def _added(text: str, beside: Statement) -> Statement:
    return Statement(text, beside.line, is_added=True)
