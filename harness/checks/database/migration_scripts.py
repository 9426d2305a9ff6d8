"""A new migration as the statements that a deploy would send, forwards and backwards."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from harness.checks.database.evidence import Evidence
from harness.checks.pairing.traffic import Sent, Traffic
from harness.core.errors import QuerywrightError
from harness.core.text import tail
from harness.languages.piece import Piece
from harness.migrations import TOOLS, MigrationFile, as_its_tool_sends
from harness.migrations.sending import one_by_one
from harness.project import TestEnvironment
from harness.sql.files import Sending, SqlFile
from harness.sql.script import Statement, split_statements
from harness.workspace.copies import fresh_copy

_FRAMING = ("begin", "start", "commit", "savepoint", "release", "set", "lock")
_ASKS_THE_SERVER = re.compile(r"^select \?$|\b(?:version|current_\w+|set_config|pg_\w+|\w+_version)\b")


@dataclass(frozen=True)
class MigrationScript:
    pieces: Sequence[Piece]
    """Several where one command or one transaction applies them."""
    file: SqlFile
    way_back: SqlFile | str | None = None
    """What undoes it, or why that could not be had. None if it has no way back of its own."""
    starts: Sequence[int] = ()
    """The line of `file` at which each piece's own file starts. Empty for statements that code sent."""
    coded: Sequence[Piece] = ()
    """Those whose statements may depend on the rows that they find."""

    @property
    def path(self) -> str:
        return self.pieces[0].path

    def place_of(self, line: int) -> tuple[str, int | None]:
        """The path and the line in the repository."""
        begun = [(piece, start) for piece, start in zip(self.pieces, self.starts, strict=False) if start <= line]
        return (begun[-1][0].path, line - begun[-1][1] + 1) if begun else (self.path, None)

    @property
    def statements(self) -> list[Statement]:
        return split_statements(self.file.text)


def from_files(migrations: Mapping[Piece, MigrationFile]) -> Iterator[MigrationScript]:
    """A script for each file, or for each run of files that their tool applies in one transaction."""
    for tool, run in itertools.groupby(migrations, lambda piece: migrations[piece].tool):
        scripts = [_from_file(piece, migrations[piece]) for piece in run]
        yield from [_in_one_transaction(scripts)] if tool.shares_transaction and len(scripts) > 1 else scripts


def _from_file(piece: Piece, migration: MigrationFile) -> MigrationScript:
    down = migration.tool.down(migration.file)
    return MigrationScript([piece], as_its_tool_sends(migration), down if down and down.statements else None, [1])


def _in_one_transaction(scripts: Sequence[MigrationScript]) -> MigrationScript:
    files = [script.file for script in scripts]
    starts = list(itertools.accumulate((file.text.count("\n") + 1 for file in files[:-1]), initial=1))
    statements = (
        replace(each, line=each.line + start - 1)
        for file, start in zip(files, starts, strict=True)
        for each in file.statements
        if not each.is_added
    )
    how = files[0].sending.how if files[0].sending else ""
    joined = SqlFile(
        " + ".join(file.name for file in files),
        "\n".join(file.text for file in files),
        Sending(tuple(one_by_one(statements, transaction=True)), how),
        tuple(needed for file in files for needed in file.needs),
    )
    way_back = "those of one transaction are not run" if any(script.way_back for script in scripts) else None
    return MigrationScript([piece for script in scripts for piece in script.pieces], joined, way_back, starts)


def as_sent(evidence: Evidence, migrations: Mapping[Piece, MigrationFile]) -> MigrationScript:
    """Run the patched code's migrate command on the base's database, and keep what changes it."""
    prepared, change = evidence.prepared, evidence.context.change
    if not (command := prepared.project.migrate):
        not_found = "No command that applies migrations was found. Set `migrate` in .querywright.toml."
        raise QuerywrightError(prepared.project.schema_failure or not_found)
    with fresh_copy(change.patched) as root, prepared.test_env(change.base, root=root) as test_env:
        sent = _sent_by(command, test_env, evidence)
        heard = "\n".join(each.sql.text for each in sent if not each.sql.is_read)
        for migration in migrations.values():
            if migration.tool.recorded_as(migration.file) not in heard:
                raise QuerywrightError(f"`{command}` did not apply {migration.path}.")
        way_back = _way_back(command, list(migrations.values()), test_env, evidence)
    coded = [piece for piece, migration in migrations.items() if migration.tool.runs_code(migration.file)]
    return MigrationScript(list(migrations), _script(sent), way_back, coded=coded)


def _way_back(
    command: str, migrations: list[MigrationFile], test_env: TestEnvironment, evidence: Evidence
) -> SqlFile | str | None:
    undos = (tool.undo(command, [each.file for each in migrations if each.tool is tool]) for tool in TOOLS)
    if not (undo := next(filter(None, undos), None)):
        return None
    try:
        return undo.obstacle or _script(_sent_by(undo.command, test_env, evidence))
    except QuerywrightError as error:
        return str(error)


def _sent_by(command: str, test_env: TestEnvironment, evidence: Evidence) -> Sequence[Sent]:
    test_env.forget_statements()
    if not (done := test_env.run(f"set -e\n{command}", evidence.seconds())).ok:
        raise QuerywrightError(f"`{command}` failed ({done.ending}): {tail(done.output.strip(), 300)}")
    if (traffic := Traffic.of(test_env.received(), [], [])).cut_off:
        raise QuerywrightError(f"`{command}` sent more statements than can be read.")
    return traffic.sent


def _script(sent: Sequence[Sent]) -> SqlFile:
    changing = set(filter(_changes_something, sent))
    framed = {each.transaction for each in changing}
    kept = [s for s in sent if s in changing or (s.sql.kind in _FRAMING and s.transaction and s.transaction in framed)]
    return SqlFile("what it sent", "".join(f"{one.sql.text};\n" for one in kept))


def _changes_something(sent: Sent) -> bool:
    """Apart from the framework's own records, such as Django's list of migrations and its permissions."""
    sql = sent.sql
    if any(tool.keeps_records_in(table) for tool in TOOLS for table in sql.tables):
        return sent.defines
    if sql.is_read:
        # A function that is called for its effect, such as `setval`, has no table to be read from.
        return not sql.tables and not _ASKS_THE_SERVER.search(sql.shape)
    return sql.kind not in (*_FRAMING, "rollback", "show", "declare", "fetch", "close", "deallocate") or sent.defines
