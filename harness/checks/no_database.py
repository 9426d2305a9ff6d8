"""A change that needs a database, in a project that has none to run it on, is not examined."""

from collections.abc import Iterator

from harness.checks.context import QUERIES, CheckResult
from harness.checks.runs import Runs
from harness.languages.piece import Piece

_REMEDY = "See with `querywright doctor` what was detected, and set `engine` in .querywright.toml."


def check(runs: Runs) -> Iterator[CheckResult]:
    for suite in (suite for suite in runs.suites if not suite.prepared.project.engines):
        uses_one = bool(suite.prepared.project.databases)
        if pieces := [piece for piece in runs.context.code_of(suite) if uses_one or _changes_sql(piece)]:
            yield CheckResult.skipped(QUERIES, "The project has no database to run the change on.", pieces, _REMEDY)


def _changes_sql(piece: Piece) -> bool:
    texts = [[each.text for each in side] for side in (piece.sql_before, piece.sql_after)]
    return texts[0] != texts[1] or piece.kind == "migration"
