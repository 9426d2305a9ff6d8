"""What `compare` found. Every row in these records was generated, or computed from generated rows."""

from collections import Counter
from typing import Literal, get_args

from harness.core.base import Record
from harness.core.engines import Engine
from harness.core.kinds import DifferenceKind
from harness.core.search import SearchResult
from harness.core.text import counted, one_line

Shape = Literal["fan-out", "equal values", "NULL", "empty", "tie", "unmerged parts", "particular values", "any data"]
Cells = tuple[str | None, ...]
SIDES = ("before", "after")
_MOST_PAIRED = 50
_CELL = 40


class Grid(Record):
    """Some rows, as the server prints them."""

    name: str = ""
    columns: list[str] = []
    rows: list[Cells] = []
    left_out: list[str] = []
    """The table's other columns."""
    edited: list[str] = []
    """The columns at which the change edits a statement. A narrow view keeps these."""


def unmatched_rows(grid: Grid, other: Grid) -> list[int]:
    """The places of the rows that `other` lacks, or has less often."""
    left, places = Counter(other.rows), []
    for place, row in enumerate(grid.rows):
        left[row] -= 1
        places += [place] * (left[row] < 0)
    return places


def unequal_cells(old: Grid, new: Grid) -> list[tuple[int, int, int]]:
    """Pairs each changed row with the one most like it. Gives the two rows' places and the column, for each cell."""

    def columns(a: int, b: int) -> list[int]:
        return [index for index, (was, now) in enumerate(zip(old.rows[a], new.rows[b], strict=False)) if was != now]

    cells, free = [], unmatched_rows(new, old)[:_MOST_PAIRED]
    for a in unmatched_rows(old, new)[: len(free)]:
        _, b = min((len(columns(a, each)), each) for each in free)
        free.remove(b)
        cells += [(a, b, column) for column in columns(a, b)]
    return cells


def briefest_change(old: Grid, new: Grid) -> tuple[str, str, str] | None:
    """A column, and a value in it on each side. The briefest is the easiest to read, and is seldom a time or a key."""
    if len(old.columns) != len(new.columns):
        return None
    cells = (
        (one_line(new.columns[column], _CELL), _spelled(old.rows[a][column]), _spelled(new.rows[b][column]))
        for a, b, column in unequal_cells(old, new)
    )
    return min((cell for cell in cells if cell[1] != cell[2]), key=lambda cell: len(cell[1] + cell[2]), default=None)


def _spelled(value: str | None) -> str:
    if value is None:
        return "NULL"
    return f"'{value[:_CELL]}'" if value in ("", "NULL") or value != value.strip() else one_line(value, _CELL)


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
    """That only one query fails, that one returns more rows, or a value that differs. Empty if none is so."""
    if before.error or after.error:
        return f"only {sides[not before.error]} fails."
    old, new = len(before.result.rows), len(after.result.rows)
    if old != new:
        return f"{sides[0]} returns {counted(old, 'row')}, {sides[1]} {new:,}."
    cell = briefest_change(before.result, after.result)
    return f"{sides[0]} returns {cell[0]} = {cell[1]}, {sides[1]} {cell[2]}." if cell else ""


class Comparison(SearchResult):
    engine: Engine
    witnesses: list[Witness] = []
    data_sets: int
    before_returned_rows: int
    """On how many of the data sets the query returned a row, or wrote one."""
    after_returned_rows: int
    found_no_rows: bool = False
    """No generated row made a difference to either query."""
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
