"""Decides whether some serial order explains what a schedule did."""

import itertools
from collections.abc import Sequence

from harness.core.race import AnomalyKind, AnswerDifference, ScheduleStep, SerialRun, TableDifference
from harness.dialects.postgresql.race.client import TransactionScript
from harness.dialects.postgresql.race.masks import Masks
from harness.dialects.postgresql.race.runner import ScheduleRun, ScheduleRunner

SERIALIZATION_FAILURE = "40001"
_DEADLOCK = "40P01"

Order = tuple[TransactionScript, ...]


class SerializabilityOracle:
    def __init__(self, runner: ScheduleRunner, scripts: Sequence[TransactionScript]) -> None:
        self.runner = runner
        self._scripts = scripts
        self._masks = Masks(runner.start)
        self._serial: dict[Order, list[ScheduleRun]] = {}

    def serial_runs(self) -> list[ScheduleRun]:
        return [self._serially(order) for order in itertools.permutations(self._scripts)]

    def verdict(self, run: ScheduleRun) -> AnomalyKind | None:
        """An anomaly counts only if a second run repeats it, and the differences between runs are masked."""
        if not self.suspicion(run):
            return None
        again = self.runner.run(run.scripts, run.plan, run.pause)
        self._masks.learn(run, again)
        # The serial runs come before and after the schedule, so that even a clock of whole seconds shows its ticks.
        for order in _orders(run):
            later = self.runner.run(order)
            self._masks.learn(self._serially(order), later)
            self._serial[order].append(later)
        return self.suspicion(run) if self.suspicion(again) else None

    def comparisons(self, run: ScheduleRun) -> list[SerialRun]:
        return [self._compared(run, self._serially(order)) for order in _orders(run)]

    def suspicion(self, run: ScheduleRun) -> AnomalyKind | None:
        """What this one run seems to show, before it is repeated."""
        errors = {(step.side, step.sqlstate) for step in run.steps if step.error}
        usual = {(step.side, step.sqlstate) for serial in self.serial_runs() for step in serial.steps if step.error}
        unusual = {sqlstate for _, sqlstate in errors - usual} - {SERIALIZATION_FAILURE}
        if run.pause:  # A side may see the third session's lock, so nothing else in such a run is its own doing.
            return "deadlock" if _DEADLOCK in unusual else None
        if unusual:
            return "deadlock" if _DEADLOCK in unusual else "error"
        serial_runs = (serial for order in _orders(run) for serial in self._all_runs(order))
        return None if any(self._alike(run, serial) for serial in serial_runs) else "outcome"

    def _serially(self, order: Order) -> ScheduleRun:
        return self._all_runs(order)[0]

    def _all_runs(self, order: Order) -> list[ScheduleRun]:
        if order not in self._serial:
            self._serial[order] = [self.runner.run(order)]
        return self._serial[order]

    def _alike(self, run: ScheduleRun, serial: ScheduleRun) -> bool:
        ours, theirs = ([self._answer(step) for step in _committed_steps(it)] for it in (run, serial))
        return ours == theirs and not self._table_differences(run, serial)

    def _answer(self, step: ScheduleStep) -> tuple[object, ...]:
        return step.side, step.line, step.status, step.sqlstate, self._masks.of_step(step)

    def _compared(self, run: ScheduleRun, serial: ScheduleRun) -> SerialRun:
        answers = [
            AnswerDifference(in_schedule=ours, serially=theirs)
            for side, steps in run.committed_steps.items()
            for ours, theirs in zip(steps, (step for step in serial.steps if step.side == side), strict=False)
            if ours.line == theirs.line and self._answer(ours) != self._answer(theirs)
        ]
        order = [script.side for script in serial.scripts]
        return SerialRun(order=order, answers=answers, tables=self._table_differences(run, serial))

    def _table_differences(self, run: ScheduleRun, serial: ScheduleRun) -> list[TableDifference]:
        differences = []
        for name, table in sorted((run.snapshot.tables | serial.snapshot.tables).items()):
            ours, theirs = (self._masks.of_table(it.snapshot.tables.get(name)) for it in (run, serial))
            if ours != theirs:
                here, there = list((ours - theirs).elements()), list((theirs - ours).elements())
                differences.append(TableDifference(name=name, columns=table.columns, in_schedule=here, serially=there))
        return differences


def _committed_steps(run: ScheduleRun) -> list[ScheduleStep]:
    return [step for side in sorted(run.committed_steps) for step in run.committed_steps[side]]


def _orders(run: ScheduleRun) -> list[Order]:
    """The serial orders of whatever committed."""
    return list(itertools.permutations(script for script in run.committed.values() if script.statements))
