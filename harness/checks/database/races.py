"""Races each changed read-then-write against itself, using the statements that the code really sent.

This is for code that replay cannot call. A long call is not raced, and stays unexamined. A test that wraps the code in
a transaction hides whether production has one. A race that the base has too is only a gap, unless the task is about
concurrency.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlglot import exp

from harness.checks.account import Claim, doubted, found_in
from harness.checks.context import CheckResult
from harness.checks.database.captures import Capture
from harness.checks.database.evidence import Evidence
from harness.checks.pairing.units import LONGEST, Unit, read_then_write_units, undisturbed_calls
from harness.checks.runs import per_database
from harness.core.details import RaceDetails
from harness.core.errors import QuerywrightError
from harness.core.race import Anomaly, Race, ScheduleStep
from harness.core.records import Check, Finding, Outcome
from harness.core.text import counted, one_line
from harness.languages.piece import Piece
from harness.sql.files import SqlFile
from harness.sql.parse import Parsed, parse, parse_any
from harness.workspace.tree import Tree

NAME = "races"
_ABOUT_CONCURRENCY = re.compile(
    r"(?i)\brac(?:es?|y|ing)\b|concurren|simultaneous|same time|at once|parallel|deadlock|lost update"
)
_TRY_IT = "Write out its statements, and try them with `querywright race`."


@per_database
def check(evidence: Evidence) -> Iterator[CheckResult]:
    findings: list[Finding] = []
    claims: list[Claim] = []
    gaps, outcomes = [], []
    for unit, old in _changed_units(evidence):
        what, pieces = f"`{unit.name}`" if unit.name else "a changed transaction", evidence.suspects(unit.sighting)
        if _was_raced(evidence, pieces) and not _ABOUT_CONCURRENCY.search(evidence.context.task):
            continue
        try:
            if len(unit.statements) > LONGEST:
                raise QuerywrightError(f"It sends more than the limit of {LONGEST} statements.")
            outcome = _race(evidence, unit, evidence.context.change.patched)
            is_harmful = bool(outcome.anomaly and _is_harmful(outcome.anomaly))
            is_old = (
                is_harmful and old and not _ABOUT_CONCURRENCY.search(evidence.context.task) and _races(evidence, old)
            )
        except QuerywrightError as error:
            claims += doubted(pieces, f"It reads and then writes, and was not raced: {one_line(str(error))}", _TRY_IT)
            continue
        outcomes.append(outcome)
        gaps += [f"On racing {what}: {caveat}" for caveat in outcome.caveats]
        if outcome.shortfalls:
            claims += doubted(pieces, f"The search for a race fell short: {outcome.shortfalls[0]}", _TRY_IT)
        if is_old:
            gaps.append(f"Two runs of {what} at once can act on a stale read, as they can on the base.")
        elif outcome.anomaly and is_harmful:
            findings.append(_finding(what, unit, outcome.anomaly, pieces))
        elif outcome.anomaly:
            gaps.append(f"Two runs of {what} at once can read the same row. What the code makes of that was not raced.")
    raced = {claim.piece for claim in claims} | _observed(evidence)
    raced |= {piece for piece in evidence.senders if _was_raced(evidence, [piece])}
    unseen = [piece for piece in evidence.senders if _reads_then_writes(piece) and piece not in raced]
    claims += doubted(unseen, "It reads and then writes, and no test gave a call to race.", "Add a test that calls it.")
    check = _check(evidence.name(NAME), outcomes, len(findings)) if outcomes else None
    yield CheckResult(check, findings, gaps, claims=claims)


def _was_raced(evidence: Evidence, pieces: Sequence[Piece]) -> bool:
    """By replay, whose calls can branch on what they read."""
    replays = evidence.replays
    is_whole = not any(call.replay.unraced for call in replays.calls if call.piece in pieces)
    return (is_whole and all(map(replays.has_entered, pieces))) or any(replays.has_found("race", p) for p in pieces)


def _check(name: str, outcomes: Sequence[Race], harmful: int) -> Check:
    schedules, is_whole = sum(each.schedules for each in outcomes), all(each.complete for each in outcomes)
    found = counted(harmful, "harmful schedule") if harmful else "no harmful one found"
    detail = f"{counted(len(outcomes), 'captured transaction')} run twice at once, in {schedules:,} schedules: {found}"
    outcome: Outcome = "failed" if harmful else "passed" if is_whole else "skipped"
    return Check(name=name, outcome=outcome, detail=detail if is_whole else f"{detail} in a search that fell short")


def _changed_units(evidence: Evidence) -> list[tuple[Unit, Unit | None]]:
    """Each of the patch's units that the base does not have, with the base's version of it."""

    def of(capture: Capture) -> Iterator[tuple[Unit, Unit | None]]:
        before, after = capture.before, capture.after
        new = read_then_write_units(after, after.shapes - before.shapes)
        old = read_then_write_units(before, before.shapes - after.shapes) if new else []
        for unit in new:
            versions = [each for each in old if each.name == unit.name]
            if unit.key not in {each.key for each in old} or _ABOUT_CONCURRENCY.search(evidence.context.task):
                nearest = max(versions, key=lambda each: len(set(each.outline) & set(unit.outline)), default=None)
                yield replace(unit, rows=capture.rows), nearest

    found = [pair for capture in evidence.captures for pair in of(capture)]
    shortest: dict[tuple[str, ...], tuple[Unit, Unit | None]] = {}
    for unit, old in sorted(found, key=lambda pair: len(pair[0].statements)):
        shortest.setdefault(unit.key, (unit, old))
    return list(shortest.values())


def _race(evidence: Evidence, unit: Unit, tree: Tree) -> Race:
    """From the case's rows first, which make the plainer witness, and then from generated ones."""
    files = [SqlFile(side, unit.script) for side in "AB"]
    for rows in dict.fromkeys([unit.rows, ""]):
        place = evidence.schemas.database(tree, unit.sighting.sent.received.engine, unit.sighting, rows)
        outcome = place.race(files[0], files[1], evidence.seconds(), _is_harmful)
        if outcome.anomaly and _is_harmful(outcome.anomaly):
            anomaly = outcome.anomaly.model_copy(update={"rows": f"{rows}\n{outcome.anomaly.rows}".strip()})
            return outcome.model_copy(update={"anomaly": anomaly})
    return outcome


