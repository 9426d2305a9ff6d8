"""The migrations of a git tree."""

import functools

from harness.core.text import plain_line_ends
from harness.migrations.registry import Migrations
from harness.workspace.tree import Tree


@functools.lru_cache(maxsize=4)
def migrations_of(tree: Tree) -> Migrations:
    return Migrations(_TreeFiles(tree))


def is_migration(path: str, *trees: Tree) -> bool:
    """In any of the trees. Give both of a change's, since a deleted file is known only by what it was."""
    return any(path in tree.files and path in migrations_of(tree) for tree in trees)


class _TreeFiles:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._texts: dict[str, str] = {}

    def has(self, path: str) -> bool:
        return path in self._tree.files

    def text(self, path: str) -> str:
        if path not in self._texts:
            self._texts[path] = plain_line_ends(self._tree.text(path))
        return self._texts[path]
