"""The files among which a migration lies: a project's, a folder's, or none but itself."""

import configparser
import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Protocol

from harness.sql.files import SqlFile, read_sql_file


class FileReader(Protocol):
    def has(self, path: str) -> bool: ...

    def text(self, path: str) -> str:
        """With plain line ends. Empty if there is no such file."""


class ProjectFiles(FileReader, Protocol):
    """A whole project's files, as detection reads them."""

    def matching(self, pattern: str) -> list[str]: ...

    def ini(self, path: str) -> configparser.RawConfigParser: ...

    def toml(self, path: str) -> dict[str, Any]: ...


@dataclass(frozen=True)
class File:
    """One file, with the way to its neighbours. Nothing is read until it is asked for."""

    path: PurePosixPath
    files: FileReader
    is_given_as_sql: bool = False
    """Whatever its name ends in."""

    @functools.cached_property
    def name(self) -> str:
        return self.path.name

    @functools.cached_property
    def is_sql(self) -> bool:
        return self.is_given_as_sql or self.path.suffix.lower() == ".sql"

    @property
    def text(self) -> str:
        return self.files.text(str(self.path))

    def above(self, *names: str) -> Iterator["File"]:
        """The files of those names in this one's folder and in the folders around it, the nearest first."""
        paths = (folder + name for folder in _folders_around(str(self.path)) for name in names)
        return (File(PurePosixPath(path), self.files) for path in paths if self.files.has(path))


def _folders_around(path: str) -> list[str]:
    """Each with its closing slash. It is asked of every file in a repository, for which pathlib is too slow."""
    inner = [path[: place + 1] for place in reversed(range(len(path))) if path[place] == "/"]
    return inner if path.startswith("/") else [*inner, ""]


class DiskFiles:
    """The files under a folder. No link is followed out of it."""

    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        self._texts: dict[str, str] = {}

    def add(self, path: str, text: str) -> None:
        """For a file that has been read already, and may have been a pipe."""
        self._texts[path] = text

    def has(self, path: str) -> bool:
        real = os.path.realpath(self._root / path)
        return Path(real).is_relative_to(self._root) and os.path.isfile(real)  # noqa: PTH113 (Path's may raise)

    def text(self, path: str) -> str:
        if path not in self._texts:
            self._texts[path] = read_sql_file(self._root / path).text if self.has(path) else ""
        return self._texts[path]


@dataclass(frozen=True)
class LoneFile:
    file: SqlFile

    def has(self, path: str) -> bool:
        return PurePosixPath(path) == PurePosixPath(self.file.name)

    def text(self, path: str) -> str:
        return self.file.text if self.has(path) else ""
