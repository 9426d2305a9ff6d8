"""A rehearsal from start to end."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg

from harness.core.rehearsal import Hazard, Rehearsal
from harness.dialects.postgresql.catalog import PostgresCatalog
from harness.dialects.postgresql.copies import copy_of
from harness.dialects.postgresql.omissions import with_omissions
from harness.dialects.postgresql.server import Postgres
from harness.dialects.postgresql.session import Session
from harness.evidence.deadline import DEFAULT_SECONDS, Deadline, until_out_of_time
from harness.evidence.generator.hints import read_hints
from harness.evidence.generator.tables import DataSet
from harness.evidence.rehearse.callers import broken_inserts, lost_names, sequences_behind
from harness.evidence.rehearse.hunt import FailureSign, Hunt, failure_hazard
from harness.evidence.rehearse.locking import effects_and_hazards
from harness.evidence.rehearse.migration import Failure, Migration
from harness.evidence.rehearse.names import altered_columns
from harness.evidence.rehearse.old_rows import OldRowsGenerator
from harness.evidence.rehearse.sameness import Sameness
from harness.evidence.rehearse.samples import FULL_TABLE, Samples
from harness.evidence.rehearse.scope import at_stake, stored_tables
from harness.evidence.rehearse.snapshot import take_snapshot
from harness.evidence.rehearse.squawk import squawk_advice
from harness.evidence.rehearse.trials import IllegalRows, Trials, session_on_copy
from harness.evidence.rehearse.watching import Observation, Watched, watch
from harness.sql.files import SqlFile
from harness.sql.script import Statement

# Syntax, unknown names, unsupported features and misplaced statements: mistakes in the file, whatever the rows.
_MISTAKES = ("42", "0A", "3F", "25", "2B", "2D")
_TRIES_FOR_NEEDED_ROWS = 40
MOST_STATEMENTS_RUN = 300_000
"""Over all the data sets of one rehearsal, shrinking apart."""


def rehearse(
    server: Postgres,
    database: str,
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
        return with_omissions(server, database, lambda: _from_a_first_run(server, database, migration, deadline))
    return Rehearsal(migration=migration.name, hazards=[], statements=[], data_sets=0, shortfalls=late)


def _from_a_first_run(server: Postgres, database: str, migration: Migration, deadline: Deadline) -> Rehearsal:
    with session_on_copy(server, database, migration, deadline) as session:
        first = watch(migration, session, {})
    if first.failure and (first.failure.error.sqlstate or "").startswith(_MISTAKES):
        raise first.failure.error
    if first.failure:
        with _emptied(server, database) as emptied:
            with session_on_copy(server, emptied, migration, deadline) as session:
                second = watch(migration, session, {})
            if not second.failure:
                return _rehearse(server, emptied, migration, deadline, second, own_rows_failure=first.failure)
    return _rehearse(server, database, migration, deadline, first)


def _rehearse(
    server: Postgres,
    database: str,
    migration: Migration,
    deadline: Deadline,
    first: Watched,
    own_rows_failure: Failure | None = None,
) -> Rehearsal:
    with session_on_copy(server, database, migration, deadline) as scratch:
        run = _Run(migration, deadline, first, scratch, Trials(server, database, migration, scratch, deadline))
        return run.result(own_rows_failure)


class _Run:
    def __init__(
        self, migration: Migration, deadline: Deadline, first: Watched, scratch: Session, trials: Trials
    ) -> None:
        self._migration, self._deadline, self._first, self._trials = migration, deadline, first, trials
        self._connection = connection = scratch.connection
        scope = at_stake(connection, migration, first)
        self._generator = OldRowsGenerator(connection, scope.tables, scope.hints)
        self._samples = Samples(self._generator, altered_columns(first.names, first.final_names))
        tables = stored_tables(connection, self._generator.tables)
        newest = max((relation.oid for relation in first.names.values()), default=16383)
        self._hunt = Hunt(trials, self._generator, Sameness(connection), tables, newest, deadline)
        self._shortfalls: list[str] = []
        self._caveats: list[str] = []

    def result(self, own_rows_failure: Failure | None) -> Rehearsal:
        advice = squawk_advice(self._migration, self._connection.info.server_version)
        whole = self._whole_run()
        hazards, observations = list(lost_names(whole)), []
        if own_rows_failure:
            self._hunt.settled.add(FailureSign.of(own_rows_failure))
            hazards.append(failure_hazard(own_rows_failure, ""))
        with until_out_of_time(self._shortfalls, self._deadline.statement_seconds):
            observations = self._observations(whole)
            self._search(hazards)
        effects, blocking = effects_and_hazards(whole.names, observations)
        return Rehearsal(
            migration=self._migration.name,
            hazards=sorted([*blocking, *self._hunt.hazards, *hazards], key=lambda hazard: hazard.line),
            statements=effects,
            data_sets=self._hunt.data_sets,
            advice=advice or [],
            shortfalls=[*self._shortfalls, *self._blind_spots(whole)],
            caveats=[*self._caveats, *(["squawk could not run."] if advice is None else [])],
        )

    def _whole_run(self) -> Watched:
        """A run that reaches the end. A migration may count on rows that only production has."""
        if not (failure := self._first.failure):
            if self._generator.tables:
                self._trials.calibrate("")
            return self._first
        for data in itertools.islice(self._samples.hostile(), _TRIES_FOR_NEEDED_ROWS):
            self._deadline.check()
            with suppress(IllegalRows):
                if not (watched := self._watch(data)).failure:
                    self._trials.calibrate(self._generator.sql(data))
                    self._hunt.settled.add(FailureSign.of(failure))
                    self._caveats.append(f"It counts on existing rows. Without them: {failure.error}")
                    return watched
        raise failure.error

    def _watch(self, data: DataSet) -> Watched:
        with self._trials.exact(self._generator.sql(data)) as trial:
            snapshot = take_snapshot(trial.connection, self._hunt.tables, self._hunt.newest_table)
            return watch(self._migration, trial.session, {oid: len(table.rows) for oid, table in snapshot.items()})

    def _search(self, hazards: list[Hazard]) -> None:
        if not self._generator.tables:
            self._hunt.data_sets = 1  # The first run, on the schema's own rows, has shown all that there is.
            return
        for search, data in ((broken_inserts, self._samples.plain), (sequences_behind, self._samples.full)):
            for table, rows in data.by_table().items():
                self._deadline.check()
                if table in self._generator.space.targets:
                    with suppress(IllegalRows):
                        hazards += search(self._trials, self._generator, data, rows[-1])
        most = MOST_STATEMENTS_RUN // len(self._migration.statements)
        if not self._hunt.run(self._samples.hostile(), most):
            self._shortfalls.append(
                f"The search ended at its limit of {most:,} data sets for a migration of this length, with more left."
            )

    def _observations(self, whole: Watched) -> list[Observation]:
        """From a run on full tables as far as it gets, since only rows tell a scan from a look-up."""
        try:
            full = self._watch(self._samples.full) if self._generator.tables else whole
        except IllegalRows:
            self._shortfalls.append("The schema refused full tables, so locks and scans were observed without rows.")
            return whole.observations
        if not (failure := full.failure):
            return full.observations
        rest = [seen for seen in whole.observations if seen.position >= failure.position]
        if rest and self._fails_on_any_row(failure):
            rest[0].blocked.clear()
        return [seen for seen in full.observations if seen.position < failure.position] + rest

    def _fails_on_any_row(self, failure: Failure) -> bool:
        """A new required column without a value stops at the first row, so its lock is short whatever the size."""

        def is_its_table(name: str) -> bool:
            return name.rpartition(".")[2].strip('"') == failure.table

        old = (column for name, it in self._first.names.items() if is_its_table(name) for column in it.columns.values())
        is_new = failure.column not in {column.strip('"') for column in old}
        was_migrated = any(map(is_its_table, self._hunt.migrated_with_rows))
        return failure.error.sqlstate == "23502" and is_new and not was_migrated

    def _blind_spots(self, whole: Watched) -> Iterator[str]:
        for table, reason in self._generator.unfilled().items():
            yield f"No row could be generated for {table}: {reason}."
        for seen in whole.observations:
            if seen.left_out:
                yield f"Line {seen.statement.line} concerns roles, owners or the server, and was not run."
            if seen.unseen:
                yield f"Line {seen.statement.line} commits as it goes, and only a superuser can observe its locks."
            if self._generator.tables and (batch := _batch_size(seen.statement)) >= FULL_TABLE:
                yield f"Line {seen.statement.line} writes at most {batch:,} rows, which is more than the tables held."


def _batch_size(statement: Statement) -> int:
    """The LIMIT of a single write, which leaves the other rows of a large table as they were. Else 0."""
    if statement.outline(1) not in ("INSERT", "UPDATE", "DELETE", "MERGE", "WITH"):
        return 0
    limits = read_hints([statement.text]).about({"limit", "fetch"})
    return max((int(text) for phrase in limits for text in phrase.numbers if text.isdigit()), default=0)


@contextmanager
def _emptied(server: Postgres, database: str) -> Iterator[str]:
    """A copy without the rows that the schema brought, as far as they can be removed."""
    with copy_of(server, database) as copy:
        with server.connect(copy) as connection, suppress(psycopg.Error):
            if tables := PostgresCatalog(connection).table_names():
                connection.execute(f"TRUNCATE {', '.join(tables)} CASCADE".encode())
        yield copy
