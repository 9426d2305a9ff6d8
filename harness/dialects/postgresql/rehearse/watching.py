"""Runs a migration once, and samples the session's locks and the tables' counters around each statement."""

import itertools
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import psycopg
from psycopg import errors

from harness.dialects.errors import SqlError
from harness.dialects.postgresql.rehearse.migration import Migration, MigrationFailure, is_control
from harness.dialects.postgresql.rehearse.names import Names, altered_columns, read_names
from harness.dialects.postgresql.replies import StatementReply
from harness.dialects.postgresql.session import Session
from harness.sql.script import Statement

MODES = (
    "ACCESS SHARE", "ROW SHARE", "ROW EXCLUSIVE", "SHARE UPDATE EXCLUSIVE",
    "SHARE", "SHARE ROW EXCLUSIVE", "EXCLUSIVE", "ACCESS EXCLUSIVE",
)  # fmt: skip
SHARE, ACCESS_EXCLUSIVE = MODES.index("SHARE"), MODES.index("ACCESS EXCLUSIVE")
ENOUGH_ROWS = 8
"""From this many rows on, the number read tells a scan from a look-up."""

_STRENGTH = {mode.title().replace(" ", "") + "Lock": strength for strength, mode in enumerate(MODES)}
_SAMPLE = """
SELECT pg_catalog.json_build_object(
  'locks', ARRAY(SELECT pg_catalog.json_build_array(relation::int8, mode) FROM pg_catalog.pg_locks
                 WHERE pid = pg_catalog.pg_backend_pid() AND locktype = 'relation' AND relation >= 16384),
  'relations', ARRAY(
    SELECT pg_catalog.json_build_array(c.oid::int8, coalesce(indrelid, c.oid)::int8, relfilenode::int8,
        pg_catalog.pg_stat_get_xact_numscans(c.oid), pg_catalog.pg_stat_get_xact_tuples_returned(c.oid))
    FROM pg_catalog.pg_class c LEFT JOIN pg_catalog.pg_index ON indexrelid = c.oid
    WHERE c.oid >= 16384 AND relkind IN ('r', 'i')))::text
"""
# Samples from inside a DO block or a procedure, which tell a scan before a lock from one under it.
_EVENT_TRIGGERS = f"""
CREATE FUNCTION pg_temp.querywright_sample() RETURNS event_trigger LANGUAGE plpgsql
AS $$ BEGIN RAISE INFO 'querywright %', TG_EVENT USING DETAIL = ({_SAMPLE}); END $$;
CREATE EVENT TRIGGER querywright_start ON ddl_command_start EXECUTE FUNCTION pg_temp.querywright_sample();
CREATE EVENT TRIGGER querywright_end ON ddl_command_end EXECUTE FUNCTION pg_temp.querywright_sample();
"""


@dataclass(frozen=True)
class _Counters:
    table: int
    file: int
    scans: int
    rows_read: int


@dataclass(frozen=True)
class _Sample:
    locks: dict[int, int]
    relations: dict[int, _Counters]
    after_ddl: bool

    @classmethod
    def parse(cls, text: str, *, after_ddl: bool) -> "_Sample":
        sample = json.loads(text)
        held = sorted((_STRENGTH[mode], oid) for oid, mode in sample["locks"] if mode in _STRENGTH)
        relations = {oid: _Counters(*counters) for oid, *counters in sample["relations"]}
        return cls({oid: strength for strength, oid in held}, relations, after_ddl)


@dataclass
class ObservedStatement:
    """What one statement did. Tables go by OID, and lock modes by their place in `MODES`."""

    position: int
    statement: Statement
    continues_transaction: bool
    locks: dict[int, int] = field(default_factory=dict)
    scanned: set[int] = field(default_factory=set)
    rewritten: set[int] = field(default_factory=set)
    blocked: dict[int, int] = field(default_factory=dict)
    """The tables that were scanned or rewritten under a lock that stops writes, each with that lock."""
    names: Names | None = None
    """What callers could name afterwards."""
    left_out: bool = False
    unseen: bool = False
    """It commits as it goes, and the role may not look inside it."""


@dataclass(frozen=True)
class ObservedRun:
    names: Names
    observations: list[ObservedStatement]
    failure: MigrationFailure | None

    @property
    def altered_columns(self) -> set[tuple[int, str]]:
        return altered_columns(self.names, self.final_names)

    @property
    def final_names(self) -> Names:
        return next((seen.names for seen in reversed(self.observations) if seen.names is not None), self.names)


def watch(migration: Migration, session: Session, row_counts: Mapping[int, int]) -> ObservedRun:
    """Run the migration for good, on a disposable copy."""
    names = read_names(session.connection)
    watcher = _Watcher(session, row_counts)
    failure = migration.run(session, watcher.send)
    if not failure and session.in_transaction:
        raise SqlError(
            migration.name, migration.statements[-1].line, "the transaction is still open. End it with COMMIT"
        )
    return ObservedRun(names, watcher.observations, failure)


