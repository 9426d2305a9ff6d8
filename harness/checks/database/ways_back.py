"""Runs migrations up, down and up again, on rows, and reports what the way back fails on, leaves behind or destroys.

The finding is the first of these: going down fails; the catalog is not what it was; values are lost that going up had
kept; going up again fails.

The order of columns does not count, nor do the names of constraints, indexes and sequences, nor the loss of what the
migration itself added. A role, a schema, an extension or an enum's value may stay.
"""

import difflib
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import get_args

from harness.checks.account import BY_HAND, Claim, Examined, doubted
from harness.checks.context import CheckResult
from harness.checks.database.backfills import step_behind
from harness.checks.database.evidence import Evidence
from harness.checks.database.hazards import Sighted, finding_of
from harness.checks.database.migration_scripts import MigrationScript, Place, likeliest_step
from harness.checks.database.releases import Deployment, FileRelease, Pass, Release, new_databases
from harness.core.engines import Engine
from harness.core.errors import QuerywrightError
from harness.core.records import Check
from harness.core.rehearsal import Hazard
from harness.core.text import listed, one_line
from harness.dialects.objects import Catalog, ObjectChange, ObjectKind, SchemaObject
from harness.evidence.generator.tables import DataSet
from harness.evidence.rehearse import safer
from harness.evidence.rehearse.rows import Contents
from harness.evidence.rehearse.variants import with_few_variants
from harness.languages.piece import Piece
from harness.languages.sql_files import sql_code
from harness.migrations import TOOLS, MigrationFile, as_its_tool_sends
from harness.migrations.trees import migrations_of
from harness.sql.files import SqlFile
from harness.workspace.change import Change

NAME = "rollback"
# Other databases may use these, or the server cannot remove them. They matter if going up again fails on them.
_MAY_STAY: tuple[ObjectKind, ...] = ("role", "extension", "enum value", "schema")
_NAMED_BY_THE_SERVER: tuple[ObjectKind, ...] = ("constraint", "index", "sequence")
_IDLE = re.compile(r"(?i)(?:begin|start|commit|end|set|select)\b")
_REFUSES = re.compile(r"(?is)DO\s+\S+\s+BEGIN\s+RAISE\s+(?!NOTICE|WARNING|INFO)|SELECT\s+throwIf\(\s*(?:1|true)\b")
_SAYS_IRREVERSIBLE = re.compile(r"(?i)irreversible|not ?reversible|NotImplemented|(?:cannot|can't) be (?:re|un|rolled)")


def check_ways_back(
    evidence: Evidence, engine: Engine, migrations: Mapping[Piece, MigrationFile], by_tool: Release | None
) -> CheckResult:
    """Of the SQL `migrations`, each whose way back is new or edited goes by itself. Those of a tool go together."""
    change, found, examined, claims = evidence.context.change, list[Sighted](), list[Piece](), list[Claim]()
    trips: list[tuple[Sequence[Piece], Callable[[], Release]]] = []
    for piece, migration in migrations.items():
        if (down := _way_back(migration)) and has_another_way_back(change, migration):
            trips.append(([piece], functools.partial(_release_of, evidence, engine, migrations, piece, down)))
    if by_tool and by_tool.undone:
        trips.append((by_tool.undone, lambda: by_tool))
    for pieces, release in trips:
        try:
            if (sighted := round_trip(release())) is not None:
                found += sighted
                examined += pieces
        except QuerywrightError as error:
            claims += doubted(pieces, f"Its way back was not tried: {one_line(str(error)).rstrip('.')}.", BY_HAND)
    claims += [Examined(piece, "It was run up and down on rows.") for piece in examined]
    idle = (piece for piece, each in migrations.items() if each.role == "down" and piece not in examined)
    claims += [Examined(piece, "It undoes nothing, or says that it cannot.") for piece in idle]
    detail = f"{listed([piece.path for piece in examined])} went up and down on generated rows."
    check = Check(name=evidence.name(NAME), outcome="failed" if found else "passed", detail=detail)
    return CheckResult(check if examined else None, list(map(finding_of, found)), claims=claims)


def has_another_way_back(change: Change, migration: MigrationFile) -> bool:
    """Whether the patch adds or edits SQL that undoes something."""
    if not (down := _way_back(migration)):
        return False
    was = _way_back(migrations_of(change.base).at(migration.path)) if migration.path in change.base.files else None
    return not was or sql_code(was.text) != sql_code(down.text)


