"""Immutable states of the code, kept as git trees in a private repository."""

import functools
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from harness.workspace.git import NO_CONVERSIONS, git, into_one_pack, split_paths

SYMLINK = "120000"
SUBMODULE = "160000"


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
        git("init", "--quiet", "--template=", "--initial-branch=base", folder, cwd=folder.parent)
        store = cls(folder / ".git")
        (store.folder / "info").mkdir()
        (store.folder / "info" / "attributes").write_text(NO_CONVERSIONS)
        with (store.folder / "config").open("a") as config:
            config.write("[core]\n\tcompression = 0\n")
        return store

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
                self.git("read-tree", tree.id, index=path)
            yield path
        finally:
            path.unlink(missing_ok=True)

    def stage(self, index: Path, work_tree: Path, paths: Iterable[str]) -> None:
        listing = b"".join(os.fsencode(path) + b"\0" for path in paths)
        if listing:
            command = (*into_one_pack(), "update-index", "--add", "--replace", "-z", "--stdin")
            self.git(*command, work_tree=work_tree, index=index, stdin=listing)

    def set_entries(self, index: Path, entries: Mapping[str, TreeEntry | None]) -> None:
        """Put entries into an index. None removes the path."""
        rows = [(entry or TreeEntry("0", "0" * 40), path) for path, entry in entries.items()]
        listing = b"".join(os.fsencode(f"{entry.mode} {entry.blob}\t{path}\0") for entry, path in rows)
        if listing:
            self.git("update-index", "--replace", "-z", "--index-info", index=index, stdin=listing)

    def add_blob(self, content: bytes) -> str:
        return self.git("hash-object", "-w", "--stdin", stdin=content).decode().strip()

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
        parents = {path.rpartition("/")[0] for path in self.files}
        return {str(folder) for parent in map(PurePosixPath, parents) for folder in (parent, *parent.parents)}

    def read_many(self, paths: Iterable[str]) -> dict[str, bytes]:
        """The contents of those paths that are regular files here."""
        found = [path for path in paths if path in self.files and self.files[path].mode not in (SYMLINK, SUBMODULE)]
        if not found:
            return {}
        request = "".join(f"{self.files[path].blob}\n" for path in found)
        reply = self.store.git("cat-file", "--batch=%(objectsize)", stdin=request.encode())
        contents, position = {}, 0
        for path in found:
            start = reply.index(b"\n", position) + 1
            end = start + int(reply[position:start])
            contents[path], position = reply[start:end], end + 1
        return contents

    def read(self, path: str) -> bytes:
        """A file's bytes, or none if there is no such file."""
        return self.read_many([path]).get(path, b"")

    def text(self, path: str) -> str:
        """A file as text, for reading and never for writing back."""
        return self.read(path).decode("utf-8-sig", errors="replace")

    def write_to(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        with self.store.index(self) as index:
            self.store.git("checkout-index", "--all", "--force", work_tree=folder, index=index)

    def with_entries(self, entries: Mapping[str, TreeEntry | None]) -> "Tree":
        with self.store.index(self) as index:
            self.store.set_entries(index, entries)
            return self.store.write_tree(index)

    def with_files_of(self, other: "Tree", paths: Iterable[str]) -> "Tree":
        """This tree, with those paths as the other has them, or lacks them."""
        return self.with_entries({path: other.files.get(path) for path in paths})

    def with_content(self, path: str, content: bytes) -> "Tree":
        mode = self.files[path].mode if path in self.files else "100644"
        return self.with_entries({path: TreeEntry(mode, self.store.add_blob(content))})
