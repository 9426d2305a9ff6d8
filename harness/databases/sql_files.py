"""Reads SQL files, and folders of migrations, as people keep them."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePath

from harness.core.errors import QuerywrightError
from harness.core.text import read_text

MAX_FILE_BYTES = 20_000_000

# goose and sql-migrate, dbmate, and MyBatis and dbdeploy keep both directions in one file.
_DIRECTION = re.compile(
    r"--\s*(?:(?:\+goose|\+migrate)\s+|migrate:)(?P<direction>up|down)\b|--\s*//\s*@UNDO\b"
    r"|---- create above / drop below ----",
    re.IGNORECASE,
)
_UNDO_FILE = re.compile(r"(?i:(?:^|[._-])(?:down|undo)\.sql$|(?:^|\.)rollback\.sql$)|^U\d[\d._]*__")
_UNDO_FOLDERS = {"down", "downs", "revert", "verify", "rollback", "undo"}
_FLYWAY_VERSION = re.compile(r"[VB](\d+(?:[._]\d+)*)__")


@dataclass(frozen=True)
class SqlFile:
    name: str
    """What an error message calls it."""
    text: str


def read_sql_file(path: Path) -> SqlFile:
    return SqlFile(str(path), read_text(path, MAX_FILE_BYTES))


def read_schema(paths: Iterable[Path], before: Path | None = None) -> list[SqlFile]:
    """The files in the order given, each folder's migrations in the order that they apply, and no "down" part.

    A folder that holds the migration `before` is read only up to it.
    """
    files = (file for path in paths for file in (_migrations_in(path, before) if path.is_dir() else [path]))
    return [up_part(read_sql_file(file)) for file in files]


def up_part(file: SqlFile) -> SqlFile:
    """The file with its "down" sections blanked, so that line numbers still hold."""
    lines = []
    going_up = True
    for line in file.text.split("\n"):
        if marker := _DIRECTION.match(line.lstrip()):
            going_up = (marker["direction"] or "").lower() == "up"
        lines.append(line if going_up else "")
    return SqlFile(file.name, "\n".join(lines))


def _migrations_in(folder: Path, before: Path | None) -> list[Path]:
    found = (path.relative_to(folder) for path in folder.rglob("*.[sS][qQ][lL]") if path.is_file())
    forward = sorted((path for path in found if goes_forward(path)), key=migration_order)
    if not forward:
        raise QuerywrightError(f"{folder} holds no .sql migrations. Name a schema file, or a folder of SQL migrations.")
    paths = (folder / path for path in forward)
    return list(itertools.takewhile(lambda path: not (before and path.resolve() == before.resolve()), paths))


def goes_forward(path: PurePath) -> bool:
    hidden = any(part.startswith(".") for part in path.parts)
    return not (hidden or _UNDO_FILE.search(path.name) or _UNDO_FOLDERS.intersection(path.parts[:-1]))


def migration_order(path: PurePath) -> tuple[bool, list[int], list[tuple[str, int]]]:
    """Flyway goes by version, whatever the folder, with repeatable scripts last. Otherwise 2 comes before 10."""
    flyway = _FLYWAY_VERSION.match(path.name)
    version = [int(number) for number in re.findall(r"\d+", flyway[1])] if flyway else []
    pieces = re.findall(r"(\D*)(\d*)", path.with_suffix("").as_posix().lower())
    return path.name.startswith("R__"), version, [(letters, int(digits or -1)) for letters, digits in pieces]
