"""One statement, seen as its shape and the values in it."""

import difflib
import functools
import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass

from harness.core.records import Engine
from harness.migrations import BOOKKEEPING_TABLES
from harness.sql.lexer import Edit, edited
from harness.sql.tokens import Token, tokenize

VALUE = "?"

_WRITES = ("insert", "update", "delete", "merge")
_READS = ("select", "with", "(", "values", "table")
_BEFORE_TABLE = {"from", "join", "into", "update"}
_BETWEEN_COLUMN_AND_VALUE = {"and", "between", "in", "any", "like", "not", "is", "distinct", "from", "cast"}
_BOOKKEEPING = re.compile(rf"pg_\w+|information_schema|system|\w*(?:{'|'.join(BOOKKEEPING_TABLES)})")
_LIST_OF_VALUES = re.compile(r"(\?(?: :: \w+)?)(?: , \1)+")
_NUMBERED = re.compile(r"[0-9a-f-]{8,}|\d{4,}\w*")
_LOCKING = re.compile(r"\bfor (?:update|no key update|share|key share)\b|\bskip locked\b|\bnowait\b")
_LIST_OF_ROWS = re.compile(r"(\( [^()]* \))(?: , \1)+")


@dataclass(frozen=True)
class Sql:
    text: str
    engine: Engine = "postgresql"

    @functools.cached_property
    def tokens(self) -> list[Token]:
        return tokenize(self.text, self.engine)

    @functools.cached_property
    def words(self) -> list[str]:
        """One for each token, with `VALUE` for a literal or a placeholder."""
        earlier = ["", *(token.syntax for token in self.tokens)]
        return [
            VALUE if _is_value(token, before) else token.text
            for token, before in zip(self.tokens, earlier, strict=False)
        ]

    @functools.cached_property
    def shape(self) -> str:
        """Equal for statements that differ only in their values, or in how many they list."""
        return _LIST_OF_ROWS.sub(r"\1", _LIST_OF_VALUES.sub(r"\1", " ".join(self.words).removesuffix(" ;")))

    @functools.cached_property
    def pattern(self) -> str:
        """Its shape, without the numbers that tests and drivers put into names. It is the same on every run."""
        return _NUMBERED.sub("#", self.shape)

    @property
    def locks(self) -> frozenset[str]:
        """Its clauses that lock the rows which it reads."""
        return frozenset(_LOCKING.findall(self.shape))

    @property
    def without_values(self) -> str:
        return self.with_tokens({index: VALUE for index, word in enumerate(self.words) if word == VALUE}).text

    @property
    def verb(self) -> str:
        return self.tokens[0].syntax if self.tokens else ""

    @functools.cached_property
    def tables(self) -> frozenset[str]:
        return frozenset(name for _, name in self._table_mentions)

    @functools.cached_property
    def written_tables(self) -> frozenset[str]:
        targets = ("into", "update", "delete from")
        return frozenset(name for lead, name in self._table_mentions if lead in targets)

    @property
    def is_read(self) -> bool:
        return self.verb in _READS and not self.written_tables

    @property
    def is_query(self) -> bool:
        """Whether it reads or writes the application's own tables."""
        if self.verb not in (*_READS, *_WRITES) or not self.tables:
            return False
        return not any(map(_BOOKKEEPING.fullmatch, self.tables)) and "system ." not in self.shape

    def likeness(self, other: "Sql") -> float:
        """From 0 to 1, where 0 means that one cannot be a new version of the other."""
        if (
            self.is_read != other.is_read
            or not self.tables & other.tables
            or self.written_tables != other.written_tables
        ):
            return 0.0
        return difflib.SequenceMatcher(None, self.shape.split(), other.shape.split(), autojunk=False).ratio()

    def column_beside(self, index: int) -> str:
        """The name nearest before a value, which is mostly the column that it is compared with."""
        names = (token.identifier for token in reversed(self.tokens[:index]))
        return next((name for name in names if name and name not in _BETWEEN_COLUMN_AND_VALUE), "")

    def source_of(self, index: int) -> str:
        return self.text[self.tokens[index].start : self.tokens[index].end]

    def with_tokens(self, replacements: Mapping[int, str]) -> "Sql":
        edits = [Edit(self.tokens[index].start, self.tokens[index].end, text) for index, text in replacements.items()]
        return Sql(edited(self.text, edits), self.engine)

    def bound(self, values: Mapping[str, str]) -> "Sql":
        """With each of the server's own placeholders replaced by its value."""
        replacements = {}
        for index, token in enumerate(self.tokens if values else ()):
            name, _, declared = token.text.strip("${} ").partition(":")
            if token.kind == "parameter" and (value := values.get(name.strip())):
                replacements[index] = f"CAST({value} AS {declared.strip()})" if declared else value
        return self.with_tokens(replacements)

    @functools.cached_property
    def _table_mentions(self) -> list[tuple[str, str]]:
        """Each name that stands where a table does, with the keyword before it."""
        mentions = []
        words = [token.syntax for token in self.tokens]
        for index, (before, word) in enumerate(itertools.pairwise(["", *words])):
            if word not in _BEFORE_TABLE or before in ("for", "do", "key", "distinct"):
                continue
            name = index + 1 + (words[index + 1 : index + 2] == ["only"])
            name += 2 * (
                words[name + 1 : name + 2] == ["."] and words[name] not in ("information_schema", "pg_catalog")
            )
            if name < len(words) and self.tokens[name].identifier and words[name] not in ("select", "lateral", "set"):
                mentions.append(("delete from" if before == "delete" else word, self.tokens[name].identifier))
        return mentions


def _is_value(token: Token, before: str) -> bool:
    is_keyword_value = token.syntax in ("null", "true", "false") and before not in ("is", "not")
    return token.kind in ("string", "number", "parameter") or is_keyword_value
