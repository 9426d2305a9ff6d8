"""Cuts SQL into lexemes with their positions. This is the one place that knows each engine's comments and quotes.

It serves what a parser cannot: splitting psql scripts, finding placeholders, and changing a text in one place while the
rest stays as typed. What a statement means is the business of `parse`.
"""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from harness.core.engines import Engine

_LETTER = r"(?:[A-Za-z_]|[^\x00-\x7f])"
# An unclosed quote runs to the end of the text, so that the server gets to say what is wrong.
_COMMON_PIECES = {
    "postgresql": rf"""(?P<comment> --[^\n]* | /\* )
        | (?P<string> [eE]'(?:[^'\\]++|\\.|'')*+'? | '(?:[^']++|'')*+'?
            | (?P<tag>\$(?:{_LETTER}(?:{_LETTER}|[0-9])*)?\$).*?(?:(?P=tag)|\Z) )
        | (?P<name> "(?:[^"]++|"")*+"? )
        | (?P<word> {_LETTER}(?:[\w$]++|{_LETTER})*+ )""",
    "clickhouse": r"""(?P<comment> (?:--|//|\#[ !])[^\n]* | /\* )
        | (?P<string> '(?:[^'\\]++|\\.|'')*+'? | (?P<tag>\$\w*\$).*?(?P=tag) )
        | (?P<name> "(?:[^"\\]++|\\.|"")*+"? | `(?:[^`\\]++|\\.|``)*+`? )
        | (?P<word> [^\W\d][\w$]* )""",
}
_SCRIPT_KINDS = {
    "postgresql": r"""(?P<variable> :(?:\w+|'\w+'|"\w+"|\{\?\w+\}) )
        | (?P<psql> \\(?:[^\n\\']|'(?:[^\n'\\]|\\.)*'|')*(?:\\\\)? )
        | (?P<symbol> :: | \d+ | \S )""",
    "clickhouse": r"(?P<symbol> \d+ | \S )",
}
_COMMENT_EDGE = re.compile(r"/\*|\*/")


class Lexeme(NamedTuple):
    kind: str
    """comment, string, name (a quoted one), word, or one of the caller's own kinds."""
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def scan(text: str, engine: Engine, own_kinds: str, start: int = 0, first: str = "(?!)") -> Iterator[Lexeme]:
    """`own_kinds` is a verbose regular expression for the rest of the text, with a named group for each kind.

    `first` is another such expression, which is tried before anything else.
    """
    pattern = _pattern(engine, first, own_kinds)
    while match := pattern.search(text, start):
        kind, start = str(match.lastgroup), match.end()
        if match[0] == "/*":
            closed_at = _comment_end(text, start)
            kind, start = ("comment", closed_at) if closed_at else ("symbol", len(text))
        yield Lexeme(kind, text[match.start() : start], match.start())


def tokens(text: str, engine: Engine = "postgresql", start: int = 0) -> Iterator[Lexeme]:
    """As a script has them: as typed, with its comments, and with psql's variables and commands."""
    return scan(text, engine, _SCRIPT_KINDS[engine], start)


@functools.cache
def _pattern(engine: Engine, first: str, own_kinds: str) -> re.Pattern[str]:
    return re.compile(f"{first} | {_COMMON_PIECES[engine]} | {own_kinds}", re.VERBOSE | re.DOTALL)


def _comment_end(text: str, start: int) -> int | None:
    depth = 1
    for edge in _COMMENT_EDGE.finditer(text, start):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    return None
