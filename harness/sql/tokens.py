"""A query's tokens by what they mean: words in lower case, names and strings without quotes, and no comments."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from harness.core.engines import Engine
from harness.sql.lexer import scan

_PARAMETER = r"""(?P<parameter> \$\d+ | %\(\w+\)s | %s\b | (?<![:\w\]):'"]):(?:[^\W\d]\w*|'\w+') | \{\s*\w+\s*:[^{}]+\}
    | @[^\W\d]\w* | (?i:sqlc\.(?:n?arg|slice))\s*\(\s*['"]?\w+['"]?\s*\) )"""
_OWN_KINDS = r"""
    (?P<number> (?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)? )
    | (?P<symbol> :: | ->> | -> | \#>> | \#> | <> | != | <= | >= | @> | <@ | @@ | && | \|\| | %% | !?~~?\*? | \S )
"""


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


@dataclass(frozen=True, slots=True)
class Placeholder:
    """The place of a bind value: `$1`, `%s`, `%(name)s`, `:name`, `{name:Type}`, or one of sqlc's."""

    name: str
    """A positional one's number. The second `%s` is called `2`."""
    text: str
    start: int
    end: int

    @property
    def is_positional(self) -> bool:
        return self.name.isdecimal()

    @property
    def declared_type(self) -> str:
        return self.text[1:-1].partition(":")[2].strip() if self.text[0] == "{" else ""

    @property
    def is_nullable(self) -> bool:
        return self.text.lower().startswith("sqlc.narg")


def placeholders(tokens: Iterable[Token]) -> list[Placeholder]:
    positions = itertools.count(1)

    def name(text: str) -> str:
        words = re.findall(r"\w+", text)
        return str(next(positions) if text == "%s" else words[-1 if text[0] in "sS" else 0])

    return [Placeholder(name(t.text), t.text, t.start, t.end) for t in tokens if t.kind == "parameter"]


def tokenize(sql: str, engine: Engine = "postgresql") -> list[Token]:
    return list(_tokens(sql, engine))


def identifiers(sql: str, engine: Engine = "postgresql") -> set[str]:
    """Every word and quoted name, in lower case."""
    return {token.identifier for token in _tokens(sql, engine)} - {""}


def _tokens(sql: str, engine: Engine) -> Iterator[Token]:
    for piece in scan(sql, engine, _OWN_KINDS, first=_PARAMETER):
        kind, text, _ = piece
        if kind == "word":
            text = text.lower()
        elif kind == "name":
            text = text[1:].removesuffix(text[0]).replace('""', '"')
        elif kind == "string":
            text = _unquoted(text, engine)
        if kind != "comment":
            yield Token(kind, text, piece.start, piece.end)


def _unquoted(text: str, engine: Engine) -> str:
    if text[0] == "$":
        tag = text[: text.index("$", 1) + 1]
        return text.removeprefix(tag).removesuffix(tag)
    inner = text.partition("'")[2].removesuffix("'").replace("''", "'")
    return re.sub(r"\\(['\\])", r"\1", inner) if engine == "clickhouse" or text[0] != "'" else inner
