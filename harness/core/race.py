"""What racing two transactions showed."""

from typing import Literal

from harness.core.base import Record
from harness.core.search import SearchResult

Side = Literal["A", "B"]
AnomalyKind = Literal["outcome", "deadlock", "error"]
Row = tuple[str | None, ...]


class ScheduleStep(Record):
    """One statement as it was sent, and the server's answer."""

    side: Side
    line: int
    sql: str
    status: str = ""
    columns: tuple[str, ...] = ()
    rows: tuple[Row, ...] = ()
    error: str | None = None
    sqlstate: str | None = None
    waited: bool = False
    """It waited for a lock of the other side, and was answered only after later steps."""
    implied: bool = False
    """Not in the file: the commit of a statement outside BEGIN, or the rollback after an error."""


class AnswerDifference(Record):
    in_schedule: ScheduleStep
    serially: ScheduleStep


class TableDifference(Record):
    """The rows that only one of the two leaves behind."""

    name: str
    columns: tuple[str, ...]
    in_schedule: list[Row]
    serially: list[Row]


class SerialRun(Record):
    """How the schedule differs from running what committed in it one after the other."""

    order: list[Side]
    answers: list[AnswerDifference]
    tables: list[TableDifference]


class Anomaly(Record):
    kind: AnomalyKind
    rows: str
    """INSERT statements for the generated starting rows. Empty when the schema's own rows were enough."""
    schedule: list[ScheduleStep]
    serial: list[SerialRun]
    """Empty for a deadlock or an error."""
    pause: str = ""
    """How A was held in the middle of a statement, if the schedule needs that."""


class Race(SearchResult):
    first: str
    second: str
    anomaly: Anomaly | None
    schedules: int
    data_sets: int
    """How many generated data sets were tried, besides the schema's own rows."""
    aborts: int = 0
    """Schedules in which a transaction failed to serialize, and so would have to be retried."""
