"""The search as a whole: which starting rows, which schedules, and what to say at the end."""

import functools
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from harness.core.race import Anomaly, Race, SerialRun, Step
from harness.databases.postgres import Postgres
from harness.databases.psql import SqlError
from harness.databases.sql_files import SqlFile
from harness.evidence.deadline import Deadline, OutOfTime
from harness.evidence.race.client import LEFT_OUT, Script
from harness.evidence.race.judge import SERIALIZATION_FAILURE, Judge
from harness.evidence.race.search import SEES_LOCKS, interleavings
from harness.evidence.race.stage import Play, Stage
from harness.evidence.race.starting_rows import starting_rows

DEFAULT_SECONDS = 30.0

# Syntax, unknown names and unsupported features: mistakes in the file, whatever the rows.
_MISTAKES = ("42", "0A", "3F", "25", "3B")
_ROUTINES = """
SELECT prosrc FROM pg_proc WHERE oid >= 16384
UNION ALL SELECT pg_get_viewdef(oid) FROM pg_class WHERE oid >= 16384 AND relkind = 'v'
"""


def race(server: Postgres, database: str, a: SqlFile, b: SqlFile, *, seconds: float = DEFAULT_SECONDS) -> Race:
    """Race two files on copies of a loaded database, which stays as it is and must have no open connection.

    Raises `SqlError` for a file that cannot run. When time runs out, the result says that it is not complete.
    """
    search = _Search(server, database, (Script.read("A", a), Script.read("B", b)), Deadline(seconds))
    anomaly = None
    try:
        anomaly = search.run()
    except OutOfTime:
        search.shortfalls.append(f"The time limit of {seconds:.3g} s ended the search with interleavings left to try.")
    return Race(
        first=a.name,
        second=b.name,
        anomaly=anomaly,
        schedules=search.schedules,
        data_sets=search.data_sets,
        aborts=search.aborts,
        shortfalls=search.shortfalls,
    )


@dataclass
class _Search:
    server: Postgres
    database: str
    scripts: tuple[Script, Script]
    deadline: Deadline
    schedules: int = 0
    data_sets: int = 0
    aborts: int = 0
    shortfalls: list[str] = field(default_factory=list)
    _serial_plays: list[Play] = field(default_factory=list)

    def run(self) -> Anomaly | None:
        text = ";\n".join(statement.text for script in self.scripts for statement in script.statements)
        with self.server.connect(self.database) as connection:
            sources = [text, *(source for (source,) in connection.execute(_ROUTINES))]
        every_order = any(SEES_LOCKS.search(source) for source in sources)
        with closing(starting_rows(self.server, self.database, self.scripts)) as data_sets:
            for rows in data_sets:
                self.data_sets += bool(rows)
                if anomaly := self._search(rows, every_order=every_order):
                    return anomaly
        self._note_what_never_ran()
        return None

    def _search(self, rows: str, *, every_order: bool) -> Anomaly | None:
        with ExitStack() as stages:

            @functools.cache
            def judge_with(own_ranges: tuple[str, ...]) -> Judge:
                stage = Stage(self.server, self.database, rows, self.deadline, own_ranges)
                return Judge(stages.enter_context(stage), self.scripts)

            judge = judge_with(())
            self._serial_plays += judge.serial_plays()
            self._refuse_mistakes(judge.serial_plays())
            for play in interleavings(judge.stage, self.scripts, every_order=every_order):
                self.schedules += 1
                self.aborts += any(step.sqlstate == SERIALIZATION_FAILURE for step in play.steps)
                if judge.suspects(play) and (anomaly := _confirmed(play, judge_with, rows)):
                    return anomaly
        return None

    def _refuse_mistakes(self, serial: Sequence[Play]) -> None:
        for script in self.scripts:
            if (error := _constant_error(serial, script)) and (error.sqlstate or "").startswith(_MISTAKES):
                raise SqlError(script.name, error.line, error.error or "", error.sqlstate)

    def _note_what_never_ran(self) -> None:
        doomed = [
            SqlError(s.name, it.line, f"it fails even without a race: {it.error}", it.sqlstate)
            for s in self.scripts
            if (it := _constant_error(self._serial_plays, s))
        ]
        if len(doomed) == len(self.scripts):
            raise doomed[0]
        self.shortfalls += map(str, doomed)
        for script in self.scripts:
            steps = [step for play in self._serial_plays for step in play.steps if step.side == script.side]
            busy = {step.line for step in steps if not step.implied and not _touched_nothing(step)}
            for line in sorted({step.line for step in steps} - busy):
                self.shortfalls.append(f"{script.name}, line {line} changed no row in either serial order.")
            for line in sorted({step.line for step in steps if step.status == LEFT_OUT}):
                self.shortfalls.append(f"{script.name}, line {line} concerns roles or the server, and was not run.")


def _confirmed(play: Play, judge_with: Callable[[tuple[str, ...]], Judge], rows: str) -> Anomaly | None:
    """Who draws which number from a sequence is no anomaly, so one must survive giving each side its own numbers."""
    judge = judge_with(())
    drawn = tuple(sorted(state.name for state in play.contents.sequences - judge.stage.start.sequences))
    apart = judge_with(drawn)
    replay = apart.stage.play(play.scripts, play.plan) if drawn else play
    if (drawn and not apart.verdict(replay)) or not (kind := judge.verdict(play)):
        return None
    serial = judge.comparisons(play) if kind == "outcome" else []
    if serial and drawn:
        lasting = {tuple(run.order): run for run in apart.comparisons(replay)}
        serial = [_narrowed(run, lasting.get(tuple(run.order), run)) for run in serial]
    return Anomaly(kind=kind, rows=rows, schedule=play.steps, serial=serial)


def _narrowed(run: SerialRun, lasting: SerialRun) -> SerialRun:
    """Without the differences that are only a matter of sequence numbers."""
    lines = {(it.serially.side, it.serially.line) for it in lasting.answers}
    tables = {table.name for table in lasting.tables}
    return SerialRun(
        order=run.order,
        answers=[it for it in run.answers if (it.serially.side, it.serially.line) in lines],
        tables=[table for table in run.tables if table.name in tables],
    )


def _constant_error(plays: Sequence[Play], script: Script) -> Step | None:
    """The error that ended the script in the first play, if one ended it in every play."""
    errors = [_last_error(play, script) for play in plays]
    return errors[0] if all(errors) else None


def _last_error(play: Play, script: Script) -> Step | None:
    """The error that ended the script, if one did."""
    if play.committed[script.side].whole:
        return None
    return next((step for step in reversed(play.steps) if step.side == script.side and step.error), None)


def _touched_nothing(step: Step) -> bool:
    return step.status in ("UPDATE 0", "DELETE 0", "INSERT 0 0", "MERGE 0")
