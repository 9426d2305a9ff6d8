"""A rehearsal from start to end.

Only the tables that the migration locks, names or alters get rows, with their ancestors. It runs on plain rows for
locks and scans, then on each hostile value in turn, and then on mixed data sets. Most runs are rolled back, and what
they find is shrunk and confirmed on a new copy.

Durations and the wait for a lock are not measured. The migration's own timeouts are switched off, since their expiry
would depend on the machine's speed. Without a superuser, a block is observed as one statement.
"""

import itertools
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import psycopg
from sqlglot import exp

from harness.core.rehearsal import Hazard, Rehearsal
from harness.dialects.postgresql.catalog import PostgresCatalog
from harness.dialects.postgresql.copies import copy_of
from harness.dialects.postgresql.database import PostgresDatabase
from harness.dialects.postgresql.omissions import with_omissions
from harness.dialects.postgresql.rehearse.callers import broken_inserts, lost_names, sequences_behind
from harness.dialects.postgresql.rehearse.locking import effects_and_hazards
from harness.dialects.postgresql.rehearse.migration import Migration, MigrationFailure
from harness.dialects.postgresql.rehearse.old_rows import OldRowsGenerator
from harness.dialects.postgresql.rehearse.runs import IllegalRows, MigrationRunner, session_on_copy
from harness.dialects.postgresql.rehearse.samples import FULL_TABLE, Samples
from harness.dialects.postgresql.rehearse.scope import at_stake
from harness.dialects.postgresql.rehearse.squawk import squawk_advice
from harness.dialects.postgresql.rehearse.symptoms import PostgresHazardSearch, failure_symptom
from harness.dialects.postgresql.rehearse.watching import ObservedRun, ObservedStatement, watch
from harness.evidence.deadline import DEFAULT_SECONDS, Deadline, until_out_of_time
from harness.evidence.generator.tables import DataSet
from harness.sql.files import SqlFile
from harness.sql.parse import Parsed, parse
from harness.sql.script import Statement
from harness.sql.tokens import identifiers

# Syntax, unknown names, unsupported features and misplaced statements: mistakes in the file, whatever the rows.
_MISTAKES = ("42", "0A", "3F", "25", "2B", "2D")
_ADDS_A_REQUIRED_COLUMN = re.compile(r"ALTER TABLE [^,]* ADD (?:(?!DEFAULT|GENERATED|SERIAL|CHECK)[^,])* NOT NULL")
_TRIES_FOR_NEEDED_ROWS = 40
MOST_STATEMENTS_RUN = 300_000
"""Over all the data sets of one rehearsal, shrinking apart."""


def rehearse(
    database: PostgresDatabase,
    file: SqlFile,
    *,
    seconds: float = DEFAULT_SECONDS,
    single_transaction: bool = False,
) -> Rehearsal:
    """Rehearse a migration on copies of a loaded database, which stays as it is and must have no open connection.

    Raises `SqlError` for a migration that no rows let through. When time runs out, the result says so.
    """
    migration, deadline = Migration.read(file, single_transaction=single_transaction), Deadline(seconds)
    late: list[str] = []
    with until_out_of_time(late, deadline.statement_seconds):
        return with_omissions(database.server, database.name, lambda: _from_a_first_run(database, migration, deadline))
    return Rehearsal(migration=migration.name, hazards=[], statements=[], data_sets=0, shortfalls=late)


def _from_a_first_run(database: PostgresDatabase, migration: Migration, deadline: Deadline) -> Rehearsal:
    def observed(on: PostgresDatabase) -> ObservedRun:
        with session_on_copy(on, migration, deadline) as session:
            return watch(migration, session, {})

    first, own_rows_failure = observed(database), None
    if first.failure and (first.failure.error.sqlstate or "").startswith(_MISTAKES):
        raise first.failure.error
    with ExitStack() as stack:
        # If it fails on the rows that the schema brought, that is a hazard, and the search goes on without them.
        if first.failure and not (second := observed(emptied := stack.enter_context(_emptied(database)))).failure:
            database, first, own_rows_failure = emptied, second, first.failure
        scratch = stack.enter_context(session_on_copy(database, migration, deadline))
        return _Rehearsal(MigrationRunner(database, migration, scratch, deadline), first).result(own_rows_failure)


