"""How much work a query took before and after a change, at two sizes of generated data."""

from typing import Literal

from harness.core.records import Record
from harness.core.search import SearchResult

WorkUnit = Literal["buffers", "rows read"]


class Work(Record):
    rows: int
    """In the largest table that was filled."""
    amount: int
    """PostgreSQL: shared buffers hit or read by the execution. ClickHouse: rows read."""
    plan: str
    """The scans and joins, on one line."""


class WorkComparison(SearchResult):
    unit: WorkUnit
    before: list[Work]
    """At the small size, then at the large."""
    after: list[Work]
    same_results: bool | None
    """Whether both gave the same bag of rows at the large size. None if a shortfall leaves that open."""