class _Watcher:
    def __init__(self, session: Session, row_counts: Mapping[int, int]) -> None:
        self.observations: list[ObservedStatement] = []
        self._session, self._connection, self._row_counts = session, session.connection, row_counts
        self._inner: list[_Sample] = []
        # The planner would scan tables this small even for one key. Now it scans only where it must at any size.
        self._connection.execute("SET enable_seqscan = off; SET max_parallel_maintenance_workers = 0; SET jit = off")
        self._sees_inside = self._connection.info.parameter_status("is_superuser") == "on"
        if self._sees_inside:
            self._connection.execute(_EVENT_TRIGGERS)
            self._connection.add_notice_handler(self._hear)

    def send(self, position: int, statement: Statement) -> StatementReply:
        seen = ObservedStatement(position, statement, self._session.in_transaction)
        if is_control(statement) or (statement.outline(1) == "LOCK" and not self._session.in_transaction):
            reply = self._session.run(statement)
        elif self._session.in_transaction:
            reply = self._run_sampled(seen)
        else:
            try:
                with self._connection.transaction():
                    reply = self._run_sampled(seen)
            except (errors.ActiveSqlTransaction, errors.InvalidTransactionTermination):
                reply = self._run_bare(seen)
        if not is_control(statement) or reply.status == "ROLLBACK":
            seen.names = read_names(self._connection)
        seen.left_out = reply.left_out
        self.observations.append(seen)
        return reply

    def _run_sampled(self, seen: ObservedStatement) -> StatementReply:
        first, self._inner = self._sample(), []
        reply = self._session.run(seen.statement)
        last = self._sample(after_ddl=not self._inner and seen.statement.outline(1) in ("ALTER", "CREATE", "REINDEX"))
        for before, after in itertools.pairwise([first, *self._inner, last]):
            self._compare(before, after, seen)
        return reply

    def _run_bare(self, seen: ObservedStatement) -> StatementReply:
        """Its locks are gone by the time it answers, but a replaced file shows which lock it must have had."""
        first, self._inner = self._sample(), []
        reply = self._session.run(seen.statement)
        for before, after in itertools.pairwise(self._inner):
            self._compare(before, after, seen)
        for oid, now in self._sample().relations.items():
            if oid in first.relations and first.relations[oid].file != now.file and not _truncates(seen.statement):
                mode = max(ACCESS_EXCLUSIVE if oid == now.table else SHARE, seen.locks.get(now.table, 0))
                seen.locks[now.table] = seen.blocked[now.table] = mode
                (seen.rewritten if oid == now.table else seen.scanned).add(now.table)
        seen.unseen = not self._sees_inside and seen.statement.outline(1) in ("DO", "CALL")
        return reply

    def _compare(self, before: _Sample, after: _Sample, seen: ObservedStatement) -> None:
        for oid, mode in after.locks.items():
            seen.locks[oid] = max(mode, seen.locks.get(oid, 0))
        replaced = {oid for oid, was in before.relations.items() if after.relations.get(oid, was).file != was.file}
        for oid, now in after.relations.items():
            was = before.relations.get(oid, _Counters(now.table, now.file, 0, 0))
            if now.table in replaced:
                if _truncates(seen.statement):
                    continue
                seen.rewritten.add(now.table)
            elif self._is_scan(oid, was, now, by_ddl=after.after_ddl):
                seen.scanned.add(now.table)
            else:
                continue
            if after.locks.get(now.table, 0) >= SHARE:
                seen.blocked[now.table] = after.locks[now.table]

    def _is_scan(self, oid: int, was: _Counters, now: _Counters, *, by_ddl: bool) -> bool:
        started, of_heap = now.scans > was.scans, oid == now.table
        rows = self._row_counts.get(now.table, 0)
        if rows >= ENOUGH_ROWS:
            return 2 * (now.rows_read - was.rows_read) >= rows or (started and of_heap and by_ddl)
        return started and (of_heap or by_ddl)

    def _sample(self, *, after_ddl: bool = False) -> _Sample:
        return _Sample.parse(next(self._connection.execute(_SAMPLE))[0], after_ddl=after_ddl)

    def _hear(self, notice: psycopg.errors.Diagnostic) -> None:
        if notice.message_primary in ("querywright ddl_command_start", "querywright ddl_command_end"):
            after_ddl = notice.message_primary.endswith("end")
            self._inner.append(_Sample.parse(notice.message_detail or "", after_ddl=after_ddl))


def _truncates(statement: Statement) -> bool:
    """TRUNCATE gives a table a new file too, but copies nothing into it."""
    return statement.outline(1) in ("TRUNCATE", "DO") and bool(re.search(r"(?i)\bTRUNCATE\b", statement.text))
