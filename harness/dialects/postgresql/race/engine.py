"""The search as a whole: which starting rows, which schedules, and what to say at the end.

Statements commute until one side commits, waits or releases a lock, so about n times m schedules cover transactions of
n and m statements. Apart from `pauses`, sides change only between statements or where one waits, so other gaps inside a
function are not explored. A script's own timeouts are switched off, since their expiry would depend on the machine's
speed.
"""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

from harness.core.race import Anomaly, Race, SerialRun
from harness.dialects.errors import SqlError
from harness.dialects.postgresql.catalog import PostgresCatalog
from harness.dialects.postgresql.omissions import with_omissions
from harness.dialects.postgresql.race.client import TransactionScript
from harness.dialects.postgresql.race.coverage import WriteCoverage, constant_error
from harness.dialects.postgresql.race.oracle import SERIALIZATION_FAILURE, SerializabilityOracle
from harness.dialects.postgresql.race.pauses import pauses
from harness.dialects.postgresql.race.runner import ScheduleRun, ScheduleRunner
from harness.dialects.postgresql.race.starting_rows import generated_starts
from harness.dialects.postgresql.script_hints import script_hints
from harness.dialects.postgresql.server import Postgres
from harness.evidence.deadline import DEFAULT_SECONDS, Deadline, until_out_of_time
from harness.evidence.race.schedules import interleavings
from harness.sql.files import SqlFile

MOST_SCHEDULES = 1_000
MOST_STATEMENTS_SENT = 30_000
"""Both are for one set of starting rows."""

_MOST_UNFINISHED_STARTS = 3
# Syntax, unknown names and unsupported features: mistakes in the file, whatever the rows.
_MISTAKES = ("42", "0A", "3F", "25", "3B")
# With these, a statement sees the other side's locks without waiting for them, so no two statements surely commute.
_SEES_LOCKS = re.compile(r"SKIP\s+LOCKED|NOWAIT|pg_try_advisory|pg_locks|lock_timeout", re.IGNORECASE)
_ROUTINES = """
SELECT prosrc FROM pg_proc WHERE oid >= 16384
UNION ALL SELECT pg_get_viewdef(oid) FROM pg_class WHERE oid >= 16384 AND relkind = 'v'
"""


def race(
    server: Postgres,
    database: str,
    a: SqlFile,
    b: SqlFile,
    *,
    seconds: float = DEFAULT_SECONDS,
    is_harmful: Callable[[Anomaly], bool] = bool,
) -> Race:
    """Race two files on copies of a loaded database, which stays as it is and must have no open connection.

    The search ends at the first anomaly whose kind and schedule are harmful. Failing that, it reports the first one.
    Raises `SqlError` for a file that cannot run. When time runs out, the result says that it is not complete.
    """
    scripts = TransactionScript.read("A", a), TransactionScript.read("B", b)
    return with_omissions(
        server, database, lambda: _Search(server, database, scripts, Deadline(seconds), is_harmful).run()
    )


