"""What every migration tool answers. The defaults describe a file that psql runs whole.

Read the real tool's source for these answers, since a wrong transaction gives wrong locks.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import PurePosixPath
from typing import ClassVar, Literal

from harness.migrations.files import File, ProjectFiles
from harness.migrations.places import Clash
from harness.sql.files import SqlFile

Role = Literal["up", "down", "unused"]
"""A file goes forward, undoes another, or lies among the tool's files and is never run."""

NOTHING = re.compile(r"(?!)")
FOLDER_OF_MIGRATIONS = re.compile(r"(?i)(?:\w+[_-])?(?:migrations?|migrate)(?:[_-]\w+)?|versions")
_DIRECTION = re.compile(r"\s*(?:\w+[ .]+)*(up|down)\s*[(=:]")


class Clue(IntEnum):
    """What a tool knows its files by. Where two tools claim a file, the surer clue wins."""

    CONTENT = 1
    LAYOUT = 2
    NAME = 3
    HABIT = 4


@dataclass(frozen=True)
class Undo:
    """How migrations in code are taken back: by a command, or not at all, for the reason given."""

    command: str = ""
    obstacle: str = ""


@dataclass(frozen=True)
class Operation:
    """A step of a migration in code. A statement is put down to the one whose words fit it best."""

    line: int
    text: str


class Tool(ABC):
    name: ClassVar[str]
    clue: ClassVar[Clue]
    table: ClassVar[str] = ""
    """Where it records what it has applied, as SQL names the table."""
    columns: ClassVar[str] = ""
    """That table's, as CREATE TABLE lists them."""
    directive: ClassVar[re.Pattern[str]] = NOTHING
    """The comments that it obeys, so that a change to one is a change to the migration."""
    shares_transaction: ClassVar[bool] = False
    """Whether all the migrations of one deploy run in a single transaction."""
    command: ClassVar[re.Pattern[str]] = NOTHING
    """A shell command by which it applies the migrations that a database lacks."""

    @abstractmethod
    def claims(self, file: File) -> bool:
        """Whether the file is one of its migrations. Look at the path first, since the text has to be read."""

    def role(self, file: File) -> Role:
        return "up"

    def repeats(self, file: File) -> bool:
        """Whether a database that has run the file runs it again after an edit."""
        return False

    def folder(self, file: File) -> PurePosixPath:
        """The folder that the tool is pointed at."""
        return file.path.parent

    def ordered(self, files: Sequence[File]) -> list[File]:
        """In the order that they apply. They come in natural order, in which 2 is before 10."""
        return list(files)

    def clashes(self, new: Sequence[File], old: Sequence[File]) -> Iterable[Clash]:
        """Those of a folder's new migrations that it would refuse or skip once the old ones have been deployed."""
        return ()

    def is_input(self, file: File) -> bool:
        """Whether a file that is no migration has a say in what the tool builds."""
        return False

    def only_keeps_track(self, old: File, new: File) -> bool:
        """Whether a change to a file that is no migration just notes the migrations that come with it."""
        return False

    def up(self, file: File) -> SqlFile:
        """What running the file sends, with any other part blanked so that line numbers hold."""
        return SqlFile(str(file.path), file.text)

    def down(self, file: File) -> SqlFile | None:
        """The part of the same file that undoes it."""
        return None

    def provides(self, sql: SqlFile, *, is_own: bool) -> list[SqlFile]:
        """Scripts that make what the SQL takes for granted, and that do nothing where it is there already.

        The tool's table is made only for a file that names it. A project may run files of the same layout with a
        program of its own, whose table has the same name and other columns.
        """
        schema, _, table = self.table.rpartition(".")
        if not (is_own and self.columns and table in sql.text.lower()) or creates(sql, "TABLE", table):
            return []
        text = f"CREATE SCHEMA IF NOT EXISTS {schema};\n" if schema else ""
        return [SqlFile(f"{self.name}'s own table", f"{text}CREATE TABLE IF NOT EXISTS {self.table} ({self.columns})")]

    # Migrations in code are applied by the project's own command, and observed on the server.

    def command_in(self, project: ProjectFiles) -> str | None:
        """The command that applies the project's migrations, if its files alone tell."""
        return None

    def recorded_as(self, file: File) -> str:
        """What the tool writes into its table once it has applied the file, and removes once it has undone it."""
        return file.path.stem

    def operations(self, file: File, *, up: bool) -> list[Operation]:
        """The steps of one direction. By default each line is one, of the function `down` or of the rest."""
        found, goes_up = [], True
        for number, line in enumerate(file.text.split("\n"), 1):
            if heading := _DIRECTION.match(line):
                goes_up = heading[1] == "up"
            if goes_up == up:
                found.append(Operation(number, line))
        return found

    def is_reversible(self, file: File) -> bool:
        """False if the tool would refuse to undo it: it has no way back, or one that only raises an error."""
        return True

    def undo(self, command: str, files: Sequence[File]) -> Undo | None:
        """Takes back the files, which are reversible and the last that `command` applied. None if the tool cannot."""
        return None

    def drift_command(self, command: str, project: ProjectFiles) -> str | None:
        """Compares the models with the migrations, all of which `command` has applied. It may write into the code."""
        return None

    def drift_in(self, output: str) -> list[str] | None:
        """Each step that a further migration would need, worded alike on every run. None if there was no answer."""
        return None

    def program_command(self, command: str, program: str, **names: object) -> str | None:
        """Runs a program with the project's models loaded, under the settings with which `command` migrates."""
        return None

    def keeps_records_in(self, table: str) -> bool:
        return table == self.table.rpartition(".")[2]


@dataclass(frozen=True)
class MigrationFile:
    file: File
    tool: Tool
    role: Role

    @property
    def path(self) -> str:
        return str(self.file.path)

    @property
    def is_code(self) -> bool:
        return not self.file.is_sql


def with_subcommand(command: str, old: re.Pattern[str], new: str) -> str | None:
    """The line of a shell command that `old` matches, with `new` for all that follows the first group."""
    if not (match := old.search(command)):
        return None
    return f"{match[1]} {new}{')' * (match[1].count('(') - match[1].count(')'))}"


def natural_order(path: PurePosixPath) -> list[tuple[str, int]]:
    pieces = re.findall(r"(\D*)(\d*)", str(path).lower().removesuffix(path.suffix.lower()))
    return [(letters, int(digits or -1)) for letters, digits in pieces]


def by_version(files: Sequence[File]) -> list[File]:
    """Folder by folder, and then by the number that each name starts with."""
    return sorted(files, key=lambda file: (natural_order(file.path.parent), _number(file.name)))


def as_text(files: Sequence[File]) -> list[File]:
    """Character by character, so that 20240301_b follows 20240105090000_a."""
    return sorted(files, key=lambda file: file.path.parts)


def creates(sql: SqlFile, kind: str, name: str) -> bool:
    return bool(re.search(rf'(?i)\bCREATE\s+{kind}\s+(?:IF\s+NOT\s+EXISTS\s+)?(?:[\w"]+\.)?"?{name}\b', sql.text))


def _number(name: str) -> int:
    digits = re.match(r"\d+", name)
    return int(digits[0]) if digits else -1
