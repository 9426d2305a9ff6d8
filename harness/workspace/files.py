"""Reads and writes inside a folder that untrusted commands can also change, without ever following a link out."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from harness.core.errors import ToolError

MAX_FILE_BYTES = 5 * 2**20


@dataclass(frozen=True)
class Folder:
    root: Path
    alias: Path | None = None
    """The root's path inside the sandbox, which the model sees in tracebacks."""

    def relative(self, path: str, *, follow: bool = True) -> str:
        """The plain path from the root. With `follow`, a link stands for its target."""
        try:
            given = Path(path)
            if self.alias and given.is_relative_to(self.alias):
                given = given.relative_to(self.alias)
            full = self.root / given
            resolved = Path(os.path.realpath(full)) if follow else Path(os.path.realpath(full.parent)) / full.name
            resolved.exists()  # raises for a name that is too long
        except (ValueError, OSError) as error:
            raise ToolError(f"{path[:200]!r} is not a usable path.") from error
        if not resolved.is_relative_to(self.root) or resolved.name == "..":
            raise ToolError(f"{path} is outside the repository. Give a path relative to its root.")
        relative = resolved.relative_to(self.root)
        if ".git" in (part.lower() for part in relative.parts):
            raise ToolError("Files under .git cannot be read or changed.")
        return str(relative)

    def read(self, path: str) -> bytes:
        with self.opened(path) as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise ToolError(
                f"{path} is larger than {MAX_FILE_BYTES // 2**20} MB. Use search to find the part you need."
            )
        return content

    def read_if_plain(self, path: str, most_bytes: int) -> bytes | None:
        """A file that a command was to leave, or None if it is missing, too large, a link or no regular file."""
        with suppress(ToolError), self.opened(path) as file:
            if os.fstat(file.fileno()).st_size <= most_bytes:
                return file.read(most_bytes)
        return None

    @contextmanager
    def opened(self, path: str) -> Iterator[BinaryIO]:
        with self._parent(path) as (parent, name), open(_open_file(parent, name, os.O_RDONLY), "rb") as file:
            yield file

    def link_target(self, path: str) -> str | None:
        with self._parent(path) as (parent, name):
            return os.readlink(name, dir_fd=parent) if stat.S_ISLNK(os.lstat(name, dir_fd=parent).st_mode) else None

    def copy_from(self, source: "Folder", path: str, source_path: str | None = None) -> None:
        """Copy a regular file of any size, with its permissions, to a path that is still free."""
        with (
            source.opened(source_path or path) as original,
            self._parent(path, create=True) as (parent, name),
            open(_open_file(parent, name, os.O_WRONLY | os.O_CREAT | os.O_EXCL), "wb") as copy,
        ):
            os.fchmod(copy.fileno(), os.fstat(original.fileno()).st_mode & 0o777)
            shutil.copyfileobj(original, copy)

    def write(self, path: str, content: bytes) -> None:
        """Write in place, which keeps the file's mode."""
        with (
            self._parent(path, create=True) as (parent, name),
            open(_open_file(parent, name, os.O_WRONLY | os.O_CREAT), "wb") as file,
        ):
            file.truncate()
            file.write(content)

    def delete(self, path: str) -> None:
        with self._parent(path) as (parent, name):
            os.unlink(name, dir_fd=parent)

    def move(self, source: str, target: str) -> None:
        with self._parent(source) as (old, old_name), self._parent(target, create=True) as (new, new_name):
            if stat.S_ISDIR(os.lstat(old_name, dir_fd=old).st_mode):
                raise ToolError(f"{source} is a folder. Move its files one at a time.")
            os.rename(old_name, new_name, src_dir_fd=old, dst_dir_fd=new)

    @contextmanager
    def _parent(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        """Walk down by handles, since a background command could swap a folder for a link at any moment."""
        *folders, name = PurePosixPath(path).parts or (".",)
        if path.startswith("/") or ".." in (*folders, name):
            raise ToolError(f"{path} is not a plain path from the folder's root.")
        handle = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for folder in folders:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(folder, dir_fd=handle)
                inner = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=handle)
                os.close(handle)
                handle = inner
            yield handle, name
        except OSError as error:
            raise ToolError(f"{path}: {error.strerror}.") from error
        finally:
            os.close(handle)


def _open_file(parent: int, name: str, flags: int) -> int:
    handle = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644, dir_fd=parent)
    if not stat.S_ISREG(os.fstat(handle).st_mode):
        os.close(handle)
        raise OSError(errno.EINVAL, "Not a regular file")
    return handle
