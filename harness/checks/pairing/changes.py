"""Which SQL texts are new in a patch, and whether a server received them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from harness.languages.sql_files import changed_line
from harness.languages.sql_texts import SqlText, sql_texts
from harness.workspace.change import FileChange

_PLACEHOLDER = re.compile(r"@\w+|sqlc\.\w+\([^()]*\)|%\(\w+\)\w|%[sdbt]|\$\d+|(?<!:):\w+|\w*\{+[^{}]*\}+\w*|\?")
_COMMENT = re.compile(r"--[^\n]*|/\*.*?\*/", re.DOTALL)
_DEFINING = (" create ", " drop ")


@dataclass(frozen=True)
class ChangedSql:
    path: str
    text: str
    fragments: frozenset[str]
    """Pieces of the text, each of which a server's log would hold word for word."""
    name: str
    line: int


def changed_sql(file: FileChange) -> list[ChangedSql]:
    old = {_words(found.text) for found in sql_texts(file.path, file.before)}
    new = [found for found in sql_texts(file.path, file.after) if _words(found.text) not in old]
    return [
        ChangedSql(file.path, found.text, pieces, found.called, changed_line(file, found.lines))
        for found in new
        if (pieces := fragments(found.text))
    ]


def fragments(text: str) -> frozenset[str]:
    return frozenset(filter(str.strip, map(_words, _PLACEHOLDER.split(_COMMENT.sub(" ", text)))))


def holds_all(statement: str, pieces: Iterable[str]) -> bool:
    words = _words(statement)
    return all(piece in words for piece in pieces)


def received(changed: Sequence[ChangedSql], statements: Iterable[str]) -> frozenset[ChangedSql]:
    """Those of the changed texts that are among the statements."""
    texts = map(_words, statements) if changed else ()
    return frozenset(sql for text in texts for sql in changed if all(piece in text for piece in sql.fragments))


class Heard:
    """The statements that a server received."""

    def __init__(self, statements: Iterable[str]) -> None:
        self._texts = {_words(text) for text in set(statements)}

    def used(self, found: SqlText) -> bool:
        """Whether it is among them. A view or function is used by a statement that names it."""
        if found.defines:
            return any(f" {found.defines} " in text and not text.startswith(_DEFINING) for text in self._texts)
        return self.has(fragments(found.text))

    def has(self, pieces: frozenset[str]) -> bool:
        return bool(pieces) and any(all(piece in text for piece in pieces) for text in self._texts)


def _words(text: str) -> str:
    """The text without what drivers change on the way: comments, case, spacing and punctuation."""
    return " " + " ".join(re.findall(r"\w+|[<>=!*+]", _COMMENT.sub(" ", text).lower())) + " "
