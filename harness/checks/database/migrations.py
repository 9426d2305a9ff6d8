"""Every new migration is rehearsed, and run on rows up and down. A framework's is taken as what it really sends.

The project's own command applies a migration in code, and the statements that the server received are rehearsed in
their transactions. One that reads or writes rows stays unexamined if it changes none of the generated ones, unless a
round's case has rows that meet it. Where only a schema file is edited there is nothing to rehearse, so removing or
retyping a table or a column is unexamined.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from harness.checks.account import BY_HAND, Claim, Examined, Unexamined, doubted
from harness.checks.context import REHEARSAL, CheckResult
from harness.checks.database.backfills import touches_rows, try_on_rows
from harness.checks.database.deploys import RealCallers
from harness.checks.database.evidence import Evidence
from harness.checks.database.hazards import Sighted, finding_of, sighted_in, without_repeats
from harness.checks.database.migration_scripts import MigrationScript, from_files
from harness.checks.database.migration_summary import advice_on, effects_of
from harness.checks.database.old_migrations import claims_on_edits
from harness.checks.database.releases import FileRelease, Release, new_databases
from harness.checks.database.schema_effects import SchemaChange
from harness.checks.database.tool_releases import ToolRelease
from harness.checks.database.unseen_writes import WITH_A_CASE, unseen_writes
from harness.checks.database.ways_back import check_ways_back
from harness.checks.runs import per_database
from harness.core.engines import DEFAULT_ENGINE, ENGINES
from harness.core.errors import QuerywrightError
from harness.core.records import Check, Engine, Outcome
from harness.core.rehearsal import Rehearsal
from harness.core.text import counted, listed, one_line
from harness.dialects.database import Database
from harness.dialects.dialect import Dialect
from harness.dialects.registry import dialect_of, dialects, engine_of_sql
from harness.languages.piece import Piece
from harness.migrations import MigrationFile, in_order
from harness.migrations.trees import migrations_of
from harness.workspace.copies import fresh_copy

_TRY_IT = "Try it with `querywright rehearse`."
_ON_ROWS = ("fails_on_data", "data_loss")


@per_database
def check(evidence: Evidence) -> Iterator[CheckResult]:
    change = evidence.context.change
    pieces = {piece.path: piece for piece in evidence.pieces if piece.kind == "migration"}
    found = {pieces[each.path]: each for each in in_order(map(migrations_of(change.patched).at, pieces))}
    old = {p: each for p, each in found.items() if p.path in change.base.files and not each.tool.repeats(each.file)}
    old |= {piece: each for piece, each in found.items() if piece.path not in change.patched.files}
    for piece in (piece for piece, each in found.items() if each.role == "unused" and piece not in old):
        reason = f"It lies among migrations, but is not one that {found[piece].tool.name} would run."
        yield CheckResult(claims=doubted([piece], reason, "Create it with the tool, which names and records it."))
    forward = {piece: each for piece, each in found.items() if piece not in old and each.role == "up"}
    downs = {piece: each for piece, each in found.items() if each.role == "down" and piece.path in change.patched.files}
    old = {piece: each for piece, each in old.items() if piece not in downs}
    try:
        engines = evidence.prepared.project.engines
        dialect_for = {piece: _dialect_for(piece, engines) for piece in (*forward, *downs, *old)}
        if not dialect_for:
            return
        dialect = min((dialect_for[piece] for piece in forward or dialect_for), key=lambda each: each.copies_databases)
        is_mixed = any(each.is_code or dialect_for[piece] is not dialect for piece, each in forward.items())
        if is_mixed and not dialect.copies_databases:
            raise QuerywrightError(
                f"{dialect.title}'s migrations are rehearsed only as SQL files, with no others beside them."
            )
        with ExitStack() as stack:
            rehearsing = _Rehearsing(evidence, dialect, forward, stack)
            yield rehearsing.result()
            if not rehearsing.ended_early:
                yield check_ways_back(evidence, dialect.engine, {**forward, **downs, **old}, rehearsing.by_tool)
        yield CheckResult(claims=list(claims_on_edits(evidence, old, rehearsing.change)))
    except QuerywrightError as error:
        yield CheckResult.skipped(evidence.name(REHEARSAL), one_line(str(error)), [*forward, *downs, *old], _TRY_IT)


def _dialect_for(piece: Piece, engines: Sequence[Engine]) -> Dialect:
    """A database that the migration's text or path names, and else the most usual one that the project has."""
    named = {engine_of_sql([piece.after]), *(each.engine for each in dialects() if each.signs.word in piece.path)}
    if (engine := min(named - {DEFAULT_ENGINE} or engines, key=ENGINES.index)) not in engines:
        raise QuerywrightError("The project has no database to rehearse it on.")
    return dialect_of(engine)


