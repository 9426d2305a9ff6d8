"""Immutable states of the code, kept as git trees in a private repository."""

import functools
import os
import posixpath
import shutil
import stat
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.core.errors import QuerywrightError, ToolError
from harness.workspace.files import Folder
from harness.workspace.git import NO_CONVERSIONS, git, split_paths
from harness.workspace.objects import Blobs

SYMLINK = "120000"
SUBMODULE = "160000"
BRANCH = "refs/heads/base"

_NEW_STORE = {
    "HEAD": f"ref: {BRANCH}\n",
    "config": "[core]\n\trepositoryformatversion = 0\n\tbare = false\n\tcompression = 0\n",
    "info/attributes": NO_CONVERSIONS,
}


@dataclass(frozen=True)
class TreeEntry:
    mode: str
    blob: str


@dataclass(frozen=True)
class TreeStore:
    """A git folder that no command can write to, so running git with it is safe."""

    folder: Path

    @classmethod
    def create(cls, folder: Path) -> "TreeStore":
        store = cls(folder / ".git")
        for name in ("objects/pack", "refs/heads", "info"):
            (store.folder / name).mkdir(parents=True)
        for name, text in _NEW_STORE.items():
            (store.folder / name).write_text(text)
        return store

    @functools.cached_property
    def blobs(self) -> Blobs:
        return Blobs(self.folder / "objects")

    def git(
        self, *arguments: str | Path, work_tree: Path | None = None, index: Path | None = None, stdin: bytes = b""
    ) -> bytes:
        work_tree = work_tree or self.folder.parent
        env = {"GIT_DIR": str(self.folder), "GIT_WORK_TREE": str(work_tree)}
        if index:
            env["GIT_INDEX_FILE"] = str(index)
        return git(*arguments, cwd=work_tree, env=env, stdin=stdin)

    @contextmanager
    def index(self, tree: "Tree | None" = None) -> Iterator[Path]:
        """A temporary git index, empty or holding a tree."""
        path = self.folder.parent.with_name(f"index-{uuid.uuid4().hex}")
        try:
            if tree:
                shutil.copyfile(self.index_of(tree), path)
            yield path
        finally:
            path.unlink(missing_ok=True)

    def index_of(self, tree: "Tree") -> Path:
        """The tree's index, for git to read and never to write. It has no file times, so it suits any copy."""
        if not (kept := self._kept_index(tree.id)).exists():
            with self.index() as index:
                self.git("read-tree", tree.id, index=index)
                index.rename(kept)
        return kept

    def _kept_index(self, tree: str) -> Path:
        return self.folder.parent.with_name(f"index-of-{tree}")

    def add_files(self, root: Path, paths: Iterable[str], must_be_read: Callable[[str], bool]) -> dict[str, TreeEntry]:
        """Store files and links. No link is followed, even if a command swaps one in meanwhile.

        A path that cannot be read is left out, unless it `must_be_read`.
        """
        entries = {}
        for path in paths:
            try:
                entries[path] = _stored(self.blobs, Folder(root), path)
            except ToolError as error:
                if must_be_read(path):
                    raise QuerywrightError(f"Cannot read a file of the code. {error}") from error
        return entries

    def set_entries(self, index: Path, entries: Mapping[str, TreeEntry | None]) -> None:
        """Put entries into an index. None removes the path."""
        rows = [(entry or TreeEntry("0", "0" * 40), path) for path, entry in entries.items()]
        listing = b"".join(os.fsencode(f"{entry.mode} {entry.blob}\t{path}\0") for entry, path in rows)
        if listing:
            self.git("update-index", "--replace", "-z", "--index-info", index=index, stdin=listing)

    def add_blob(self, content: bytes) -> str:
        return self.blobs.add(content)

    def tree_of(self, entries: Mapping[str, TreeEntry | None], start: "Tree | None" = None) -> "Tree":
        """The tree that has these entries, besides those of `start`."""
        with self.index(start) as index:
            self.set_entries(index, entries)
            tree = self.write_tree(index)
            index.rename(self._kept_index(tree.id))
        return tree

    def write_tree(self, index: Path) -> "Tree":
        return Tree(self, self.git("write-tree", index=index).decode().strip())


@dataclass(frozen=True)
class Tree:
    store: TreeStore
    id: str

    @functools.cached_property
    def files(self) -> Mapping[str, TreeEntry]:
        entries = {}
        for row in split_paths(self.store.git("ls-tree", "-r", "-z", self.id)):
            facts, path = row.split("\t", 1)
            mode, _, blob = facts.split()
            entries[path] = TreeEntry(mode, blob)
        return entries

    @functools.cached_property
    def folders(self) -> Set[str]:
        folders = {"."} if self.files else set()
        for path in self.files:
            while (path := path.rpartition("/")[0]) and path not in folders:
                folders.add(path)
        return folders

    def read_many(self, paths: Iterable[str]) -> dict[str, bytes]:
        """The contents of those paths that are regular files here."""
        found = [path for path in paths if path in self.files and self.files[path].mode not in (SYMLINK, SUBMODULE)]
        return {path: self.store.blobs.read(self.files[path].blob) for path in found}

    def read(self, path: str) -> bytes:
        """A file's bytes, or none if there is no such file."""
        return self.read_many([path]).get(path, b"")

    def text(self, path: str) -> str:
        """A file as text, for reading and never for writing back."""
        return self.read(path).decode("utf-8-sig", errors="replace")

    def link_target(self, path: str) -> str:
        """Where a link leads, as a path from the root."""
        target = self.store.blobs.read(self.files[path].blob).decode(errors="replace")
        return posixpath.normpath(posixpath.join(posixpath.dirname(path), target))

    def write_to(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.store.git("checkout-index", "--all", "--force", work_tree=folder, index=self.store.index_of(self))

    def with_entries(self, entries: Mapping[str, TreeEntry | None]) -> "Tree":
        """None removes the path."""
        edits = tuple((path, entry) for path, entry in entries.items() if entry != self.files.get(path))
        return _edited(self, edits) if edits else self

    def with_files_of(self, other: "Tree", paths: Iterable[str]) -> "Tree":
        """This tree, with those paths as the other has them, or lacks them."""
        return self.with_entries({path: other.files.get(path) for path in paths})

    def with_content(self, path: str, content: bytes) -> "Tree":
        mode = self.files[path].mode if path in self.files else "100644"
        return self.with_entries({path: TreeEntry(mode, self.store.add_blob(content))})


@functools.lru_cache(maxsize=8)
def _edited(tree: Tree, edits: tuple[tuple[str, TreeEntry | None], ...]) -> Tree:
    """A run asks for the same few trees again and again, and each has its files listed only once."""
    return tree.store.tree_of(dict(edits), tree)


def _stored(blobs: Blobs, folder: Folder, path: str) -> TreeEntry:
    if target := folder.link_target(path):
        return TreeEntry(SYMLINK, blobs.add(os.fsencode(target)))
    with folder.opened(path) as file:
        facts = os.fstat(file.fileno())
        try:
            blob = blobs.add_from(file, facts.st_size)
        except EOFError:  # A command has cut it short meanwhile.
            file.seek(0)
            blob = blobs.add(file.read(facts.st_size))
    return TreeEntry("100755" if facts.st_mode & stat.S_IXUSR else "100644", blob)
