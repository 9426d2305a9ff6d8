"""The code index, as a tool."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

from harness.core.text import listed
from harness.index import CodeLocation, Index
from harness.languages.facts import Access
from harness.workspace.cache import Cache
from harness.workspace.tree import Tree

_MOST_FILES = 6
_MOST_PLACES = 6
_MOST_DEFINITIONS = 2
_MOST_CHARACTERS = 2_000


@dataclass
class IndexTool:
    current_tree: Callable[[], Tree]
    cache: Cache
    _index: Index | None = None

    def find_code(self, query: str) -> str:
        """Rank files and symbols by plain words. One table's name gives its readers and writers, and one symbol's
        its callers."""
        tree = self.current_tree()
        if not self._index or self._index.tree != tree:
            self._index = Index(tree, self.cache)
        query = query.strip()[:_MOST_CHARACTERS]
        answers = ("\n".join(answer(self._index, query)) for answer in (_about_table, _about_symbol, _ranked))
        return next(filter(None, answers), "No match.")


def _about_table(index: Index, name: str) -> Iterator[str]:
    uses = index.uses_of(name)
    for access in get_args(Access):
        if places := [use.place for use in uses if use.access == access]:
            yield f"{access} table {name}: {_listed(places)}"


def _about_symbol(index: Index, name: str) -> Iterator[str]:
    definitions = index.definitions(name)
    for place in definitions[:_MOST_DEFINITIONS]:
        yield f"{place} is used by: {_listed(index.callers(place.path, place.symbol)) or 'nothing found'}"
    if others := definitions[_MOST_DEFINITIONS:]:
        yield f"also defined at: {_listed(others)}"


def _ranked(index: Index, words: str) -> Iterator[str]:
    for hit in index.search(words, _MOST_FILES):
        symbols = ", ".join(f"{symbol.name} {symbol.line}-{symbol.end_line}" for symbol in hit.symbols)
        yield f"{hit.path}: {symbols}" if symbols else hit.path


def _listed(places: Sequence[CodeLocation]) -> str:
    return listed([str(place) for place in places], _MOST_PLACES)