def _way_back(migration: MigrationFile) -> SqlFile | None:
    """An empty one is none, and nor is one that only raises an error."""
    if migration.is_code:
        return None
    down = as_its_tool_sends(migration) if migration.role == "down" else migration.tool.down(migration.file)
    statements = [each.text for each in down.statements if not each.is_psql_command] if down else []
    is_idle = all(_IDLE.match(text) and "(" not in text for text in statements)
    return None if is_idle or any(map(_REFUSES.match, statements)) else down


def _release_of(
    evidence: Evidence, engine: Engine, migrations: Mapping[Piece, MigrationFile], piece: Piece, down: SqlFile
) -> Release:
    """A new migration runs on the base's schema, and an old one on that of the migrations before it."""
    change = evidence.context.change
    new = {each.path: p for p, each in migrations.items() if each.role == "up" and each.path not in change.base.files}
    history = migrations_of(change.patched).forward([*evidence.prepared.schema_paths(change.base), *new])
    up = _undone_by(migrations[piece], history) if migrations[piece].role == "down" else migrations[piece]
    earlier = itertools.takewhile(lambda each: each.path != up.path, history)
    return FileRelease(
        new_databases(evidence, engine, empty=up.path not in new),
        [MigrationScript.of_file(new.get(up.path, piece), as_its_tool_sends(up))],
        way_back=MigrationScript.of_file(piece, down),
        earlier=[as_its_tool_sends(each) for each in earlier if each.path in new or up.path not in new],
    )


def _undone_by(down: MigrationFile, candidates: Sequence[MigrationFile]) -> MigrationFile:
    """Every tool names the two files alike, and gives them the same numbers."""
    fitting = {each.path: each for each in candidates if re.findall(r"\d+", each.path) == re.findall(r"\d+", down.path)}
    if not (paths := difflib.get_close_matches(down.path, fitting, 1, 0)):
        raise QuerywrightError(f"No migration was found that {down.path} undoes.")
    return fitting[paths[0]]


def round_trip(release: Release) -> list[Sighted] | None:
    """On the fullest rows that let it go up. None if it turns out to have no way back."""
    hints = [step.sql.text for step in (*release.steps, *release.down_steps)]
    hints.append(" ".join(sorted(set(re.findall(r"[A-Za-z]\w+", release.source)))))
    with ExitStack() as stack:
        rows = stack.enter_context(stack.enter_context(release.start()).database.migration_rows(hints))
        proposals = (with_few_variants(rows.space, rows.plain, nulls=each) for each in (True, False))
        for data in itertools.chain(map(rows.legal, proposals), [DataSet()]):
            with release.start() as deployment:
                trip = _Trip(release, deployment, rows.load(data, deployment.database), rows.sql(data))
                if not (up := deployment.up()).failure:
                    return trip.back_from(up)
    assert up.failure
    raise QuerywrightError(f"the way up failed: {up.failure.cause}")


