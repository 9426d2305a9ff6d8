"""Decides whether some serial order explains what a schedule did."""

import itertools
from collections.abc import Sequence

from harness.core.race import Anomaly, AnomalyKind, SerialRun, TableRows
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

    def witness(self, kind: AnomalyKind, play: Play, rows: str) -> Anomaly:
        serial = [self._serially(order) for order in _orders(play)] if kind == "outcome" else self.serial_plays()
        names = sorted({name for other in serial for name in self._differing_tables(play, other)})
        shapes = {name: table for other in (play, *serial) for name, table in other.contents.tables.items()}

        def tables(of: Play) -> list[TableRows]:
            shown = names if kind == "outcome" else []
            return [of.contents.tables.get(name) or shapes[name].model_copy(update={"rows": ()}) for name in shown]

        runs = [SerialRun(order=[s.side for s in it.scripts], steps=it.steps, tables=tables(it)) for it in serial]
        return Anomaly(kind=kind, rows=rows, schedule=play.steps, tables=tables(play), serial=runs)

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
        def answers(of: Play) -> list[object]:
            steps = (step for side in sorted(of.committed_steps) for step in of.committed_steps[side])
            return [(step.side, step.line, step.status, step.sqlstate, self._masks.of_step(step)) for step in steps]

        return answers(play) == answers(serial) and not self._differing_tables(play, serial)

    def _differing_tables(self, play: Play, serial: Play) -> list[str]:
        ours, theirs, masked = play.contents.tables, serial.contents.tables, self._masks.of_table
        return [name for name in ours.keys() | theirs.keys() if masked(ours.get(name)) != masked(theirs.get(name))]


def _orders(play: Play) -> list[Order]:
    """The serial orders of whatever committed."""
    return list(itertools.permutations(script for script in play.committed.values() if script.statements))
