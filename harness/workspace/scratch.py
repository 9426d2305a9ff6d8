"""Temporary folders that go away, also after a run was killed."""

import fcntl
import os
import shutil
import stat
import tempfile
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PREFIX = "querywright-"
# A Unix socket's path holds 107 bytes, which a long TMPDIR would use up.
SOCKET_PARENT = Path("/tmp")
_IN_MEMORY = Path("/dev/shm")
_ROOM_IN_MEMORY = 4 * 2**30
_ABANDONED_AFTER_SECONDS = 600


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A private folder, locked while it is in use so that `sweep_abandoned` can tell it from a dead run's."""
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, suffix=".scratch", dir=parent)).resolve()
    # A signal can come before the `try`, or in the middle of the removal. Then this runs at exit.
    at_exit = weakref.finalize(scratch_folder, remove_tree, folder)
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield folder
    finally:
        remove_tree(folder)
        at_exit.detach()
        os.close(handle)


def server_parent() -> Path | None:
    """Where a disposable server keeps its data. It makes and drops many small files, which memory does far faster."""
    with suppress(OSError):
        if os.access(_IN_MEMORY, os.W_OK) and shutil.disk_usage(_IN_MEMORY).free > _ROOM_IN_MEMORY:
            return _IN_MEMORY
    return None


def sweep_abandoned() -> None:
    for parent in {Path(tempfile.gettempdir()), SOCKET_PARENT, _IN_MEMORY}:
        for folder in parent.glob(f"{PREFIX}*.scratch"):
            with suppress(OSError):
                facts = folder.lstat()
                if facts.st_uid == os.geteuid() and time.time() - facts.st_mtime > _ABANDONED_AFTER_SECONDS:
                    remove_unless_locked(folder)


def remove_unless_locked(folder: Path) -> bool:
    handle = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        remove_tree(folder)
    except BlockingIOError:
        return False
    finally:
        os.close(handle)
    return True


def remove_tree(folder: Path) -> None:
    """Remove a folder even if a command left parts of it without write permission."""
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        return
    for parent, names, _ in os.walk(folder):
        for child in (Path(parent, name) for name in names):
            if not child.is_symlink():
                with suppress(OSError):
                    child.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


def folder_bytes(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += Path(parent, name).lstat().st_blocks * 512
    return total


def pin_socket(socket: Path, pinned: Path) -> bool:
    """Give a sandboxed server's socket a second name outside its sandbox. False until the socket is there.

    The server could replace its own name for the socket by a link to one of the host's, so only this one is used.
    """
    with suppress(FileNotFoundError, FileExistsError):
        os.link(socket, pinned, follow_symlinks=False)
    if pinned.is_symlink() or not pinned.is_socket():
        pinned.unlink(missing_ok=True)
    return pinned.exists()


def is_plain_file(path: Path) -> bool:
    """Whether a file that a sandboxed command may have replaced is still safe to open: no link and no pipe."""
    return path.is_file() and not path.is_symlink()
