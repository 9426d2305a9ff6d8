"""The text of a repository's production code, for finding where a name is used."""

import functools
import re
from collections.abc import Callable, Iterable

from harness.workspace.tree import Tree


class References:
    """Goes by the name alone, so it may find too much."""

    def __init__(self, tree: Tree, is_code: Callable[[str], bool]) -> None:
        self._tree, self._is_code = tree, is_code

    def mentions(self, name: str) -> bool:
        """Whether any file has the word, be it in a string, a template or a setting."""
        word = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
        return any(name in text and word.search(text) for text in self.texts.values())

    @functools.cached_property
    def texts(self) -> dict[str, str]:
        sources = read_sources(self._tree, filter(self._is_code, self._tree.files))
        return {path: text for path, text in sources.items() if "\0" not in text}


def read_sources(tree: Tree, paths: Iterable[str]) -> dict[str, str]:
    return {path: content.decode("utf-8-sig", errors="replace") for path, content in tree.read_many(paths).items()}
