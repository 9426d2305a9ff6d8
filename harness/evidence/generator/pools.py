"""The values that a column may take, sorted by why they are worth trying."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from harness.evidence.generator.hints import Phrase


@dataclass(frozen=True)
class ColumnHints:
    """What the SQL says about one column."""

    phrases: list[Phrase] = field(default_factory=list)
    spans: tuple[str, ...] = ()
    uses_clock: bool = False

    def mention(self, words: re.Pattern[str]) -> bool:
        return any(words.search(name) for phrase in self.phrases for name in phrase.names)

    @property
    def strings(self) -> list[str]:
        return distinct(text for phrase in self.phrases for text in phrase.strings)[:24]

    @property
    def numbers(self) -> list[str]:
        return distinct(text for phrase in self.phrases for text in phrase.numbers)[:24]


@dataclass(frozen=True)
class Pool:
    plain: list[str]
    """Ordinary, distinct values, the most readable first."""
    exact: list[str] = field(default_factory=list)
    """The SQL's own constants."""
    near: list[str] = field(default_factory=list)
    edges: list[str] = field(default_factory=list)
    """Zero, the empty string, midnight and the like."""
    extremes: list[str] = field(default_factory=list)
    """The largest and longest values that the type holds."""

    @cached_property
    def values(self) -> dict[str, None]:
        """All of them, as an ordered set."""
        return dict.fromkeys([*self.plain, *self.exact, *self.near, *self.edges, *self.extremes])

    def mapped(self, change: Callable[[str], str | None]) -> "Pool":
        """Each value in another form, without those for which there is none."""
        groups = (self.plain, self.exact, self.near, self.edges, self.extremes)
        return Pool(*(distinct(new for new in map(change, group) if new is not None) for group in groups))

    def keeping(self, legal: Mapping[str, str]) -> "Pool":
        """The legal values in the server's spelling. Where a CHECK leaves few plain ones, others stand in."""
        pool = self.mapped(legal.get)
        if len(pool.plain) >= 4:
            return pool
        plain = distinct([*pool.plain, *pool.exact, *pool.near, *pool.edges]) or pool.extremes
        return Pool(plain, pool.exact, pool.near, pool.edges, pool.extremes)


def distinct(values: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(values))
