"""A pool of used copies of a folder. Restoring the changed files of one is far faster than making a new one."""

import os
import shutil
import stat
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness.workspace.scratch import remove_tree


@dataclass(frozen=True)
class Leftover:
    """A file, link or folder that a copy's last user left in it."""

    path: str
    """From the copy's root."""
    facts: os.stat_result
    _name: str
    _parent: int

    def read(self) -> bytes:
        handle = os.open(self._name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self._parent)
        try:
            return os.read(handle, self.facts.st_size + 1)
        finally:
            os.close(handle)


@dataclass(frozen=True)
class Spare:
    folder: Path
    """The parent of `root`, which sandboxed commands cannot see."""
    has_the_label: bool = False
    """Its last user gave the same label."""

    @property
    def root(self) -> Path:
        return self.folder / "files"

    def keep_only(self, is_intact: Callable[[Leftover], bool]) -> set[str]:
        """Remove whatever is not intact, and give the paths that stay. Afterwards `root` exists, and may be empty."""
        with suppress(OSError):
            kept = set(_sweep(str(self.root), None, "", is_intact))
            shutil.copymode(self.folder, self.root)
            return kept
        # It is new, or a command left it without the permissions to look through it.
        remove_tree(self.folder)
        self.root.mkdir(parents=True)
        return set()


@contextmanager
def borrowed(pool: Path, scratch: Path, label: str = "") -> Iterator[Spare]:
    """Moves a copy from the pool, if it has one, into the scratch folder. It goes back unless an error is raised.

    One that was last borrowed with the same label is taken first.
    """
    spare = Spare(scratch / "spare")
    pool.mkdir(exist_ok=True)
    for idle in sorted(pool.iterdir(), key=lambda idle: (idle.suffix[1:] != label, idle.suffix != "")):
        with suppress(OSError):  # Another thread took it first.
            spare = Spare(idle.rename(spare.folder), has_the_label=bool(label) and idle.suffix[1:] == label)
            break
    yield spare
    with suppress(OSError):
        spare.folder.rename(pool / f"{uuid.uuid4().hex}.{label}".rstrip("."))


def _sweep(name: str, parent: int | None, prefix: str, is_intact: Callable[[Leftover], bool]) -> Iterator[str]:
    """Walks by handles and follows no link, since untrusted commands have had the folder."""
    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        for child in [entry.name for entry in os.scandir(folder)]:
            found = Leftover(prefix + child, os.lstat(child, dir_fd=folder), child, folder)
            is_folder = stat.S_ISDIR(found.facts.st_mode)
            if (is_folder or found.facts.st_nlink == 1) and is_intact(found):
                yield found.path
                if is_folder:
                    yield from _sweep(child, folder, f"{found.path}/", is_intact)
            elif is_folder:
                shutil.rmtree(child, dir_fd=folder)
            else:
                os.unlink(child, dir_fd=folder)
    finally:
        os.close(folder)
