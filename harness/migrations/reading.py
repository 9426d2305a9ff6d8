"""Reads schemas and migrations as their tools would send them."""

import itertools
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from harness.core.errors import QuerywrightError
from harness.migrations.files import DiskFiles, FileReader, LoneFile
from harness.migrations.registry import TOOLS, Migrations
from harness.migrations.tool import MigrationFile
from harness.sql.files import Omission, SqlFile, read_sql_file


def as_its_tool_sends(migration: MigrationFile | SqlFile) -> SqlFile:
    """Without its "down" part, and with what it takes for granted. A bare file is known by its name and text alone."""
    if isinstance(migration, SqlFile):
        if migration.sending:
            return migration
        return _one_file(LoneFile(migration), migration.name, migration.name)
    if migration.is_code:
        lack = f"The schema was loaded without {migration.tool.name}'s migrations in code, which are not run."
        return SqlFile(migration.path, "", omission=Omission(f"{lack} Give a dump of a migrated database instead."))
    sql = migration.tool.up(migration.file)
    needs = (each for tool in TOOLS for each in tool.provides(sql, is_own=tool is migration.tool))
    return replace(sql, needs=tuple(needs))


def read_migration(path: Path) -> SqlFile:
    files = DiskFiles(Path("/"))
    files.add(_absolute(path), read_sql_file(path).text)
    return _one_file(files, _absolute(path), str(path))


def read_schema(paths: Iterable[Path], before: Path | None = None) -> list[SqlFile]:
    """The files in the order given, and each folder's migrations in the order that they apply.

    A folder that holds the migration `before` is read only up to it.
    """
    return [
        file for path in paths for file in (_read_folder(path, before) if path.is_dir() else [read_migration(path)])
    ]


def _one_file(files: FileReader, path: str, name: str) -> SqlFile:
    return replace(as_its_tool_sends(Migrations(files, given_as_sql=True).at(path)), name=name)


def _read_folder(folder: Path, before: Path | None) -> list[SqlFile]:
    names = {_absolute(path): path for path in folder.rglob("*") if path.is_file()}
    if not (forward := Migrations(DiskFiles(Path("/"))).of_folder(names, _absolute(folder))):
        raise QuerywrightError(f"{folder} holds no .sql migrations. Name a schema file, or a folder of SQL migrations.")
    earlier = itertools.takewhile(lambda each: not (before and Path(each.path).resolve() == before.resolve()), forward)
    return [replace(as_its_tool_sends(each), name=str(names[each.path])) for each in earlier]


def _absolute(path: Path) -> str:
    """Links stay, since a tool knows a file by the name under which it finds it."""
    return os.path.abspath(path)  # noqa: PTH100
