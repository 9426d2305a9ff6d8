"""What measuring needs of a database: one side's query, and a database to fill."""

from collections.abc import Mapping, Sequence, Set
from random import Random
from typing import Protocol

from harness.core.work import Work, WorkUnit
from harness.evidence.compare.results import ResultSet
from harness.evidence.generator.space import DataSpace
from harness.evidence.generator.tables import DataSet
from harness.evidence.work.copies import Copies
from harness.evidence.work.shifts import ShiftSyntax


class Workload(Protocol):
    """Any method may raise `OutOfTime`."""

    unit: WorkUnit
    sizes: tuple[int, ...]
    syntax: ShiftSyntax
    space: DataSpace
    unsettled: Set[str]
    """Words of SQL with which the same rows can give different answers."""
    writes: bool
    keys: Mapping[str, Sequence[tuple[str, ...]]]
    """By table, the sets of columns that the server keeps unique."""
    sorted_by: Set[str]
    """The names of the columns that order the stored rows."""
    partitioned_by: Set[str]
    """The names of the columns of which each new value may cost a new partition."""

    def propose(self, random: Random, number: int) -> DataSet:
        """A small legal data set."""

    def try_query(self, copies: Copies) -> ResultSet | None:
        """The query's answer on a few rows, or None if the server refuses them or the query fails on them."""

    def fill(self, copies: Copies) -> None:
        """Replace the tables' rows."""

    def measure(self, query: str) -> tuple[Work, ResultSet, int]:
        """The work, the answer and the rows handled by its own query, or by another on the same schema."""
