"""Every new migration goes through `rehearse`. A framework's is taken as the statements that it really sends."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from harness.checks.database.deploys import who_breaks
from harness.checks.database.evidence import Evidence
from harness.checks.database.schemas import Place
from harness.checks.trial import REHEARSAL, Result
from harness.core.errors import QuerywrightError
from harness.core.records import Check, Engine, Finding
from harness.core.rehearsal import Hazard, Rehearsal, StatementEffect
from harness.core.text import counted, listed, one_line, tail
from harness.databases.postgres import Postgres
from harness.databases.psql import SqlError
from harness.databases.schema import load_postgres_schema
from harness.databases.sql_files import SqlFile, goes_forward, migration_order, up_part
from harness.evidence.rehearse import rehearse
from harness.project.schemas import is_clickhouse_sql
from harness.report.rehearsal import hazard_lines
from harness.sql.texts import is_migration, within_migrations
from harness.sql.traffic import Sent, Traffic
from harness.workspace.change import FileChange
from harness.workspace.copies import fresh_copy

_SHARE_OF_TIME = 0.5
_LEAST_SECONDS = 2
# goose, dbmate and sql-migrate run a file in a transaction unless it opts out, and Flyway unless it cannot.
_RUN_IN_A_TRANSACTION = re.compile(r"(?i)--\s*(?:\+goose|\+migrate|migrate:)\s*up\b|^V[\d._]+__")
_OPTS_OUT = re.compile(r"(?i)NO\s?TRANSACTION|transaction:false|\bCONCURRENTLY\b")
_RUNS_CODE = re.compile(r"\bRunPython\b|\bget_bind\(")
_FRAMING = ("begin", "start", "commit", "savepoint", "release", "set", "lock")


@dataclass(frozen=True)
class _Migration:
    path: str
    file: SqlFile
    single_transaction: bool = False


def check_migrations(evidence: Evidence) -> Iterator[Result]:
    change, project, name = evidence.trial.change, evidence.workshop.project, evidence.name(REHEARSAL)
    files = [f for f in evidence.trial.production if is_migration(f.path) and project.holds(f.path)]
    if edited := [file.path for file in files if file.path in change.base.files]:
        yield Result.skipped(
            name, f"{listed(edited)} is an existing migration, which deployed databases will not run again."
        )
        return
    forward = (file for file in files if goes_forward(within_migrations(file.path)))
    new = [file for file in forward if up_part(SqlFile(file.path, file.after)).text.strip()]
    new.sort(key=lambda file: migration_order(PurePosixPath(file.path)))
    if not new:
        return
    try:
        if any(_is_for_clickhouse(file, project.engines) for file in new):
            yield _rehearse_on_clickhouse(evidence, new)
            return
        scripts = [_from_file(file.path, file.after) for file in new if file.path.endswith(".sql")]
        if programs := [file.path for file in new if file.path.endswith(".py")]:
            scripts.append(_as_sent(evidence, programs))
        result = _rehearse_all(evidence, scripts)
    except QuerywrightError as error:
        yield Result.skipped(name, f"{listed([file.path for file in new])}: {one_line(str(error))}")
        return
    coded = [file.path for file in new if _RUNS_CODE.search(file.after)]
    gaps = [f"{listed(coded)} runs Python, and only what that sent to empty tables was rehearsed."] if coded else []
    yield Result(result.check, result.findings, [*result.gaps, *gaps])


def _from_file(path: str, text: str) -> _Migration:
    wrapped = _RUN_IN_A_TRANSACTION.search(text) or _RUN_IN_A_TRANSACTION.match(path.rpartition("/")[2])
    file = up_part(SqlFile(path, text.replace("\r\n", "\n")))
    return _Migration(path, file, single_transaction=bool(wrapped) and not _OPTS_OUT.search(text))


def _as_sent(evidence: Evidence, paths: list[str]) -> _Migration:
    """Run the patched code's migrate command on the base's database, and keep what changes it."""
    workshop, change = evidence.workshop, evidence.trial.change
    if not (command := workshop.project.migrate):
        raise QuerywrightError("No command that applies migrations was found. Set `migrate` in .querywright.toml.")
    with fresh_copy(change.patched) as root, workshop.bench(change.base, root=root) as bench:
        done = bench.run(f"set -e\n{command}", evidence.trial.seconds_left / 3)
        sent = Traffic.of(bench.received(), [], []).sent
    evidence.postpone(done.seconds)
    if not done.ok:
        raise QuerywrightError(f"`{command}` failed on the base's database: {tail(done.output, 300)}")
    changing = [each for each in sent if _changes_something(each)]
    framed = {each.transaction for each in changing}
    kept = [s for s in sent if s in changing or (s.sql.verb in _FRAMING and s.transaction and s.transaction in framed)]
    return _Migration(paths[0], SqlFile("what it sent", "".join(f"{one.sql.text};\n" for one in kept)))


def _changes_something(sent: Sent) -> bool:
    """Apart from the framework's own records, such as Django's list of migrations and its permissions."""
    own_records = any(table.startswith(("django_", "auth_permission")) for table in sent.sql.tables)
    return sent.defines or (sent.is_query and not sent.sql.is_read and not own_records)


def _rehearse_all(evidence: Evidence, scripts: list[_Migration]) -> Result:
    place = evidence.schemas.new_postgres(evidence.trial.change.base)
    assert isinstance(place.server, Postgres)
    findings, gaps, rehearsals = [], [], []
    for index, script in enumerate(scripts):
        if (seconds := evidence.seconds_left * _SHARE_OF_TIME / (len(scripts) - index)) < _LEAST_SECONDS:
            raise QuerywrightError("There was no time left.")
        if not script.file.text.strip():
            continue
        seen = rehearse(
            place.server, place.database, script.file, seconds=seconds, single_transaction=script.single_transaction
        )
        rehearsals.append(seen)
        gaps += [f"On {script.path}: {gap}" for gap in seen.gaps]
        if script is not scripts[-1]:
            load_postgres_schema(place.server, place.database, [script.file])
        statements = {effect.line: effect.sql for effect in seen.statements}
        hazards = _with_callers(evidence, place, seen, script.file if script is scripts[-1] else None)
        findings += [_finding(script, hazard, statements.get(hazard.line, "")) for hazard in hazards]
    detail = _summary([script.path for script in scripts], rehearsals)
    return Result(
        Check(name=evidence.name(REHEARSAL), outcome="failed" if findings else "passed", detail=detail), findings, gaps
    )


def _is_for_clickhouse(file: FileChange, engines: Sequence[Engine]) -> bool:
    return "postgresql" not in engines or is_clickhouse_sql(file.after) or "clickhouse" in file.path


def _rehearse_on_clickhouse(evidence: Evidence, new: list[FileChange]) -> Result:
    """All the files at once, since a view and its backfill are often two."""
    from harness.evidence.rehearse.clickhouse import rehearse_clickhouse  # slow to load

    engines = evidence.workshop.project.engines
    if "clickhouse" not in engines:
        raise QuerywrightError("The project has no database to rehearse it on.")
    if not all(file.path.endswith(".sql") and _is_for_clickhouse(file, engines) for file in new):
        raise QuerywrightError(
            "ClickHouse's migrations can be rehearsed only as SQL files, with no others beside them."
        )
    scripts = [_from_file(file.path, file.after) for file in new]
    place = evidence.schemas.place(evidence.trial.change.base, "clickhouse")
    assert not isinstance(place.server, Postgres)
    with evidence.searching(_SHARE_OF_TIME) as (seconds, _):
        rehearsals = rehearse_clickhouse(place.server, place.database, [script.file for script in scripts], seconds)
    findings = [
        _finding(script, hazard, next((each.sql for each in seen.statements if each.line == hazard.line), ""))
        for script, seen in zip(scripts, rehearsals, strict=True)
        for hazard in seen.hazards
    ]
    paths, last = listed([script.path for script in scripts]), rehearsals[-1]
    found = _what_was_found(rehearsals)
    detail = f"{paths} ran on ClickHouse, on {counted(last.data_sets, 'data set')}: {found}. Locks were not observed."
    check = Check(name=evidence.name(REHEARSAL), outcome="failed" if findings else "passed", detail=detail)
    return Result(check, findings, [f"On {paths}: {gap}" for gap in last.gaps])


def _with_callers(evidence: Evidence, place: Place, seen: Rehearsal, unapplied: SqlFile | None) -> list[Hazard]:
    """Its hazards. One that breaks callers also says whose, unless the migration fails on the schema's own rows."""
    assert isinstance(place.server, Postgres)
    if "breaks_callers" not in seen.kinds:
        return seen.hazards
    try:
        load_postgres_schema(place.server, place.database, [unapplied] if unapplied else [])
    except SqlError:
        return seen.hazards
    with place.server.connect(place.database) as migrated:
        return [
            hazard.model_copy(update={"message": f"{hazard.message} {who_breaks(hazard, evidence.captures, migrated)}"})
            if hazard.kind == "breaks_callers"
            else hazard
            for hazard in seen.hazards
        ]


