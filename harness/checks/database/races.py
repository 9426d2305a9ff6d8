"""Races each changed read-then-write against itself, using the statements that the code really sent."""

import ast
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.checks.database.captures import Capture
from harness.checks.database.evidence import Evidence
from harness.checks.trial import Result
from harness.core.errors import QuerywrightError
from harness.core.race import Anomaly, Race, Step
from harness.core.records import Check, Finding
from harness.core.text import counted, one_line
from harness.databases.postgres import Postgres
from harness.databases.sql_files import SqlFile
from harness.evidence.race import race
from harness.report.race import anomaly_lines
from harness.sql.python_source import changed_definitions, definitions, parse
from harness.sql.statement import Sql
from harness.sql.units import Unit, read_then_write_units
from harness.workspace.tree import Tree

NAME = "races"
_MOST_UNITS = 3
_MOST_SECONDS = 5.0
_LEAST_SECONDS = 1.5
_ABOUT_CONCURRENCY = re.compile(
    r"(?i)\brac(?:es?|y|ing)\b|concurren|simultaneous|same time|at once|parallel|deadlock|lost update"
)
_READS_THEN_WRITES = re.compile(
    r"(?s)(?=.*\.(?:execute\w*|fetch\w*|save|create|commit)\().*?(?:\bSELECT\b|\.(?:get|first|exists|count|one|scalar\w*|aggregate)\().*"
    r"(?:\bUPDATE\b.*\bSET\b|\bINSERT INTO\b|\bDELETE FROM\b|\.(?:save|create|commit)\()"
)


def check_races(evidence: Evidence) -> Iterator[Result]:
    units = _changed_units(evidence)
    findings: list[Finding] = []
    raced: set[str] = set()
    gaps, outcomes = [], []
    for unit, old in units:
        what = f"`{unit.name}`" if unit.name else "a changed transaction"
        try:
            if len(raced) >= _MOST_UNITS:
                raise QuerywrightError(f"At most {_MOST_UNITS} are raced.")
            outcome = _race(evidence, unit, evidence.trial.change.patched)
            is_harmful = bool(outcome.anomaly and _is_harmful(outcome.anomaly))
            is_old = is_harmful and old and not _ABOUT_CONCURRENCY.search(evidence.trial.task) and _races(evidence, old)
        except QuerywrightError as error:
            gaps.append(f"Not raced: {what}, which reads and then writes. {one_line(str(error))}")
            continue
        raced.add(unit.name or unit.script)
        outcomes.append(outcome)
        gaps += [f"On racing {what}: {gap}" for gap in outcome.gaps]
        if is_old:
            gaps.append(f"Two runs of {what} at once can act on a stale read, as they can on the base.")
        elif outcome.anomaly and is_harmful:
            findings.append(_finding(evidence, what, unit, outcome.anomaly))
        elif outcome.anomaly:
            gaps.append(f"Two runs of {what} at once can read the same row. What the code makes of that was not raced.")
    named = raced | {unit.name for unit, _ in units}
    gaps += [
        f"Not raced: `{name}`, which seems to read and then write." for name in _suspects(evidence) if name not in named
    ]
    check = _check(evidence.name(NAME), outcomes, len(units) - len(outcomes), len(findings)) if outcomes else None
    yield Result(check, findings, gaps)


def _check(name: str, outcomes: Sequence[Race], unraced: int, harmful: int) -> Check:
    if not (schedules := sum(outcome.schedules for outcome in outcomes)):
        return Check(name=name, outcome="skipped", detail="Time ended the search before any schedule was tried.")
    found = counted(harmful, "harmful schedule") if harmful else "no harmful one found"
    detail = f"{counted(len(outcomes), 'captured transaction')} run twice at once, in {schedules:,} schedules: {found}"
    lacking = [] if all(outcome.complete for outcome in outcomes) else ["time ended the search with schedules left"]
    lacking += [f"{counted(unraced, 'transaction')} could not be raced"] if unraced else []
    if lacking and not harmful:
        detail = f"Only partly searched, so a race may remain: {', and '.join(lacking)}. {detail}"
    return Check(name=name, outcome="failed" if harmful else "passed", detail=detail)


