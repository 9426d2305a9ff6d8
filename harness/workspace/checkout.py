"""A private, byte-exact snapshot of the user's folder, with its uncommitted changes. The folder is only read."""

import fnmatch
import os
import shutil
import stat
from collections.abc import Iterator, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from harness.core.errors import QuerywrightError
from harness.workspace.git import GitError, git, split_paths
from harness.workspace.scratch import scratch_folder
from harness.workspace.tree import BRANCH, SUBMODULE, Tree, TreeEntry, TreeStore

MAX_FILES = 200_000
MAX_BYTES = 4 * 2**30

# Left out of snapshots and patches unless the repository tracks them, whatever its .gitignore says.
CLUTTER = (
    "__pycache__/", "*.py[cod]", ".*_cache/", ".hypothesis/", ".tox/", ".nox/", "node_modules/", "*.egg-info/",
    ".venv/", "venv/", "htmlcov/", ".coverage", ".coverage.*", ".DS_Store", ".env", ".env.local",
)  # fmt: skip
UNTRACKED = ("ls-files", "-z", "--others", "--exclude-standard", *(f"--exclude={pattern}" for pattern in CLUTTER))
COMMITTER = ("-c", "user.name=Querywright", "-c", "user.email=querywright@localhost")
# Ignored files that code cannot be imported without. Other ignored files may hold secrets, and stay behind.
_BUILD_PRODUCTS = ("_version.py", "version.py", "__version__.py", "*.so")


@dataclass(frozen=True)
class Checkout:
    source: Path
    base: Tree
    build_products: list[str]
    """Ignored files in `source` that each copy of the code also needs."""
    tracked: Set[str] | None = None
    """What git tracks in `source`, which may be more than the base has. None if `source` is a copy of the base."""
    commit: str = "HEAD"
    """The one in `source` that the base comes from."""
    left_out: Set[str] = frozenset()
    """The names in `source` itself that the snapshot lacks, such as ignored files."""
    untracked: Set[str] = frozenset()
    """The files in `source` that git neither tracks nor ignores."""

    def holds(self, path: str) -> bool:
        """Whether the file or link, or anything in the folder, came with the repository and not from its user."""
        paths = self.base.files if self.tracked is None else self.tracked
        return any(each == path or each.startswith(f"{path}/") for each in paths)


@contextmanager
def open_checkout(source: Path) -> Iterator[Checkout]:
    source = source.expanduser().resolve()
    if not source.is_dir():
        raise QuerywrightError(f"{source} is not a folder. Name the project's folder with --repo.")
    with scratch_folder() as folder:
        store = TreeStore.create(folder / "store")
        listing = _list_files(store, source)
        stored = store.add_files(source, _within_limits(source, listing.paths), must_be_read=lambda _: True)
        base = store.tree_of(stored | listing.absent_submodules)
        set_head(base)
        left_out = {child.name for child in source.iterdir()} - listing.paths - base.folders
        products = _build_products(source, base)
        yield Checkout(source, base, products, listing.tracked, left_out=left_out, untracked=listing.untracked)


@dataclass
class _Listing:
    untracked: frozenset[str]
    paths: set[str]
    tracked: set[str] = field(default_factory=set)
    absent_submodules: dict[str, TreeEntry] = field(default_factory=dict)


def _list_files(store: TreeStore, folder: Path) -> _Listing:
    tracked: list[str] = []
    with suppress(GitError):
        tracked = split_paths(users_git(folder, "ls-files", "-z", "--stage"))
    untracked = split_paths(users_git(folder, *UNTRACKED) if tracked else store.git(*UNTRACKED, work_tree=folder))
    listing = _Listing(frozenset(untracked), set(untracked))
    for row in tracked:
        facts, path = row.split("\t", 1)
        mode, blob, _ = facts.split()
        if mode != SUBMODULE:
            listing.paths.add(path)
            listing.tracked.add(path)
        elif (folder / path / ".git").exists():
            submodule = _list_files(store, folder / path)
            listing.paths |= {f"{path}/{inner}" for inner in submodule.paths}
            listing.tracked |= {f"{path}/{inner}" for inner in submodule.tracked}
        else:
            listing.absent_submodules[path] = TreeEntry(mode, blob)
    return listing


def users_git(folder: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    # The user's own git configuration counts here, since it may be what ignores a file of secrets.
    env = {name: os.environ[name] for name in ("HOME", "XDG_CONFIG_HOME") if name in os.environ}
    env["GIT_CONFIG_GLOBAL"] = os.environ.get("GIT_CONFIG_GLOBAL") or str(Path.home() / ".gitconfig")
    env |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*"}
    # Committed files can make a subfolder look like a git folder, whose configuration could name programs.
    if _looks_like_git_folder(folder):
        raise GitError(f"{folder} is laid out like a git folder, so git is not run there")
    return git(*arguments, cwd=folder, env=env, stdin=stdin)


def _looks_like_git_folder(folder: Path) -> bool:
    for each in (folder, *folder.parents):
        if os.path.lexists(each / ".git"):
            break
        if os.path.lexists(each / "HEAD") and any(os.path.lexists(each / name) for name in ("objects", "commondir")):
            return True
    return False


def _within_limits(source: Path, paths: set[str]) -> list[str]:
    """The paths that exist as files or links, which leaves out deleted files and nested repositories."""
    advice = "Name a smaller folder with --repo, or ignore the bulk in .gitignore."
    if len(paths) > MAX_FILES:
        raise QuerywrightError(f"{source} holds more than {MAX_FILES:,} files. {advice}")
    present, size = [], 0
    for path in sorted(paths):
        with suppress(FileNotFoundError, NotADirectoryError):
            facts = os.lstat(f"{source}/{path}")
            if stat.S_ISREG(facts.st_mode) or stat.S_ISLNK(facts.st_mode):
                present.append(path)
                size += facts.st_size
    if size > MAX_BYTES:
        raise QuerywrightError(f"{source} holds more than {MAX_BYTES // 2**30} GB of files. {advice}")
    return present


def set_head(base: Tree) -> None:
    """Make the base HEAD, so that `git diff` and `git status` answer as expected inside the sandbox."""
    store = base.store
    (store.folder / BRANCH).write_bytes(store.git(*COMMITTER, "commit-tree", "-m", "base", base.id))
    shutil.copyfile(store.index_of(base), store.folder / "index")


def _build_products(source: Path, base: Tree) -> list[str]:
    packages = [path.removesuffix("/__init__.py") for path in base.files if path.endswith("/__init__.py")]
    candidates = (f"{package}/{child.name}" for package in packages for child in os.scandir(source / package))
    return sorted(
        path
        for path in candidates
        if path not in base.files and any(fnmatch.fnmatch(path.rpartition("/")[2], each) for each in _BUILD_PRODUCTS)
    )
