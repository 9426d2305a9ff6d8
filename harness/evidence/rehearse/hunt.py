"""Searches for rows that a migration loses or fails on, and shrinks each find to a witness."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from harness.core.rehearsal import Hazard
from harness.dialects.postgresql.generator import PostgresGenerator
from harness.evidence.deadline import Deadline, OutOfTime
from harness.evidence.generator.shrinking import shrink
from harness.evidence.generator.tables import DataSet
from harness.evidence.rehearse import safer
from harness.evidence.rehearse.losses import Loss, find_losses
from harness.evidence.rehearse.migration import Failure
from harness.evidence.rehearse.sameness import Sameness
from harness.evidence.rehearse.snapshot import Snapshot, take_snapshot
from harness.evidence.rehearse.trials import IllegalRows, Trial, Trials
from harness.report.tables import shown
from harness.sql.script import Statement

_CONFIRMATIONS = 2
"""A sign that so many exact runs have not repeated is a quirk of the quick ones."""


@dataclass(frozen=True)
class FailureSign:
    position: int
    sqlstate: str | None
    column: str | None

    @classmethod
    def of(cls, failure: Failure) -> "FailureSign":
        return cls(failure.position, failure.error.sqlstate, failure.column)


Sign = Loss | FailureSign


@dataclass
class Hunt:
    trials: Trials
    generator: PostgresGenerator
    sameness: Sameness
    tables: list[int]
    newest_table: int
    deadline: Deadline
    settled: set[Sign] = field(default_factory=set)
    hazards: list[Hazard] = field(default_factory=list)
    data_sets: int = 0
    migrated_with_rows: set[str] = field(default_factory=set)
    """The tables that held a row in some run that succeeded."""
    _attempts: Counter[Sign] = field(default_factory=Counter)

    def run(self, proposals: Iterable[DataSet], most: int) -> bool:
        """False if proposals were left after `most` different ones."""
        tried = set[str]()
        for data in proposals:
            if (rows := self.generator.sql(data)) in tried:
                continue
            if len(tried) >= most:
                return False
            self.deadline.check()
            tried.add(rows)
            signs = self._signs(data)
            self.data_sets += signs is not None
            for sign in signs or []:
                if sign not in self.settled and self._attempts[sign] < _CONFIRMATIONS:
                    self._attempts[sign] += 1
                    self._confirm(self._shrunk(data, sign))
        return True

    def _signs(self, data: DataSet) -> list[Sign] | None:
        """None for rows that are not legal."""
        try:
            with self.trials.quick(self.generator.sql(data)) as trial:
                before = self._snapshot(trial)
                if failure := trial.migrate():
                    return [FailureSign.of(failure)]
                after = self._snapshot(trial)
        except IllegalRows:
            return None
        self.migrated_with_rows.update(table.name for table in before.values() if table.rows)
        return [*find_losses(before, after, self.sameness)]

    def _shrunk(self, data: DataSet, sign: Sign) -> DataSet:
        def shows(smaller: DataSet) -> bool:
            self.deadline.check_while_shrinking()
            return sign in (self._signs(smaller) or [])

        try:
            return shrink(data, shows)
        except OutOfTime:
            self._confirm(data)
            raise

    def _confirm(self, data: DataSet) -> None:
        """Run exactly as psql would, and note after which statement each loss is there to stay."""
        rows = self.generator.sql(data)
        history: list[tuple[Statement, Snapshot]] = []
        with self.trials.exact(rows) as trial:
            before = self._snapshot(trial)
            failure = trial.migrate(lambda statement: history.append((statement, self._snapshot(trial))))
            after = before if failure else self._snapshot(trial)
        if failure:
            self._keep(FailureSign.of(failure), failure_hazard(failure, rows))
        earlier = [(statement, find_losses(before, then, self.sameness)) for statement, then in history]
        for loss in find_losses(before, after, self.sameness):
            last_intact = max((n for n, (_, losses) in enumerate(earlier) if loss not in losses), default=-1)
            self._keep(loss, _loss_hazard(loss, earlier[min(last_intact + 1, len(earlier) - 1)][0].line, rows))

    def _keep(self, sign: Sign, hazard: Hazard) -> None:
        if sign not in self.settled:
            self.settled.add(sign)
            self.hazards.append(hazard)

    def _snapshot(self, trial: Trial) -> Snapshot:
        return take_snapshot(trial.connection, self.tables, self.newest_table)


def failure_hazard(failure: Failure, rows: str) -> Hazard:
    which = "these legal rows" if rows else "the rows that the schema holds"
    return Hazard(
        kind="fails_on_data",
        line=failure.error.line,
        table=failure.table,
        message=f"It fails on {which}: {failure.error.cause.rstrip('.')}.",
        rows=rows,
        safer=safer.for_failure(failure.error.sqlstate),
    )


def _loss_hazard(loss: Loss, line: int, rows: str) -> Hazard:
    was, column = ", ".join(map(shown, loss.was)), f"{loss.table}.{loss.column}"
    messages = {
        "table dropped": f"The rows of {loss.table} are destroyed, such as ({was}).",
        "row deleted": f"Rows of {loss.table} are deleted, such as ({was}).",
        "column dropped": f"The values of {column} are destroyed, such as {was}.",
        "changed": f"In {column}, {was} becomes {shown(loss.now)}.",
        "merged": f"In {column}, the different values {was} both become {shown(loss.now)}.",
    }
    way = safer.CHANGED if loss.how in ("changed", "merged") else safer.DROPPED
    return Hazard(kind="data_loss", line=line, table=loss.table, message=messages[loss.how], rows=rows, safer=way)