class _Rehearsal:
    def __init__(self, runner: MigrationRunner, first: ObservedRun) -> None:
        """`first` ran on the schema's own rows."""
        self._migration, self._deadline, self._first, self._runner = runner.migration, runner.deadline, first, runner
        self._generator = OldRowsGenerator(runner.connection, *at_stake(runner.connection, runner.migration, first))
        self._samples = Samples(self._generator, {column for _, column in first.altered_columns})
        newest = max((relation.oid for relation in first.names.values()), default=16383)
        self._search = PostgresHazardSearch(runner, self._generator, newest)
        self._caveats: list[str] = []
        self._once_filled: list[Hazard] = []

    def result(self, own_rows_failure: MigrationFailure | None) -> Rehearsal:
        advice = squawk_advice(self._migration, self._runner.connection.info.server_version)
        whole = self._whole_run()
        hazards, observations = list(lost_names(whole)), []
        if own_rows_failure:
            self._search.found.append(failure_symptom(own_rows_failure))
        with until_out_of_time(self._search.shortfalls, self._deadline.statement_seconds):
            observations = self._observations(whole)
            self._try_rows(hazards)
        effects, blocking = effects_and_hazards(whole.names, observations)
        result = self._search.result(self._migration.name, effects, self._blind_spots(whole), blocking, hazards)
        caveats = [*self._caveats, *(["squawk could not run."] if advice is None else [])]
        return result.model_copy(update={"advice": advice or [], "caveats": caveats, "once_filled": self._once_filled})

    def _whole_run(self) -> ObservedRun:
        """A run that reaches the end. A migration may count on rows that only production has."""
        if not (failure := self._first.failure):
            if self._generator.tables:
                self._runner.calibrate("")
            return self._first
        for data in itertools.islice(self._samples.hostile(), _TRIES_FOR_NEEDED_ROWS):
            self._deadline.check()
            with suppress(IllegalRows):
                if not (watched := self._watch(data)).failure:
                    self._runner.calibrate(self._generator.sql(data))
                    self._search.ignored.add(failure_symptom(failure))
                    self._caveats.append(f"It counts on existing rows. Without them: {failure.error}")
                    return watched
        raise failure.error

    def _watch(self, data: DataSet) -> ObservedRun:
        with self._runner.exact(self._generator.sql(data)) as run:
            snapshot = self._search.snapshot(run)
            return watch(self._migration, run.session, {oid: len(table.rows) for oid, table in snapshot.items()})

    def _try_rows(self, hazards: list[Hazard]) -> None:
        if not self._generator.tables:
            self._search.tried.append(DataSet())  # The first run has shown all that there is.
            return
        for search, data in ((broken_inserts, self._samples.plain), (sequences_behind, self._samples.full)):
            for table, rows in data.by_table().items():
                self._deadline.check()
                if table in self._generator.space.targets:
                    with suppress(IllegalRows):
                        hazards += search(self._runner, self._generator, data, rows[-1])
        self._search.run(self._samples.hostile(), MOST_STATEMENTS_RUN // len(self._migration.statements))

    def _observations(self, whole: ObservedRun) -> list[ObservedStatement]:
        """From a run on full tables as far as it gets, since only rows tell a scan from a look-up."""
        try:
            full = self._watch(self._samples.full) if self._generator.tables else whole
        except IllegalRows:
            self._search.shortfalls.append(
                "The schema refused full tables, so locks and scans were observed without rows."
            )
            return whole.observations
        if not (failure := full.failure):
            return full.observations
        rest = [seen for seen in whole.observations if seen.position >= failure.position]
        if rest and self._fails_on_any_row(failure):
            self._once_filled = effects_and_hazards(whole.names, rest[:1])[1]
            for seen in (
                rest[0],
                *(each for each in rest if _ADDS_A_REQUIRED_COLUMN.fullmatch(each.statement.outline())),
            ):
                seen.blocked.clear()
        return [seen for seen in full.observations if seen.position < failure.position] + rest

    def _fails_on_any_row(self, failure: MigrationFailure) -> bool:
        """A new required column without a value stops at the first row, so its lock is short whatever the size."""

        def is_its_table(name: str) -> bool:
            return name.rpartition(".")[2].strip('"') == failure.table

        old = (column for name, it in self._first.names.items() if is_its_table(name) for column in it.columns.values())
        is_new = failure.column not in {column.strip('"') for column in old}
        was_migrated = any(map(is_its_table, self._search.migrated_with_rows))
        return failure.error.sqlstate == "23502" and is_new and not was_migrated

    def _blind_spots(self, whole: ObservedRun) -> Iterator[str]:
        for table, reason in self._generator.unfilled().items():
            yield f"No row could be generated for {table}: {reason}."
        for seen in whole.observations:
            if seen.left_out:
                yield f"Line {seen.statement.line} concerns roles, owners or the server, and was not run."
            if seen.unseen:
                yield f"Line {seen.statement.line} commits as it goes, and only a superuser can observe its locks."
            if self._generator.tables:
                yield from _partial_writes(seen.statement)


def _partial_writes(statement: Statement) -> Iterator[str]:
    """A write with a LIMIT leaves the other rows of a large table as they were, which small tables cannot show."""
    if identifiers(statement.text).isdisjoint(("limit", "fetch")):
        return
    if not isinstance(parsed := parse(statement.text), Parsed):
        yield f"Line {statement.line} may write only some rows, and was not read, because {parsed.reason}."
    elif parsed.writes:
        limits = filter(None, (scope.clause("limit") for scope in parsed.scopes))
        sizes = [int(each.name) for limit in limits for each in limit.find_all(exp.Literal) if each.is_int]
        if max(sizes, default=0) >= FULL_TABLE:
            yield f"Line {statement.line} writes at most {max(sizes):,} rows, which is more than the tables held."


@contextmanager
def _emptied(database: PostgresDatabase) -> Iterator[PostgresDatabase]:
    """A copy without the rows that the schema brought, as far as they can be removed."""
    with copy_of(database.server, database.name) as copy:
        with database.server.connect(copy) as connection, suppress(psycopg.Error):
            if tables := PostgresCatalog(connection).table_names():
                connection.execute(f"TRUNCATE {', '.join(tables)} CASCADE".encode())
        yield database.server.database(copy)
