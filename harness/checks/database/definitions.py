"""Every view and function that a migration or a schema file defines anew goes through `compare`."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from harness.checks.database.comparisons import Comparisons
from harness.checks.database.evidence import Evidence
from harness.checks.database.queries import located
from harness.checks.trial import Result
from harness.databases.sql_files import SqlFile, goes_forward, migration_order, up_part
from harness.sql.static_pairs import definitions_in, pair_definitions
from harness.sql.texts import SqlText, script_texts, within_migrations

NAME = "views and functions"


def check_definitions(evidence: Evidence) -> Iterator[Result]:
    pieces = [p for p in evidence.pieces if p.kind in ("migration", "schema") and any(t.defines for t in p.sql_after)]
    if not pieces:
        return
    base, files = evidence.trial.change.base, {file.path: file for file in evidence.trial.production}
    paths = sorted(evidence.workshop.schema_paths(base), key=lambda path: migration_order(PurePosixPath(path)))
    earlier = definitions_in(text for path in paths for text in _applied(path, base.text(path)))
    comparisons = Comparisons(evidence)
    for piece in pieces:
        file = files[piece.path]
        for pair in pair_definitions(file, earlier, _applied(file.path, file.after)).pairs:
            comparisons.record(located(pair, evidence), [piece], vouches=False)
            evidence.compared_definitions.add(pair.defines)
    yield comparisons.result(NAME)


def _applied(path: str, text: str) -> list[SqlText]:
    if not (path.endswith(".sql") and goes_forward(within_migrations(path))):
        return []
    return script_texts(up_part(SqlFile(path, text)).text)
