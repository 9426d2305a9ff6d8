"""A new migration as the statements that a deploy would send, each with its place in the repository."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from harness.dialects.objects import bare_name
from harness.languages.piece import Piece
from harness.migrations import MigrationFile, as_its_tool_sends
from harness.migrations.sending import one_by_one
from harness.sql.files import Sending, SqlFile
from harness.sql.parse import Sql, parse_any
from harness.sql.script import Statement, split_statements


@dataclass(frozen=True)
class Place:
    piece: Piece
    line: int | None


@dataclass(frozen=True)
class Step:
    """One statement of a migration."""

    sql: Sql
    place: Place


@dataclass(frozen=True)
class MigrationScript:
    pieces: Sequence[Piece]
    """Several where one command or one transaction applies them."""
    file: SqlFile
    places: Sequence[Place]
    """For each line of `file`."""

    @classmethod
    def of_file(cls, piece: Piece, file: SqlFile) -> "MigrationScript":
        return cls([piece], file, [Place(piece, line) for line in range(1, file.text.count("\n") + 2)])

    @classmethod
    def of_steps(cls, pieces: Sequence[Piece], steps: Sequence[Step]) -> "MigrationScript":
        places = [step.place for step in steps for _ in step.sql.text.split("\n")]
        return cls(pieces, SqlFile("what it sent", "".join(f"{step.sql.text};\n" for step in steps)), places)

    @property
    def path(self) -> str:
        return self.pieces[0].path

    def place_of(self, line: int) -> Place:
        return self.places[line - 1] if 0 < line <= len(self.places) else Place(self.pieces[0], None)

    @property
    def statements(self) -> list[Statement]:
        return split_statements(self.file.text)

    @property
    def steps(self) -> list[Step]:
        return [Step(parse_any(each.text), self.place_of(each.line)) for each in self.statements]


def from_files(migrations: Mapping[Piece, MigrationFile]) -> Iterator[MigrationScript]:
    """A script for each file, or for each run of files that their tool applies in one transaction."""
    for tool, run in itertools.groupby(migrations, lambda piece: migrations[piece].tool):
        scripts = [MigrationScript.of_file(piece, as_its_tool_sends(migrations[piece])) for piece in run]
        yield from [_in_one_transaction(scripts)] if tool.shares_transaction and len(scripts) > 1 else scripts


def likeliest_step(steps: Iterable[Step], names: Iterable[str], kinds: Sequence[str] = ()) -> Step | None:
    """The last of those that hold most of the names, and of those, one of the `kinds` if there is any."""
    wanted = {bare_name(name) for name in names}

    def fit(step: Step) -> tuple[int, bool]:
        # A block of code is one string to the parser.
        words = step.sql.text.lower() if step.sql.kind == "do" else {word.lower() for word in step.sql.words}
        return sum(name in words for name in wanted), step.sql.kind in kinds

    return max(reversed([step for step in steps if not step.sql.is_read]), key=fit, default=None)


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
    pieces = [piece for script in scripts for piece in script.pieces]
    return MigrationScript(pieces, joined, [place for script in scripts for place in script.places])
