"""What calling the base's and the patch's code on the same rows showed."""

from pydantic import JsonValue

from harness.core.base import Record
from harness.core.comparison import Grid
from harness.core.kinds import FindingKind
from harness.core.search import SearchResult

Line = tuple[str, int]
"""A path, and a line there."""


class CallWitness(Record):
    kind: FindingKind
    call: str
    """Such as `POST /orders/7/`, or `transfer(db, source=1, target=2)`."""
    aspect: str
    """What differs, such as `returns`, `raises` or `tables.orders`."""
    before: JsonValue
    """The base's side of that. A string that starts with a quotation mark is a text, and any other a printed value."""
    after: JsonValue
    part: str = ""
    """The field in which they really differ. Others may differ by chance, as a new row's id does."""
    tables: list[Grid]
    """The rows that the call starts from, in the columns that matter."""
    background: list[str] = []
    """Those of the tables that the change does not touch, such as a request's sessions and users."""
    sql: str
    """Loads those rows."""
    clock: str = ""
    """The time of the call, if it was moved."""
    is_generated: bool = False
    """Some rows are not the test's. They meet the schema's constraints, but the application may never write them."""
    write: int = 0
    """For `atomicity` and `error`, which of the call's writes failed. For a `race`, before which a caller waited."""
    in_other_order: bool = False
    """For a `race`: the second caller passed the same values in another order."""
    rival: str = ""
    """For a `race`: the second call, where it is of another function."""
    lines: list[Line] = []
    """Of the changed functions, those that the patch ran."""


class QueryCount(Record):
    """How many queries each side sent on one data set."""

    before: int
    after: int
    lines: list[Line]
    """The watched lines that the patch ran there."""


class Replay(SearchResult):
    call: str
    witnesses: list[CallWitness] = []
    data_sets: int = 0
    uses_the_database: bool = True
    ran_out_of_time: bool = False
    lines: list[Line] = []
    """The watched lines that the patch ran on several data sets."""
    base_lines: list[Line] = []
    shapes: frozenset[str] = frozenset()
    """Of the statements that either side sent."""
    took_other_ways: bool = False
    """The two sides ran other lines on some rows, or sent other statements."""
    loses_a_lock: bool = False
    """The patch reads a table without the row locks that the base took."""
    hides_transactions: bool = False
    """The base's call wrote without beginning a transaction, since the test had handed it one."""
    schedules: int = 0
    """How many ways two calls at once were tried."""
    unraced: str = ""
    """Why a call that writes could not be raced."""
    failed_writes: int = 0
    query_counts: list[QueryCount] = []
    """On a few rows and on many. Empty unless both sides got through both."""
