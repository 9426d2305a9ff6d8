"""One comparison of two statements, and its witnesses as findings."""

from collections.abc import Sequence

from harness.checks.database.schemas import Place
from harness.core.comparison import Comparison, Witness
from harness.core.records import Finding
from harness.core.text import clip
from harness.databases.postgres import Postgres
from harness.databases.sql_files import SqlFile
from harness.evidence.compare import Limits, Query, compare_clickhouse, compare_postgres
from harness.report.comparison import witness_lines

LEAST_SECONDS = 1.0
_MOST_SECONDS = 15.0
_STATEMENT_CHARACTERS = 3000


def compare_at(place: Place, before: SqlFile, after: SqlFile, seconds: float) -> Comparison:
    limits = Limits(seconds=min(_MOST_SECONDS, max(LEAST_SECONDS, seconds)))
    if isinstance(place.server, Postgres):
        return compare_postgres(place.server, place.database, Query(before), Query(after), limits)
    return compare_clickhouse(place.server, place.database, Query(before), Query(after), limits)


def finding_of(witness: Witness, kind: str, path: str | None, message: str, statements: Sequence[str]) -> Finding:
    sides = ("reference" if kind == "reference" else "before", "after")
    return Finding(
        kind=kind,
        path=path,
        message=message,
        witness=witness.sql,
        illustration="\n".join(witness_lines(witness, sides)).strip("\n"),
        statements=[clip(statement.strip(), _STATEMENT_CHARACTERS) for statement in statements],
    )
