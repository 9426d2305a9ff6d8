"""What `compare` found. Every row in these records was generated, or computed from generated rows."""

from typing import Literal, get_args

from harness.core.base import Record
from harness.core.engines import Engine
from harness.core.kinds import DifferenceKind
from harness.core.search import SearchResult
from harness.core.text import counted

Shape = Literal["fan-out", "equal values", "NULL", "empty", "tie", "unmerged parts", "particular values", "any data"]
Cells = tuple[str | None, ...]
SIDES = ("before", "after")


class Grid(Record):
    """Some rows, as the server prints them."""

    name: str = ""
    columns: list[str] = []
    rows: list[Cells] = []
    left_out: list[str] = []
    """The table's other columns."""


class Answer(Record):
    """What one query did on a witness."""

    result: Grid = Grid()
    types: list[str] = []
    error: str | None = None
    tables: list[Grid] = []
    """The tables that the two queries left in different states."""


class Witness(Record):
    shape: Shape
    """What the data was shown to need for the difference. Where nothing was shown, it is "particular values"."""
    cause: str = ""
    """The experiment behind the shape, as a sentence."""
    kinds: list[DifferenceKind]
    summary: str
    sql: str
    """Loads the rows into a database with the schema."""
    tables: list[Grid]
    """Those rows, in their keys and the columns that the queries use."""
    parameters: dict[str, str] = {}
    """The generated bind values, as SQL."""
    before: Answer
    after: Answer

    def summary_for(self, before: str, after: str) -> str:
        """The summary, with other names for the two queries."""
        own, renamed = (contrast(self.before, self.after, names) for names in (SIDES, (before, after)))
        return renamed if own and self.summary == own else self.summary


def contrast(before: Answer, after: Answer, sides: tuple[str, str]) -> str:
    """That only one query fails, or that one returns more rows. Empty if neither is so."""
    if before.error or after.error:
        return f"only {sides[not before.error]} fails."
    old, new = len(before.result.rows), len(after.result.rows)
    return f"{sides[0]} returns {counted(old, 'row')}, {sides[1]} {new:,}." if old != new else ""


class Comparison(SearchResult):
    engine: Engine
    witnesses: list[Witness] = []
    data_sets: int
    before_returned_rows: int
    """On how many of the data sets the query returned a row, or wrote one."""
    after_returned_rows: int
    undetermined: list[str] = []
    """What a query leaves to the server's choice. That is never counted as a difference."""
    open_choices: list[str] = []
    """Where only `after` is undetermined: its versions with the ties broken, either of which the server may act as."""
    masked: list[str] = []
    """The columns that were left out because they differ between two runs of one query."""

    @property
    def differs(self) -> bool:
        return bool(self.witnesses)

    @property
    def kinds(self) -> list[DifferenceKind]:
        return [kind for kind in get_args(DifferenceKind) if any(kind in witness.kinds for witness in self.witnesses)]
