"""The tools, and the one answer to whether a file is a migration."""

import importlib
import itertools
import pkgutil
from collections.abc import Iterable
from pathlib import PurePosixPath

from harness.migrations import tools
from harness.migrations.files import File, FileReader
from harness.migrations.tool import FOLDER_OF_MIGRATIONS, MigrationFile, Role, Tool, natural_order
from harness.migrations.tools import plain

_MODULES = (importlib.import_module(f"{tools.__name__}.{each.name}") for each in pkgutil.iter_modules(tools.__path__))
TOOLS: list[Tool] = sorted((module.TOOL for module in _MODULES), key=lambda tool: (tool.clue, tool.name))
BOOKKEEPING_TABLES = sorted({tool.table.rpartition(".")[2] for tool in TOOLS if tool.table})

_UNDO_FOLDERS = {"down", "downs", "revert", "verify", "rollback", "undo"}


class Migrations:
    """The migrations among some files."""

    def __init__(self, files: FileReader, *, given_as_sql: bool = False) -> None:
        self._files, self._given_as_sql = files, given_as_sql
        self._tools: dict[str, Tool | None] = {}
        self._inputs: dict[str, bool] = {}

    def __contains__(self, path: str) -> bool:
        return self._tool(path) is not None

    def at(self, path: str, within: str | None = None) -> MigrationFile:
        """A file that no tool claims is read as plain SQL. `within` is the folder that was named as the schema."""
        file, tool = self._file(path), self._tool(path) or plain.TOOL
        folders = _inner_folders(file.path, within)
        role: Role = "down" if _UNDO_FOLDERS.intersection(folders) else tool.role(file)
        is_hidden = any(part.startswith(".") for part in (*folders, file.name))
        return MigrationFile(file, tool, "unused" if is_hidden else role)

    def forward(self, paths: Iterable[str], within: str | None = None) -> list[MigrationFile]:
        """Those of the files that go forward, in the order that they apply."""
        return in_order(each for path in paths if (each := self.at(path, within)).role == "up")

    def of_folder(self, paths: Iterable[str], folder: str) -> list[MigrationFile]:
        """What builds a schema: the SQL that goes forward, and the migrations in code that a tool runs in between."""
        paths = list(paths)
        sql = [path for path in paths if self._file(path).is_sql]
        own_tools = {self._tool(path) for path in sql} - {None, plain.TOOL}
        code = (path for path in paths if not self._file(path).is_sql and own_tools and self._tool(path) in own_tools)
        return self.forward([*sql, *code], folder)

    def is_input(self, path: str) -> bool:
        """Whether the file has a say in what a migration tool builds."""
        if path not in self._inputs:
            file = self._file(path)
            self._inputs[path] = any(tool.is_input(file) for tool in TOOLS) or path in self
        return self._inputs[path]

    def only_keeps_track(self, path: str, before: "Migrations") -> bool:
        return any(tool.only_keeps_track(before._file(path), self._file(path)) for tool in TOOLS)

    def _tool(self, path: str) -> Tool | None:
        if path not in self._tools:
            file = self._file(path)
            self._tools[path] = next((tool for tool in TOOLS if tool.claims(file)), None)
        return self._tools[path]

    def _file(self, path: str) -> File:
        return File(PurePosixPath(path), self._files, self._given_as_sql)


def in_order(migrations: Iterable[MigrationFile]) -> list[MigrationFile]:
    """Each tool orders its own. Where tools are mixed, natural order decides whose turn it is."""
    natural = sorted(migrations, key=lambda each: natural_order(each.file.path))
    by_file = {each.file.path: each for each in natural}
    queues = {
        tool: iter(tool.ordered([each.file for each in natural if each.tool is tool]))
        for tool in {each.tool for each in natural}
    }
    return [by_file[next(queues[each.tool]).path] for each in natural]


def is_directive(comment: str) -> bool:
    return any(tool.directive.match(comment) for tool in TOOLS)


def _inner_folders(path: PurePosixPath, within: str | None) -> tuple[str, ...]:
    """The folders that say something about the file, unlike those that merely hold the project."""
    if within is not None:
        return path.parent.relative_to(within).parts
    folders = path.parent.parts
    return tuple(itertools.dropwhile(lambda name: not FOLDER_OF_MIGRATIONS.fullmatch(name), folders)) or folders[-1:]