class _Search:
    def __init__(
        self,
        server: Postgres,
        database: str,
        scripts: tuple[TransactionScript, TransactionScript],
        deadline: Deadline,
        is_harmful: Callable[[Anomaly], bool],
    ) -> None:
        self._server, self._database, self._scripts, self._deadline = server, database, scripts, deadline
        self._is_harmful = is_harmful
        self._anomaly: Anomaly | None = None
        self._schedules = self._data_sets = self._aborts = self._unfinished_starts = 0
        self._shortfalls: list[str] = []
        self._hints = script_hints(statement for script in scripts for statement in script.statements)
        with server.connect(database) as connection:
            reach = PostgresCatalog(connection).reach(self._hints)
            sources = [*self._hints, *(source for (source,) in connection.execute(_ROUTINES))]
            probes = (f"SELECT FROM {name} LIMIT 1".encode() for name in reach.tables)
            self._holds_rows = [bool(connection.execute(probe).rowcount) for probe in probes]
        self._every_order = any(map(_SEES_LOCKS.search, sources))
        self._lock_alike = scripts[0].statements == scripts[1].statements and "random" not in " ".join(sources).lower()
        self._coverage = WriteCoverage(scripts, reach)

    def run(self) -> Race:
        with until_out_of_time(self._shortfalls, self._deadline.statement_seconds):
            self._try_starting_rows()
        return Race(
            first=self._scripts[0].name,
            second=self._scripts[1].name,
            anomaly=self._anomaly,
            schedules=self._schedules,
            data_sets=self._data_sets,
            aborts=self._aborts,
            shortfalls=self._shortfalls,
        )

    def _try_starting_rows(self) -> None:
        if self._finds_harm(""):
            return
        if self._holds_rows and (self._coverage.untried or not any(self._holds_rows)):
            starts = generated_starts(self._server, self._database, self._hints, self._deadline)
            for rows in [*starts.usual, *starts.spare]:
                is_wanted = rows in starts.usual or self._coverage.untried
                if is_wanted and self._finds_harm(rows, only_if_new=rows not in starts.usual):
                    return
            self._shortfalls += [f"No row could be generated for {t}: {why}." for t, why in starts.unfilled.items()]
        if len(doomed := self._coverage.doomed()) == len(self._scripts):
            raise doomed[0]
        if self._unfinished_starts:
            most = f"{MOST_SCHEDULES:,} schedules or {MOST_STATEMENTS_SENT:,} statements"
            self._shortfalls.append(f"The search ended at its limit of {most}, with interleavings left to try.")
        self._shortfalls += self._coverage.shortfalls()

    def _finds_harm(self, rows: str, *, only_if_new: bool = False) -> bool:
        """With `only_if_new`, the rows are raced only if they put a statement to work that had none."""
        if self._unfinished_starts >= _MOST_UNFINISHED_STARTS:
            return False
        with ExitStack() as runners:

            @functools.cache
            def oracle_with(own_ranges: tuple[str, ...]) -> SerializabilityOracle:
                runner = ScheduleRunner(self._server, self._database, rows, self._deadline, own_ranges)
                return SerializabilityOracle(runners.enter_context(runner), self._scripts)

            oracle, untried = oracle_with(()), self._coverage.untried if only_if_new else []
            self._refuse_mistakes(oracle.serial_runs())
            for run in oracle.serial_runs():
                self._coverage.add(run, oracle.runner.start)
            if only_if_new and self._coverage.untried == untried:
                return False
            self._data_sets += bool(rows)
            sent = 0
            for number, run in enumerate(self._runs(oracle)):
                self._schedules += 1
                self._aborts += not run.pause and any(step.sqlstate == SERIALIZATION_FAILURE for step in run.steps)
                self._coverage.add(run, oracle.runner.start)
                if kind := oracle.suspicion(run):
                    is_harmful = self._is_harmful(Anomaly(kind=kind, rows=rows, schedule=run.steps, serial=[]))
                    if (is_harmful or not self._anomaly) and (anomaly := _confirmed(run, oracle_with, rows)):
                        self._anomaly = anomaly
                        if is_harmful:
                            return True
                if number >= MOST_SCHEDULES or sent >= MOST_STATEMENTS_SENT:
                    self._unfinished_starts += 1
                    break
                sent += len(run.steps)
        return False

    def _runs(self, oracle: SerializabilityOracle) -> Iterator[ScheduleRun]:
        """The orders of whole statements, and then the schedules in which two statements overlap."""
        runner = oracle.runner
        yield from interleavings(functools.partial(runner.run, self._scripts), every_order=self._every_order)
        if not self._lock_alike:
            a, b = map(runner.footprint, self._scripts)
            for pause in pauses(a, b, oracle.serial_runs()[0].snapshot.growth_since(runner.start)):
                yield runner.run(self._scripts, pause=pause)

    def _refuse_mistakes(self, serial: Sequence[ScheduleRun]) -> None:
        for script in self._scripts:
            if (error := constant_error(serial, script)) and (error.sqlstate or "").startswith(_MISTAKES):
                raise SqlError(script.name, error.line, error.error or "", error.sqlstate)


def _confirmed(
    run: ScheduleRun, oracle_with: Callable[[tuple[str, ...]], SerializabilityOracle], rows: str
) -> Anomaly | None:
    """Who draws which number from a sequence is no anomaly, so one must survive giving each side its own numbers."""
    oracle = oracle_with(())
    drawn = tuple(sorted(state.name for state in run.snapshot.sequences - oracle.runner.start.sequences))
    apart = oracle_with(drawn)
    replay = apart.runner.run(run.scripts, run.plan, run.pause) if drawn else run
    if (drawn and not apart.verdict(replay)) or not (kind := oracle.verdict(run)):
        return None
    serial = oracle.comparisons(run) if kind == "outcome" else []
    if serial and drawn:
        lasting = {tuple(it.order): it for it in apart.comparisons(replay)}
        serial = [_narrowed(it, lasting.get(tuple(it.order), it)) for it in serial]
    return Anomaly(kind=kind, rows=rows, schedule=run.steps, serial=serial, pause=str(run.pause or ""))


def _narrowed(run: SerialRun, lasting: SerialRun) -> SerialRun:
    """Without the differences that are only a matter of sequence numbers."""
    lines = {(it.serially.side, it.serially.line) for it in lasting.answers}
    tables = {table.name for table in lasting.tables}
    return SerialRun(
        order=run.order,
        answers=[it for it in run.answers if (it.serially.side, it.serially.line) in lines],
        tables=[table for table in run.tables if table.name in tables],
    )
