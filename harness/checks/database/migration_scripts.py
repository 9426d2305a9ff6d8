"""A new migration as the statements that a deploy would send, forwards and backwards."""

import ast
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from harness.checks.database.evidence import Evidence
from harness.core.errors import QuerywrightError
from harness.core.text import tail
from harness.databases.script import Statement, split_statements
from harness.databases.sql_files import SqlFile, up_part
from harness.languages.piece import Piece
from harness.project import Bench
from harness.sql.python_source import parse
from harness.sql.traffic import Sent, Traffic
from harness.workspace.copies import fresh_copy

# goose, dbmate and sql-migrate run a file in a transaction unless it opts out, and Flyway unless it cannot.
_RUN_IN_A_TRANSACTION = re.compile(r"(?i)--\s*(?:\+goose|\+migrate|migrate:)\s*up\b|^V[\d._]+__")
_OPTS_OUT = re.compile(r"(?i)NO\s?TRANSACTION|transaction:false|\bCONCURRENTLY\b")
_FRAMING = ("begin", "start", "commit", "savepoint", "release", "set", "lock")
_ASKS_THE_SERVER = re.compile(r"^select \?$|\b(?:version|current_\w+|set_config|pg_\w+|\w+_version)\b")
_REVISION = re.compile(r"""(?m)^revision\b.*?=\s*["']([^"']+)""")
_ALEMBIC_UPGRADE = re.compile(r"(?m)^(.*\b(?:alembic|db)\b.*?) upgrade\b.*")


@dataclass(frozen=True)
class MigrationScript:
    pieces: Sequence[Piece]
    """Several for a framework's migrations, which one command applies."""
    file: SqlFile
    single_transaction: bool = False
    way_back: SqlFile | str | None = None
    """What undoes it, or why that could not be had. None if it has no way back of its own."""

    @property
    def path(self) -> str:
        return self.pieces[0].path

    @property
    def statements(self) -> list[Statement]:
        return split_statements(self.file.text)


def from_file(piece: Piece, text: str) -> MigrationScript:
    text = text.replace("\r\n", "\n")
    wrapped = _RUN_IN_A_TRANSACTION.search(text) or _RUN_IN_A_TRANSACTION.match(PurePosixPath(piece.path).name)
    up = up_part(SqlFile(piece.path, text))
    down = "\n".join("" if kept else line for line, kept in zip(text.split("\n"), up.text.split("\n"), strict=True))
    way_back = SqlFile(piece.path, down) if split_statements(down) else None
    return MigrationScript([piece], up, bool(wrapped) and not _OPTS_OUT.search(text), way_back)


def as_sent(evidence: Evidence, pieces: Sequence[Piece]) -> MigrationScript:
    """Run the patched code's migrate command on the base's database, and keep what changes it."""
    workshop, change = evidence.workshop, evidence.trial.change
    if not (command := workshop.project.migrate):
        raise QuerywrightError("No command that applies migrations was found. Set `migrate` in .querywright.toml.")
    sources = {piece.path: change.patched.text(piece.path) for piece in pieces}
    with fresh_copy(change.patched) as root, workshop.bench(change.base, root=root) as bench:
        sent = _sent_by(command, bench, evidence)
        heard = "\n".join(each.sql.text for each in sent if not each.sql.is_read)
        for path, source in sources.items():
            revision = _REVISION.search(source)
            if (revision[1] if revision else PurePosixPath(path).stem) not in heard:
                raise QuerywrightError(f"`{command}` did not apply {path}.")
        way_back = _way_back(command, list(sources.values()), bench, evidence)
    return MigrationScript(pieces, _script(sent), way_back=way_back)


def _way_back(command: str, sources: list[str], bench: Bench, evidence: Evidence) -> SqlFile | str | None:
    """Django works out its own, except for the SQL and code that it is given."""
    if any(re.search(r"\bRunSQL\(", source) for source in sources):
        is_given = any(_gives_reverse_sql(source) for source in sources)
        return "its reverse SQL is not run" if is_given else None
    if not any(re.search(r"(?s)\bdef downgrade\b.*\bop\.", source) for source in sources):
        return None
    if not (upgrade := _ALEMBIC_UPGRADE.search(command)):
        return "no command for its downgrade was found"
    try:
        return _script(_sent_by(f"{upgrade[1]} downgrade -- -{len(sources)}", bench, evidence))
    except QuerywrightError as error:
        return str(error)


def _gives_reverse_sql(source: str) -> bool:
    for node in ast.walk(parse(source)):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("RunSQL"):
            given = itertools.chain(node.args[1:2], (each.value for each in node.keywords if each.arg == "reverse_sql"))
            if any(not ast.unparse(each).endswith("noop") for each in given):
                return True
    return False


def _sent_by(command: str, bench: Bench, evidence: Evidence) -> Sequence[Sent]:
    bench.forget_statements()
    if not (done := bench.run(f"set -e\n{command}", evidence.seconds())).ok:
        raise QuerywrightError(f"`{command}` failed ({done.ending}): {tail(done.output.strip(), 300)}")
    if (traffic := Traffic.of(bench.received(), [], [])).cut_off:
        raise QuerywrightError(f"`{command}` sent more statements than can be read.")
    return traffic.sent


def _script(sent: Sequence[Sent]) -> SqlFile:
    changing = set(filter(_changes_something, sent))
    framed = {each.transaction for each in changing}
    kept = [s for s in sent if s in changing or (s.sql.verb in _FRAMING and s.transaction and s.transaction in framed)]
    return SqlFile("what it sent", "".join(f"{one.sql.text};\n" for one in kept))


def _changes_something(sent: Sent) -> bool:
    """Apart from the framework's own records, such as Django's list of migrations and its permissions."""
    sql = sent.sql
    if any(table.startswith(("django_", "auth_permission", "alembic_version")) for table in sql.tables):
        return sent.defines
    if sql.is_read:
        # A function that is called for its effect, such as `setval`, has no table to be read from.
        return not sql.tables and not _ASKS_THE_SERVER.search(sql.shape)
    return sql.verb not in (*_FRAMING, "rollback", "show", "declare", "fetch", "close", "deallocate") or sent.defines
