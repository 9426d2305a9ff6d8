"""One comparison of two statements, and its witnesses as findings."""

import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from harness.checks.database.consequence import ORDER_LOST
from harness.checks.database.schemas import Schemas
from harness.checks.pairing.changes import fragments, holds_all
from harness.checks.pairing.pair import Pair
from harness.core.comparison import Comparison
from harness.core.details import RowDetails
from harness.core.errors import QuerywrightError
from harness.core.kinds import FindingKind
from harness.core.records import Engine, Finding
from harness.core.text import clip
from harness.dialects.database import Database
from harness.dialects.errors import SqlError
from harness.evidence.compare.entry import compare
from harness.evidence.compare.orderings import is_ordered
from harness.evidence.compare.queries import CompareOptions, QuerySource
from harness.sql.files import SqlFile
from harness.sql.parse import parse
from harness.workspace.change import Change

BASE = "the base"
"""The name of the file in errors about that side's statement."""
_ON_PATCHED_SCHEMA = "Both ran on the patched schema, so `before` may not be what the base gives on its own."
_ON_BASE_SCHEMA = "Both ran on the base's schema, so `after` may not be what the patch gives on its own."
_STATEMENT_CHARACTERS = 3000
_CONTEXT_CHARACTERS = 300
_BESIDE_A_VALUE = 80
_VALUE = re.compile(r"(?i)('[^']*'|(?<![\w\"])\$?\d[\d.]*|%(?:\(\w+\))?s|(?<!:):\w+|\b(?:true|false|null)\b)")
_MOST_RUNS = 20


def compare_at(
    database: Database, before: SqlFile, after: SqlFile, seconds: float, sent: Sequence[str] = ()
) -> Comparison:
    """`sent` holds `after` as callers sent it, which tells what its parameters are given."""
    limits = CompareOptions(seconds=max(seconds, 0.0))
    return compare(database, QuerySource(before), QuerySource(after, sent=sent), limits)


def compare_strictly(
    database: Database, before: SqlFile, after: SqlFile, seconds: float, sent: Sequence[str] = ()
) -> Comparison:
    deadline = time.monotonic() + seconds

    def against(text: str) -> Comparison:
        return compare_at(database, before, SqlFile(after.name, text), deadline - time.monotonic(), sent)

    return strictly(against, before.text, after.text)


def strictly(against: Callable[[str], Comparison], before: str, after: str) -> Comparison:
    """Also counts it as a difference where `before` settles an order or a pick that `after` leaves to the server.

    `against` compares `before` with a version of `after`.
    """
    comparison = against(after)
    if "order" in comparison.kinds:
        return comparison
    for version in comparison.open_choices or _sorted_at_will(before, after, comparison.engine):
        with suppress(SqlError):
            further = against(version)
            shortfalls = list(dict.fromkeys([*comparison.shortfalls, *further.shortfalls]))
            comparison, found = comparison.model_copy(update={"shortfalls": shortfalls}), further.witnesses
            known = {witness.shape for witness in comparison.witnesses}
            for witness in (witness for witness in found if "order" in witness.kinds and witness.shape not in known):
                lost = witness.model_copy(update={"kinds": ["order"], "summary": ORDER_LOST})
                return comparison.model_copy(update={"witnesses": [*comparison.witnesses, lost]})
    return comparison


def compare_pair(schemas: Schemas, change: Change, pair: Pair, seconds: float) -> Comparison:
    """On the patched schema if the base's statement still runs there, and else on the base's."""
    seen = pair.seen_after
    engines = [seen.sent.received.engine] if seen else schemas.prepared.project.engines
    places = [(change.patched, engine, seen) for engine in engines]
    places += [(change.base, engine, pair.seen_before) for engine in engines if not pair.setup]
    files = SqlFile(BASE, pair.before.text), SqlFile("the patch", pair.after.text)
    errors, sent = [], _as_sent(pair)
    for tree, engine, sighting in places:
        try:
            found = compare_strictly(schemas.database(tree, engine, sighting, pair.setup), *files, seconds, sent)
        except QuerywrightError as error:
            errors.append(error)
            continue
        schema_key = schemas.prepared.schema_key
        if not found.witnesses or pair.setup or schema_key(change.base) == schema_key(change.patched):
            return found
        return _with_caveat(found, _ON_PATCHED_SCHEMA if tree is change.patched else _ON_BASE_SCHEMA)
    raise errors[0]


def _with_caveat(comparison: Comparison, caveat: str) -> Comparison:
    witnesses = [each.model_copy(update={"cause": f"{each.cause} {caveat}".strip()}) for each in comparison.witnesses]
    return comparison.model_copy(update={"witnesses": witnesses})


def _as_sent(pair: Pair) -> list[str]:
    """The runs of a query that stands in a file, with their values."""
    traffic = pair.seen_after.traffic.sent if pair.path and pair.seen_after else []
    pieces = fragments(pair.after.text)
    runs = dict.fromkeys(each.sql.text for each in traffic if holds_all(each.text, pieces))
    return list(runs)[:_MOST_RUNS]


def _sorted_at_will(before: str, after: str, engine: Engine) -> list[str]:
    if is_ordered(before, engine) and not is_ordered(after, engine) and parse(after, engine).is_read:
        return [
            f"SELECT * FROM (\n{after.rstrip().removesuffix(';')}\n) AS unsorted ORDER BY 1 {way}"
            for way in ("DESC", "ASC")
        ]
    return []


def finding_of(
    details: RowDetails,
    kind: FindingKind,
    place: tuple[str | None, int | None],
    message: str,
    statements: Sequence[str],
) -> Finding:
    return Finding(
        kind=kind,
        path=place[0],
        line=place[1],
        message=message,
        witness=details.witness.sql,
        details=details,
        statements=_fitted([statement.strip() for statement in statements]),
    )


def _fitted(statements: list[str]) -> list[str]:
    """Long statements lose what they share before anything else, and the values in it last, since those decide."""
    if max(map(len, statements)) > _STATEMENT_CHARACTERS:
        start = max(len(os.path.commonprefix(statements)) - _CONTEXT_CHARACTERS, 0)  # noqa: RUF071 (no paths)
        parts = _VALUE.split(statements[0][:start])
        folded = "".join(part if index % 2 else _folded(part) for index, part in enumerate(parts))
        statements = [folded + each[start:] for each in statements]
    excess = max(map(len, statements)) - _STATEMENT_CHARACTERS
    shared = len(os.path.commonprefix(statements)) - _CONTEXT_CHARACTERS  # noqa: RUF071 (these are no paths)
    if (start := min(excess, shared)) > 0:
        statements = [f"[... {start:,} characters, the same in both ...]\n{each[start:]}" for each in statements]
    return [clip(each, _STATEMENT_CHARACTERS + _CONTEXT_CHARACTERS) for each in statements]


def _folded(text: str) -> str:
    if (hidden := len(text) - 2 * _BESIDE_A_VALUE) < _BESIDE_A_VALUE:
        return text
    return f"{text[:_BESIDE_A_VALUE]}[... {hidden:,} characters without a value ...]{text[-_BESIDE_A_VALUE:]}"
