"""Which statements of a race have done their work. A write that never touched a row has not been raced."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from harness.core.race import ScheduleStep, Side
from harness.dialects.errors import SqlError
from harness.dialects.postgresql.catalog import PostgresDependencies
from harness.dialects.postgresql.race.client import LEFT_OUT, TransactionScript
from harness.dialects.postgresql.race.runner import ScheduleRun
from harness.dialects.postgresql.race.snapshots import DatabaseSnapshot
from harness.sql.parse import QUERY_KINDS, Parsed, parse
from harness.sql.script import Statement

_WRITING = frozenset({"INSERT", "UPDATE", "DELETE", "MERGE"})


@dataclass
class WriteCoverage:
    scripts: Sequence[TransactionScript]
    dependencies: PostgresDependencies
    _touched: set[tuple[Side, int]] = field(default_factory=set)
    _left_out: set[tuple[Side, int]] = field(default_factory=set)
    _errors: dict[Side, ScheduleStep] = field(default_factory=dict)
    _survivors: set[Side] = field(default_factory=set)
    _changed_a_table: bool = False

    def add(self, run: ScheduleRun, start: DatabaseSnapshot) -> None:
        self._touched |= run.touched
        self._left_out |= {(step.side, step.line) for step in run.steps if step.status == LEFT_OUT}
        self._changed_a_table |= run.snapshot.tables != start.tables
        for script in self.scripts:
            if error := _last_error(run, script):
                self._errors.setdefault(script.side, error)
            else:
                self._survivors.add(script.side)

    @property
    def untried(self) -> list[str]:
        """What other starting rows might yet put to work."""
        return [*map(str, self.doomed()), *self._idle_writes()]

    def shortfalls(self) -> list[str]:
        left_out = (
            f"{script.name}, line {line} concerns roles or the server, and was not run."
            for script in self.scripts
            for side, line in sorted(self._left_out)
            if side == script.side
        )
        return list(dict.fromkeys([*self.untried, *left_out]))

    def doomed(self) -> list[SqlError]:
        """For each script that an error ended in every run, the first such error."""
        return [
            SqlError(script.name, error.line, f"it fails even without a race: {error.error}", error.sqlstate)
            for script in self.scripts
            if script.side not in self._survivors and (error := self._errors.get(script.side))
        ]

    def _idle_writes(self) -> Iterator[str]:
        for script in (script for script in self.scripts if script.side in self._survivors):
            for position, statement in enumerate(script.statements, 1):
                twins = {(other.side, position) for other in self.scripts if other.statements == script.statements}
                if twins.isdisjoint(self._touched) and _may_write(statement):
                    yield f"{script.name}, line {statement.line} changed no row in any run."
        statements = (statement for script in self.scripts for statement in script.statements)
        if not self._changed_a_table and self.dependencies.verbs and not any(map(_may_write, statements)):
            yield "The code that the transactions call changed no row in any run."


def _may_write(statement: Statement) -> bool:
    """One that the parser cannot read is judged by its first word."""
    if _WRITING.isdisjoint(statement.outline().split()):
        return False  # This spares most races the loading of the parser.
    parsed = parse(statement.text)
    if isinstance(parsed, Parsed):
        return parsed.kind in QUERY_KINDS and bool(parsed.writes)
    return statement.outline(1) in ("WITH", *_WRITING)


def constant_error(runs: Iterable[ScheduleRun], script: TransactionScript) -> ScheduleStep | None:
    """The error that ended the script in the first run, if one ended it in every run."""
    errors = [_last_error(run, script) for run in runs]
    return errors[0] if all(errors) else None


def _last_error(run: ScheduleRun, script: TransactionScript) -> ScheduleStep | None:
    """The error that ended the script, if one did."""
    if run.committed[script.side].whole:
        return None
    return next((step for step in reversed(run.steps) if step.side == script.side and step.error), None)
