"""The writer's copy of the code, and which of its changed files belong to the patch."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from harness.core.decisions import is_in_the_way_of_decisions
from harness.workspace.checkout import UNTRACKED
from harness.workspace.copies import fresh_copy
from harness.workspace.files import MAX_FILE_BYTES, Folder
from harness.workspace.git import split_paths
from harness.workspace.objects import blob_id
from harness.workspace.tree import Tree

# What a generator such as `makemigrations` or a here-document plausibly writes on purpose.
_SOURCE_SUFFIXES = frozenset(
    ".py .pyi .sql .sh .toml .ini .cfg .yaml .yml .md .rst .mako .j2 .js .jsx .ts .tsx .go .rs .rb .java .kt .c .h "
    ".cpp .cs .php .ex .exs .prisma .proto .graphql .mjs .cjs .mts .cts".split()
)


@dataclass(frozen=True)
class Snapshot:
    tree: Tree
    left_out: Sequence[str] = ()
    """Changed files that are not part of the patch."""


def within(path: str, scope: Sequence[str]) -> bool:
    """Whether the path is, or lies under, one of the scope's paths. An empty scope holds everything."""
    return not scope or any(PurePosixPath(path).is_relative_to(allowed) for allowed in scope)


def changed_paths(tree: Tree, folder: Path) -> set[str]:
    """Where a copy of the tree now differs from it, ignored files aside."""
    with tree.store.index(tree) as index:
        return _changed_paths(tree, folder, index)


@dataclass
class WorkingCopy:
    base: Tree
    root: Path
    scope: Sequence[str]
    _index: Path
    written: set[str] = field(default_factory=set)
    """The paths that the file tools changed, which always belong to the patch."""

    def snapshot(self, test_litter: Collection[str] = ()) -> Snapshot:
        """The copy as a tree. `test_litter` is what running the tests changes on the base."""
        changed = _changed_paths(self.base, self.root, self._index) | self.written
        present = {path for path in changed if self._is_stageable(path)}
        kept = {
            path
            for path in changed
            if within(path, self.scope)
            and not is_in_the_way_of_decisions(path)  # Only a person accepts anything.
            and (path in self.written or self._belongs_to_patch(path, test_litter))
        }
        # Leaving out a file that is still there would lose work.
        stored = self.base.store.add_files(self.root, sorted(kept & present), must_be_read=self._is_stageable)
        tree = self.base.with_entries(dict.fromkeys(sorted(kept - stored.keys())) | stored)
        return Snapshot(tree, tuple(sorted(changed - kept)))

    def _belongs_to_patch(self, path: str, test_litter: Collection[str]) -> bool:
        if path in test_litter:
            return False
        if path in self.base.files:
            return True
        file = self.root / path
        if not self._is_stageable(path) or file.is_symlink() or file.stat().st_size > MAX_FILE_BYTES:
            return False
        return file.suffix in _SOURCE_SUFFIXES or self._was_moved_here(path)

    def _was_moved_here(self, path: str) -> bool:
        content = Folder(self.root).read_if_plain(path, MAX_FILE_BYTES)
        blob = None if content is None else blob_id(content)
        return any(entry.blob == blob and not (self.root / old).exists() for old, entry in self.base.files.items())

    def _is_stageable(self, path: str) -> bool:
        file = self.root / path
        return file.parent.resolve() == file.parent and (file.is_symlink() or file.is_file())


@contextmanager
def open_working_copy(base: Tree, scope: Sequence[str] = ()) -> Iterator[WorkingCopy]:
    with fresh_copy(base) as root, base.store.index(base) as index:
        base.store.git("update-index", "-q", "--ignore-submodules", "--refresh", work_tree=root, index=index)
        yield WorkingCopy(base, root, scope, index)


def _changed_paths(tree: Tree, folder: Path, index: Path) -> set[str]:
    def listed(*arguments: str) -> set[str]:
        return set(split_paths(tree.store.git(*arguments, work_tree=folder, index=index)))

    # Submodules are skipped because looking into a nested repository would run its configuration.
    edited = listed("diff", "--name-only", "-z", "--no-renames", "--ignore-submodules=all")
    return edited | listed(*UNTRACKED)