class _Trip:
    def __init__(self, release: Release, deployment: Deployment, before: Contents, rows: str) -> None:
        self._release, self._deployment, self._before, self._rows = release, deployment, before, rows
        self._start = deployment.database.catalog()

    def back_from(self, up: Pass) -> list[Sighted] | None:
        """The first thing that goes wrong with each migration, since the rest mostly follows from it."""
        database = self._deployment.database
        top, migrated = database.catalog(), self._before.read_again()
        if failure := (down := self._deployment.down()).failure:
            is_declared = _SAYS_IRREVERSIBLE.search(failure.cause)
            return None if is_declared else [self._sighted(f"Going down fails: {failure.cause}.", failure.place)]
        if not (active := {step.place.piece for step in down.steps if not (step.sql.is_read and step.sql.tables)}):
            return None
        back, after = database.catalog(), self._before.read_again()
        differences = list(self._differences(top, back, up, down))
        if self._release.source:  # Of a tool's migrations, some may have an empty way back.
            differences = [(place, change) for place, change in differences if place.piece in active]
        found = [*self._about_the_schema(differences), *self._losses(migrated, after, down)]
        is_as_before = not self._start.changes_to(back) and after.has_the_rows_of(self._before)
        is_whole = not self._release.source or active >= {s.place.piece for s in up.steps if s.sql.definition}
        if not (found or is_as_before) and is_whole and (failure := self._deployment.up().failure):
            return [self._sighted(f"After going down, going up again fails: {failure.cause}.", failure.place)]
        return list({each.place.piece: each for each in reversed(found)}.values())[::-1]

    def _differences(self, top: Catalog, back: Catalog, up: Pass, down: Pass) -> Iterator[tuple[Place, ObjectChange]]:
        """Each is placed in the way back that causes it, or else in that of the migration which it stays from."""
        expected = self._expected()
        changes = expected.changes_to(back)
        for change in sorted(changes, key=lambda each: get_args(ObjectKind).index(each.subject.kind)):
            if not _is_harmless(change, changes):
                key = (change.subject.kind, change.subject.name)
                is_untouched = top.objects.get(key) == back.objects.get(key)
                names = [change.subject.owner, *re.split(r" on | of |\(", change.subject.name)]
                steps = up.steps if is_untouched and self._release.source else down.steps
                step = likeliest_step(steps, names)
                yield step.place if step else Place(self._release.undone[-1], None), change

    def _expected(self) -> Catalog:
        """The schema with the migrations that cannot be undone."""
        if not (kept := self._release.staying):
            return self._start
        with self._release.start() as deployment:
            deployment.database.load([MigrationScript.of_steps(self._release.pieces, kept).file])
            return deployment.database.catalog()

    def _about_the_schema(self, differences: Sequence[tuple[Place, ObjectChange]]) -> Iterator[Sighted]:
        for place, _ in differences:
            changes = [change for other, change in differences if other.piece is place.piece]
            own = [_worded(each) for each in changes if not any(_is_part_of(each, whole) for whole in changes)]
            yield self._sighted(f"After up and then down, {listed(own, 4, '; ')}.", place, "")

    def _losses(self, migrated: Contents, after: Contents, down: Pass) -> Iterator[Sighted]:
        """What going up lost is its own hazard, unless going down rewrites those values and gets them wrong."""
        lost = self._before.losses(migrated)
        words = set(re.findall(r"\w+", self._release.source or " ".join(step.sql.text for step in down.steps)))
        rewritten = {
            each for each in migrated.losses(after) if not each.is_removal and (each.column or "").strip('"') in words
        }
        for harm in self._before.losses(after):
            earlier = [each for each in lost if each.table == harm.table and each.column in (None, harm.column)]
            if not earlier or (harm in rewritten and not any(each.is_removal for each in earlier)):
                step = step_behind(harm, down.steps)
                place = step.place if step else Place(self._release.undone[-1], None)
                yield self._sighted(f"Up and then down loses data. {harm.hazard.message}", place)

    def _sighted(self, message: str, place: Place, rows: str | None = None) -> Sighted:
        rows = self._rows if rows is None else rows
        return Sighted(Hazard(kind="rollback", line=0, message=message, rows=rows, safer=safer.UNDO), place)


def _is_harmless(change: ObjectChange, changes: Sequence[ObjectChange]) -> bool:
    before, after, subject = change.before, change.after, change.subject
    if any(tool.table and subject.owner.endswith(tool.table) for tool in TOOLS):
        return True
    if before and after:
        return subject.kind == "enum value" or (subject.kind == "function" and _code(before) == _code(after))
    if after and subject.kind in _MAY_STAY:
        return True
    others = (each.after if before else each.before for each in changes)
    return subject.kind in _NAMED_BY_THE_SERVER and any(
        other and (other.kind, other.owner, other.definition) == (subject.kind, subject.owner, subject.definition)
        for other in others
    )


def _is_part_of(part: ObjectChange, whole: ObjectChange) -> bool:
    """A table stands for its columns and keys, and a column for its type and its default."""
    is_whole = whole is not part and whole.subject.kind in ("table", "column", "view", "function")
    return is_whole and whole.subject.name in (part.subject.owner, part.subject.name)


def _code(function: SchemaObject) -> str:
    return sql_code(function.definition).removesuffix(";").strip()


def _worded(change: ObjectChange) -> str:
    if change.before and change.after:
        now, was = (one_line(each.definition, 80) for each in (change.after, change.before))
        return f"{change.subject} is `{now}` and was `{was}`" if now != was else f"{change.subject} is not as it was"
    return f"{change.subject} is {'left behind' if change.after else 'missing'}"