def _races(evidence: Evidence, old: Unit) -> bool:
    anomaly = _race(evidence, old, evidence.context.change.base).anomaly
    return bool(anomaly and _is_harmful(anomaly))


def _is_harmful(anomaly: Anomaly) -> bool:
    """Replayed statements cannot branch, so a stale read counts only if both sides went on to write on its strength."""
    if anomaly.kind != "outcome":
        return True
    steps = [
        (step, sql) for step in anomaly.schedule if not step.implied and isinstance(sql := parse(step.sql), Parsed)
    ]
    reads = [(step, sql) for step, sql in steps if sql.is_query and sql.is_read]
    read_tables = {table for _, sql in reads for table in sql.tables}
    writes = [(step, sql) for step, sql in steps if sql.writes & read_tables]
    if any(step.error or step.status.endswith(" 0") for step, _ in writes):
        return False
    return any(not _is_self_contained(sql, reads) for _, sql in writes)


def _is_self_contained(write: Parsed, reads: list[tuple[ScheduleStep, Parsed]]) -> bool:
    """Whether the write is right however stale the reads before it were.

    An upsert is, unless it overwrites a column that was read. An update is if it starts from the row's own values,
    unless a read of just those values came before and its WHERE does not check them again.
    """
    if not (change := write.upsert or write.tree.find(exp.Update)):
        return False
    assigned = [(column.name.lower(), each) for each in change.expressions for column in each.this.find_all(exp.Column)]
    relative = {name for name, assignment in assigned if name in _own_columns(assignment.expression)}
    if isinstance(change, exp.OnConflict):
        selected = {name for _, sql in reads for scope in sql.scopes for name in _own_columns(*scope.node.expressions)}
        overwritten = {name for name, _ in assigned} - relative
        return overwritten.isdisjoint(selected.union(*(step.columns for step, _ in reads)))
    guarded = (where := change.args.get("where")) and relative & _own_columns(where)
    return bool(relative and (guarded or not any(step.columns and set(step.columns) <= relative for step, _ in reads)))


def _own_columns(*nodes: exp.Expr) -> set[str]:
    """Without those of EXCLUDED, which holds the values that the caller sent."""
    columns = (column for node in nodes for column in node.find_all(exp.Column))
    return {column.name.lower() for column in columns if column.table.lower() != "excluded"}


def _finding(what: str, unit: Unit, anomaly: Anomaly, pieces: Sequence[Piece]) -> Finding:
    effect = {
        "outcome": "both act on the same read, so that one misses what the other wrote",
        "deadlock": "deadlock",
        "error": "raise an error",
    }
    message = f"Two runs of {what} at once can {effect[anomaly.kind]}."
    witness = f"{anomaly.rows}\n-- Run this in two sessions, in the order shown:\n{unit.script}".strip()
    return found_in(pieces, "race", message, witness, " ".join(unit.key), RaceDetails(anomaly=anomaly))


def _observed(evidence: Evidence) -> set[Piece]:
    """The pieces of which a call was seen by itself, so that its statements are known."""
    calls = {(c.path, c.line): c for capture in evidence.captures for c in undisturbed_calls(capture.after)}
    return {piece for call in calls.values() for piece in evidence.called(call)}


def _reads_then_writes(piece: Piece) -> bool:
    """By the SQL that stands in a function."""
    texts = [parse_any(each.text) for each in piece.sql_after] if piece.kind == "function" else []
    return any(a.is_read and a.tables & b.writes for a, b in itertools.combinations(texts, 2))
