"""Prisma Migrate gives each migration a folder, sorts the folders as text, and opens no transaction of its own."""

import re
import shlex
from collections.abc import Sequence
from pathlib import PurePosixPath

from harness.migrations.files import File, ProjectFiles
from harness.migrations.prisma_schema import OBJECTS_QUERY, blocks_in, declared_objects
from harness.migrations.sending import as_one_string, sent_as
from harness.migrations.tool import Clue, Tool, as_text
from harness.sql.files import SqlFile
from harness.sql.script import split_statements

_VERSION = re.compile(r'"prisma"\s*:\s*"[\^~>= ]*(\d+)(?:\.(\d+))?')
_MARK = "querywright_drift"
_SPLITS_SINCE = (7, 4)
# A file that its parser cannot read is still sent whole.
_UNPARSED = re.compile(r"DO\b|DROP INDEX CONCURRENTLY\b")
_HOW = (
    "Prisma sends this file as one string, whose statements share a transaction. "
    "Such a statement needs a migration of its own"
)


class Prisma(Tool):
    name = "Prisma"
    clue = Clue.NAME
    table = "_prisma_migrations"
    columns = """id varchar(36) PRIMARY KEY, checksum varchar(64) NOT NULL, finished_at timestamptz,
        migration_name varchar(255) NOT NULL, logs text, rolled_back_at timestamptz,
        started_at timestamptz NOT NULL DEFAULT now(), applied_steps_count integer NOT NULL DEFAULT 0"""

    def claims(self, file: File) -> bool:
        if file.name != "migration.sql":
            return False
        folder = self.folder(file)
        return "prisma" in folder.parts[-3:] or file.files.has(str(folder / "migration_lock.toml"))

    def folder(self, file: File) -> PurePosixPath:
        return file.path.parent.parent

    def ordered(self, files: Sequence[File]) -> list[File]:
        return as_text(files)

    def up(self, file: File) -> SqlFile:
        statements = split_statements(file.text)
        is_split = _version(file) >= _SPLITS_SINCE and not any(_UNPARSED.match(each.outline(3)) for each in statements)
        return sent_as(file, statements if is_split else as_one_string(statements, transaction=False), _HOW)

    def drift_command(self, command: str, project: ProjectFiles) -> str | None:
        """Prints the models, and then what the database has. Types and defaults are not compared."""
        models = shlex.join(project.matching(r"[^/]+\.prisma"))
        listing = f'psql -X -At "$DATABASE_URL" -c {shlex.quote(OBJECTS_QUERY)}'
        return f"awk 1 {models} && echo {_MARK} && {listing} && echo {_MARK}" if models else None

    def drift_in(self, output: str) -> list[str] | None:
        models, *built = output.split(f"{_MARK}\n")
        if len(built) != 2:
            return None
        return sorted(set(declared_objects(blocks_in(models))) - set(built[0].splitlines()))


def _version(file: File) -> tuple[int, int]:
    """The oldest that the nearest package.json allows."""
    named = next(filter(None, (_VERSION.search(each.text) for each in file.above("package.json"))), None)
    return (int(named[1]), int(named[2] or 0)) if named else (0, 0)


TOOL = Prisma()
