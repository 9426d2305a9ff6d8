"""Decides whether some serial order explains what a schedule did."""

import itertools
from collections.abc import Sequence

from harness.core.race import AnomalyKind, AnswerDifference, SerialRun, Step, TableDifference
from harness.evidence.race.client import Script
from harness.evidence.race.masks import Masks
from harness.evidence.race.stage import Play, Stage

SERIALIZATION_FAILURE = "40001"
_DEADLOCK = "40P01"

Order = tuple[Script, ...]


class Judge:
    def __init__(self, stage: Stage, scripts: Sequence[Script]) -> None:
        self.stage = stage
        self._scripts = scripts
        self._masks = Masks(stage.start)
        self._serial: dict[Order, list[Play]] = {}

    def serial_plays(self) -> list[Play]:
        return [self._serially(order) for order in itertools.permutations(self._scripts)]

    def suspects(self, play: Play) -> bool:
        return self._fault(play) is not None

    def verdict(self, play: Play) -> AnomalyKind | None:
        """An anomaly counts only if a second run repeats it, and the differences between runs are masked."""
        if not self._fault(play):
            return None
        again = self.stage.play(play.scripts, play.plan)
        self._masks.learn(play, again)
        # The serial runs come before and after the schedule, so that even a clock of whole seconds shows its ticks.
        for order in _orders(play):
            later = self.stage.play(order)
            self._masks.learn(self._serially(order), later)
            self._serial[order].append(later)
        return self._fault(play) if self._fault(again) else None

    def comparisons(self, play: Play) -> list[SerialRun]:
        return [self._compared(play, self._serially(order)) for order in _orders(play)]

    def _fault(self, play: Play) -> AnomalyKind | None:
        errors = {(step.side, step.sqlstate) for step in play.steps if step.error}
        usual = {(step.side, step.sqlstate) for serial in self.serial_plays() for step in serial.steps if step.error}
        unusual = {sqlstate for _, sqlstate in errors - usual} - {SERIALIZATION_FAILURE}
        if unusual:
            return "deadlock" if _DEADLOCK in unusual else "error"
        serial_plays = (serial for order in _orders(play) for serial in self._all_runs(order))
        return None if any(self._alike(play, serial) for serial in serial_plays) else "outcome"

    def _serially(self, order: Order) -> Play:
        return self._all_runs(order)[0]

    def _all_runs(self, order: Order) -> list[Play]:
        if order not in self._serial:
            self._serial[order] = [self.stage.play(order)]
        return self._serial[order]

    def _alike(self, play: Play, serial: Play) -> bool:
        ours, theirs = ([self._answer(step) for step in _committed_steps(it)] for it in (play, serial))
        return ours == theirs and not self._table_differences(play, serial)

    def _answer(self, step: Step) -> tuple[object, ...]:
        return step.side, step.line, step.status, step.sqlstate, self._masks.of_step(step)

    def _compared(self, play: Play, serial: Play) -> SerialRun:
        answers = [
            AnswerDifference(in_schedule=ours, serially=theirs)
            for side, steps in play.committed_steps.items()
            for ours, theirs in zip(steps, (step for step in serial.steps if step.side == side), strict=False)
            if ours.line == theirs.line and self._answer(ours) != self._answer(theirs)
        ]
        order = [script.side for script in serial.scripts]
        return SerialRun(order=order, answers=answers, tables=self._table_differences(play, serial))

    def _table_differences(self, play: Play, serial: Play) -> list[TableDifference]:
        differences = []
        for name, table in sorted((play.contents.tables | serial.contents.tables).items()):
            ours, theirs = (self._masks.of_table(it.contents.tables.get(name)) for it in (play, serial))
            if ours != theirs:
                here, there = list((ours - theirs).elements()), list((theirs - ours).elements())
                differences.append(TableDifference(name=name, columns=table.columns, in_schedule=here, serially=there))
        return differences


def _committed_steps(play: Play) -> list[Step]:
    return [step for side in sorted(play.committed_steps) for step in play.committed_steps[side]]


def _orders(play: Play) -> list[Order]:
    """The serial orders of whatever committed."""
    return list(itertools.permutations(script for script in play.committed.values() if script.statements))