@dataclass
class _Rehearsing:
    evidence: Evidence
    dialect: Dialect
    migrations: Mapping[Piece, MigrationFile]
    stack: ExitStack
    by_tool: ToolRelease | None = None
    change: SchemaChange | None = None
    ended_early: bool = False
    _rehearsed: list[tuple[MigrationScript, Rehearsal]] = field(default_factory=list)
    _found: list[Sighted] = field(default_factory=list)
    _claims: list[Claim] = field(default_factory=list)
    _gaps: list[str] = field(default_factory=list)
    _said: list[str] = field(default_factory=list)

    def result(self) -> CheckResult:
        scripts = list(from_files({piece: each for piece, each in self.migrations.items() if not each.is_code}))
        if programs := {piece: each for piece, each in self.migrations.items() if each.is_code}:
            root = self.stack.enter_context(fresh_copy(self.evidence.context.change.patched))
            try:
                self.by_tool = ToolRelease(self.evidence, self.dialect.engine, programs, root)
            except QuerywrightError as error:
                if not scripts:
                    raise
                # The SQL files may belong to another tool, and are rehearsed all the same.
                self._claims += doubted(programs, f"It was not rehearsed: {one_line(str(error))}", _TRY_IT)
                self.migrations = {piece: each for piece, each in self.migrations.items() if piece not in programs}
        if self.migrations:
            (self._in_turn if self.dialect.copies_databases else self._together)(scripts)
        for script, seen in self._rehearsed:
            if seen.shortfalls:
                self._claims += doubted(
                    script.pieces, f"Its rehearsal fell short: {' '.join(seen.shortfalls)}", BY_HAND
                )
        if not (self._rehearsed or self._said):
            return CheckResult(claims=self._claims)
        findings = list(map(finding_of, without_repeats(self._found)))
        is_partial = not all(seen.complete for _, seen in self._rehearsed)
        outcome: Outcome = "failed" if findings else "skipped" if is_partial else "passed"
        gaps = [f"On {script.path}: {caveat}" for script, seen in self._rehearsed for caveat in seen.caveats]
        check = Check(name=self.evidence.name(REHEARSAL), outcome=outcome, detail=self._summary(findings, is_partial))
        return CheckResult(check, findings, [*gaps, *self._gaps], incomplete=is_partial, claims=self._claims)

    def _in_turn(self, files: list[MigrationScript]) -> None:
        evidence, base, engine = self.evidence, self.evidence.context.change.base, self.dialect.engine
        scripts, callers = [*files, *([self.by_tool.script] if self.by_tool else [])], RealCallers(evidence)
        database, old = evidence.schemas.copy(base, engine), evidence.schemas.database(base, engine)
        if needs := [needed for each in scripts for needed in each.file.needs]:
            (old := evidence.schemas.copy_of(old)).load(needs)
            database.load(needs)
        for index, script in enumerate(scripts):
            try:
                if script.statements:
                    [seen] = database.rehearse([script.file], evidence.seconds())
                    seen = evidence.sizes.of(engine).weigh_locks(seen)
                    self._rehearsed.append((script, seen))
                    earlier, self._found = self._found, [*self._found, *sighted_in(script, seen)]
                    database.load([script.file])
                    self._found = [*earlier, *callers.confirmed(sighted_in(script, seen), database)]
            except QuerywrightError as error:
                # What was found so far stands. The migrations after this one count on it.
                rest = [piece for each in scripts[index:] for piece in each.pieces]
                self._claims += doubted(rest, f"The rehearsal ended early: {one_line(str(error))}", _TRY_IT)
                scripts, self.ended_early = scripts[:index], True
                break
        if not scripts:
            return
        change, steps = self._vouch(scripts, old, database), [step for each in scripts for step in each.steps]
        self._found += list(callers.broken(change, steps, [each.hazard for each in self._found]))
        self._said += advice_on(change, self._rehearsed)
        if not self.ended_early:
            for release in filter(None, [FileRelease(new_databases(evidence, engine), files), self.by_tool]):
                if touches_rows(release):
                    self._on_rows(release)

    def _together(self, scripts: list[MigrationScript]) -> None:
        """All the files at once, since a view and its backfill are often two."""
        evidence, trees = self.evidence, self.evidence.context.change
        old = evidence.schemas.database(trees.base, self.dialect.engine)
        rehearsals = old.rehearse([script.file for script in scripts], evidence.seconds())
        self._rehearsed = list(zip(scripts, rehearsals, strict=True))
        self._found = [each for pair in self._rehearsed for each in sighted_in(*pair)]
        change = self._vouch(scripts, old, evidence.schemas.database(trees.patched, self.dialect.engine))
        unloaded = [s.pieces[0] for s in scripts if s.path not in evidence.prepared.schema_paths(trees.patched)]
        reason = "It is no part of the project's schema, so the catalog after it was not seen."
        self._claims += doubted(unloaded, reason, "Name its folder in `schema` in .querywright.toml.")
        for script in scripts if not self._has_a_case else ():
            statements = (each for each in script.statements if each.outline(1) != "INSERT")
            self._claims += [Unexamined(script.pieces[0], doubt) for doubt in unseen_writes(statements, change.before)]

    def _vouch(self, scripts: Sequence[MigrationScript], old: Database, new: Database) -> SchemaChange:
        pieces = [piece for script in scripts for piece in script.pieces]
        self.change = self.evidence.add_schema_change(old, new, pieces, is_rehearsed=True)
        self._claims += [*(Examined(piece, "It was rehearsed.") for piece in pieces), *self.change.claims()]
        return self.change

    def _on_rows(self, release: Release) -> None:
        """What code sent to empty tables lacks its backfill, so there only the tool's own runs count."""
        rehearsed = [
            each for each in self._found if each.hazard.kind in _ON_ROWS and each.place.piece in release.pieces
        ]
        doubtful = [each for each in rehearsed if release is self.by_tool and each.hazard.rows]
        writers = list(dict.fromkeys(step.place.piece for step in release.steps if not step.sql.definition))
        try:
            result = try_on_rows(release, [each.hazard.rows for each in doubtful])
        except QuerywrightError as error:
            self._claims += doubted(writers, f"It was not run on rows: {one_line(str(error))}", BY_HAND)
            return
        known = {_subject(each) for each in rehearsed if each not in doubtful}
        self._found = [each for each in self._found if each not in doubtful]
        self._found += [each for each in result.found if _subject(each) not in known]
        if doubtful and not any(each.hazard.kind == "fails_on_data" for each in result.found):
            self._found += sighted_in(*self._rehearsed[-1], once_filled=True)
        self._said.insert(0, f"What it reads and writes was run on {counted(result.rows, 'generated row')}.")
        self._gaps += result.caveats
        if result.shortfall and not self._has_a_case:
            self._claims += doubted(writers, result.shortfall, WITH_A_CASE)

    @property
    def _has_a_case(self) -> bool:
        """Whether a case has shown what the migrations write."""
        return any(each.after.migrated_rows and each.after.observation.passed for each in self.evidence.cases)

    def _summary(self, findings: Sequence[object], is_partial: bool) -> str:
        """What ran, on what, and what was seen."""
        paths, rehearsals = listed([piece.path for piece in self.migrations]), [seen for _, seen in self._rehearsed]
        found = counted(len(findings), "hazard") if findings else "no hazard found"
        found += " in a search that fell short" * is_partial
        if not self.dialect.copies_databases:
            data_sets = counted(rehearsals[-1].data_sets, "data set")
            return f"{paths} ran on {self.dialect.title}, on {data_sets}: {found}. Locks were not observed."
        if not rehearsals:
            return " ".join([f"{paths}: {found}.", *self._said])
        effects = [effect for each in rehearsals for effect in each.statements]
        data_sets = counted(sum(each.data_sets for each in rehearsals), "generated data set")
        ran = f"{counted(len(effects), 'statement')} of {paths} ran on {data_sets}: {found}."
        return " ".join([ran, effects_of(effects), *self._said])


def _subject(sighted: Sighted) -> tuple[str, str | None]:
    hazard = sighted.hazard
    return hazard.kind, None if hazard.kind == "fails_on_data" else hazard.table
