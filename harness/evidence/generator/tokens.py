"""SQL as tokens with their positions.

A parser would refuse some of what must be read here: function bodies, bind parameters of five styles, and whatever
syntax a server has gained since. Positions let a query be changed in one place and otherwise stay as it was typed.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from harness.core.records import Engine

_COMMON = r"""
    | (?P<parameter> \$\d+ | %\(\w+\)s | %s\b | (?<![:\w\]):'"]):(?:[^\W\d]\w*|'\w+') | \{\s*\w+\s*:[^{}]+\} )
    | (?P<number> (?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)? )
    | (?P<word> [^\W\d][\w$]* )
    | (?P<symbol> :: | ->> | -> | \#>> | \#> | <> | != | <= | >= | @> | <@ | && | \|\| | %% | !?~~?\*? | \S )
"""
_ESCAPED_STRING = r"'(?:[^'\\]|''|\\.)*'"
_PATTERNS = {
    "postgresql": re.compile(
        rf"""(?P<comment> --[^\n]* | /\*(?:/\*.*?\*/|.)*?\*/ ) | (?P<name> "(?:[^"]|"")*" )
        | (?P<string> [eE]{_ESCAPED_STRING} | '(?:[^']|'')*' | (?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag) ) {_COMMON}""",
        re.VERBOSE | re.DOTALL,
    ),
    "clickhouse": re.compile(
        rf"""(?P<comment> --[^\n]* | \#[ !][^\n]* | /\*.*?\*/ ) | (?P<name> "(?:[^"]|"")*" | `[^`]*` )
        | (?P<string> {_ESCAPED_STRING} ) {_COMMON}""",
        re.VERBOSE | re.DOTALL,
    ),
}


@dataclass(frozen=True, slots=True)
class Token:
    kind: str
    """word, name (a quoted one), string, number, parameter or symbol."""
    text: str
    """Without quotes. A word is in lower case."""
    start: int
    end: int

    @property
    def syntax(self) -> str:
        """The keyword or symbol that this could be."""
        return self.text if self.kind in ("word", "symbol") else ""

    @property
    def identifier(self) -> str:
        return self.text.lower() if self.kind in ("word", "name") else ""


@dataclass(frozen=True)
class Edit:
    start: int
    end: int
    text: str


def tokenize(sql: str, engine: Engine = "postgresql") -> list[Token]:
    return list(_tokens(sql, engine))


def identifiers(sql: str, engine: Engine = "postgresql") -> set[str]:
    """Every word and quoted name, in lower case."""
    return {token.identifier for token in _tokens(sql, engine)} - {""}


def edited(sql: str, edits: Iterable[Edit]) -> str:
    for edit in sorted(edits, key=lambda edit: edit.start, reverse=True):
        sql = sql[: edit.start] + edit.text + sql[edit.end :]
    return sql


def _tokens(sql: str, engine: Engine) -> Iterator[Token]:
    for match in _PATTERNS[engine].finditer(sql):
        kind, text = str(match.lastgroup), match[0]
        if kind == "word":
            text = text.lower()
        elif kind == "name":
            text = text[1:-1].replace('""', '"')
        elif kind == "string":
            text = _unquoted(text, engine)
        if kind != "comment":
            yield Token(kind, text, match.start(), match.end())


def _unquoted(text: str, engine: Engine) -> str:
    if text[0] == "$":
        tag = text.index("$", 1) + 1
        return text[tag:-tag]
    inner = text[text.index("'") + 1 : -1].replace("''", "'")
    return re.sub(r"\\(['\\])", r"\1", inner) if engine == "clickhouse" or text[0] != "'" else inner