def _summary(paths: list[str], rehearsals: list[Rehearsal]) -> str:
    """What ran, on what, and what was seen."""
    effects = [effect for each in rehearsals for effect in each.statements]
    data_sets = counted(sum(each.data_sets for each in rehearsals), "generated data set")
    found = _what_was_found(rehearsals)
    seen = {
        "Scanned": [_under_its_lock(table, effect) for effect in effects for table in effect.scanned],
        "Rewritten": [_under_its_lock(table, effect) for effect in effects for table in effect.rewritten],
        "Locks held at some point": [lock.mode for effect in effects for lock in effect.locks],
    }
    facts = " ".join(f"{label}: {listed(list(dict.fromkeys(names)), 8) or 'none'}." for label, names in seen.items())
    return f"{counted(len(effects), 'statement')} of {listed(paths)} ran on {data_sets}: {found}. {facts}"


def _what_was_found(rehearsals: list[Rehearsal]) -> str:
    hazards = sum(len(each.hazards) for each in rehearsals)
    found = counted(hazards, "hazard") if hazards else "no hazard found"
    return found if all(each.complete for each in rehearsals) else f"{found} before time ended the search"


def _under_its_lock(table: str, effect: StatementEffect) -> str:
    return next((f"{table} under {lock.mode}" for lock in effect.locks if lock.table == table), table)


def _finding(script: _Migration, hazard: Hazard, statement: str) -> Finding:
    return Finding(
        kind=hazard.kind,
        path=script.path,
        line=hazard.line if script.file.name == script.path else None,
        message=hazard.message,
        witness="\n".join(filter(None, [hazard.rows.rstrip(), statement and f"{statement};", hazard.caller])),
        illustration="\n".join([*([f"{one_line(statement)};"] if statement else []), *hazard_lines(hazard)]),
    )