def _changed_units(evidence: Evidence) -> list[tuple[Unit, Unit | None]]:
    """Each of the patch's units that the base does not have, with the base's version of it."""

    def of(capture: Capture) -> Iterator[tuple[Unit, Unit | None]]:
        before, after = capture.before, capture.after
        new = read_then_write_units(after, after.shapes - before.shapes)
        if any(unit.name for unit in new) and not before.calls:
            started_at = time.monotonic()
            before = capture.time_before()
            evidence.postpone(time.monotonic() - started_at)
        old = read_then_write_units(before, before.shapes - after.shapes) if new else []
        for unit in new:
            if unit.outline not in {each.outline for each in old} or _ABOUT_CONCURRENCY.search(evidence.trial.task):
                yield replace(unit, rows=capture.rows), next((each for each in old if each.name == unit.name), None)

    found = [pair for capture in evidence.captures for pair in of(capture)]
    return list({unit.outline: (unit, old) for unit, old in reversed(found)}.values())[::-1]


def _race(evidence: Evidence, unit: Unit, tree: Tree) -> Race:
    """From the case's rows first, which make the plainer witness, and then from generated ones."""
    files = [SqlFile(side, unit.script) for side in "AB"]
    for rows in dict.fromkeys([unit.rows, ""]):
        if evidence.seconds_left < _LEAST_SECONDS:
            raise QuerywrightError("There was no time left.")
        place = evidence.schemas.place(tree, "postgresql", unit.sighting, rows)
        assert isinstance(place.server, Postgres)
        outcome = race(place.server, place.database, *files, seconds=min(_MOST_SECONDS, evidence.seconds_left))
        if outcome.anomaly and _is_harmful(outcome.anomaly):
            anomaly = outcome.anomaly.model_copy(update={"rows": f"{rows}\n{outcome.anomaly.rows}".strip()})
            return outcome.model_copy(update={"anomaly": anomaly})
    return outcome


def _races(evidence: Evidence, old: Unit) -> bool:
    anomaly = _race(evidence, old, evidence.trial.change.base).anomaly
    return bool(anomaly and _is_harmful(anomaly))


def _is_harmful(anomaly: Anomaly) -> bool:
    """Replayed statements cannot branch, so a stale read counts only if both sides went on to write on its strength."""
    if anomaly.kind != "outcome":
        return True
    steps = [(step, Sql(step.sql)) for step in anomaly.schedule if not step.implied]
    reads = [step for step, sql in steps if sql.is_query and sql.is_read]
    read_tables = {table for step in reads for table in Sql(step.sql).tables}
    writes = [(step, sql) for step, sql in steps if sql.written_tables & read_tables]
    if any(step.error or step.status.endswith(" 0") for step, _ in writes):
        return False
    return any(not _is_self_contained(sql, reads) for _, sql in writes)


def _is_self_contained(write: Sql, reads: list[Step]) -> bool:
    """An upsert, or an update from the row's own values that no read of just those values came before."""
    if "on conflict" in write.shape:
        return True
    assignments = re.search(r"^update .*? set (.*?)(?: where | returning |$)", write.shape)
    if not assignments:
        return False
    relative = {
        name for name, value in re.findall(r"(\w+) = ([^=]*?)(?= , \w+ =|$)", assignments[1]) if name in value.split()
    }
    guarded = any(name in write.shape.partition(" where ")[2].split() for name in relative)
    return bool(relative) and (guarded or not any(read.columns and set(read.columns) <= relative for read in reads))


def _finding(evidence: Evidence, what: str, unit: Unit, anomaly: Anomaly) -> Finding:
    effect = {
        "outcome": "both write on the strength of the same read",
        "deadlock": "deadlock",
        "error": "raise an error",
    }
    path, line = evidence.trial.place_of(unit.name)
    return Finding(
        kind="race",
        path=path,
        line=line,
        message=f"Two runs of {what} at once can {effect[anomaly.kind]}.",
        witness=f"{anomaly.rows}\n-- Run this in two sessions, in the order shown:\n{unit.script}".strip(),
        illustration="\n".join(anomaly_lines(anomaly)),
    )


def _suspects(evidence: Evidence) -> list[str]:
    """Changed functions whose text reads and then writes."""
    names = []
    for file in evidence.trial.production:
        changed, lines = changed_definitions(file), file.after.split("\n")
        for name, node in definitions(parse(file.after)) if changed else ():
            is_function = not isinstance(node, ast.ClassDef)
            if (
                name in changed
                and is_function
                and _READS_THEN_WRITES.match("\n".join(lines[node.lineno : node.end_lineno]))
            ):
                names.append(node.name)
    return names
