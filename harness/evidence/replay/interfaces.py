"""What replay needs of a language, and of a database."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import ClassVar, TypeVar

from harness.core.base import Record
from harness.core.errors import QuerywrightError
from harness.evidence.generator.space import DataSpace
from harness.evidence.generator.tables import DataSet, Row, Value
from harness.sql.parse import Sql

StoredRow = Mapping[str, Value]
Tables = Mapping[str, Sequence[StoredRow]]
"""Rows by their table's name, in the order in which they are stored."""

Message = TypeVar("Message", bound=Record)


class NotReplayable(QuerywrightError):
    """The message says why."""


class StoppedTest(ABC):
    """A process of one side, which waits at the test's call into production code."""

    @abstractmethod
    def send(self, command: Record) -> None: ...

    @abstractmethod
    def has_replied(self, seconds: float) -> bool: ...

    @abstractmethod
    def receive(self, kind: type[Message]) -> Message:
        """Raises `NotReplayable` if the process ends or hangs."""

    @abstractmethod
    def statements(self) -> list[Sql]:
        """What it has sent to the database since it stopped, or since this was last asked, with the values in place."""


@dataclass(frozen=True)
class ReplayEffort:
    most_data_sets: int | None = None
    """For a database on which the usual number would take too long."""
    generated_every: int = 4
    layers: int = 1
    """How many data sets are joined into a generated one."""


class RowStore(ABC):
    """The database that a stopped test uses. It sees every write of the test's."""

    has_transactions: ClassVar[bool] = True
    """Without them there is no atomicity or lock to lose. Then no write is failed or held, no call is raced, and no
    connection is looked at, so `fail`, `hold`, `ignore`, `waiting`, `release` and `leftovers_query` go unused."""
    effort: ClassVar[ReplayEffort] = ReplayEffort()
    columns: Mapping[str, Sequence[str]]
    """Of every table."""

    @abstractmethod
    def snapshot(self) -> Tables:
        """All the rows. Later loads number new rows from beyond these."""

    @abstractmethod
    def number_like(self, other: "RowStore") -> None:
        """Give new rows the keys that the other side gives them."""

    @abstractmethod
    def load(
        self, tables: Tables, *, seed: int = 0, exactly: bool = False, fail: int = 0, sqlstate: str = "", hold: int = 0
    ) -> Tables | None:
        """Make these the rows, with no trigger firing, and give them as the server spells them. None if it refuses.

        `seed` moves the keys of new rows. `exactly` stores the rows in the given order, which takes longer. The write
        with the number `fail` raises an error, of `sqlstate` if given, and that with `hold` waits for `release`.
        """

    @abstractmethod
    def written(self) -> tuple[Tables, int]:
        """The committed rows of each table that was written since the load, and how many writes were attempted."""

    def ignore(self, tables: Sequence[str]) -> None:
        """From now on those tables are neither loaded nor compared, and their writes do not count."""
        raise NotImplementedError

    def by_meaning(self, table: str, row: StoredRow) -> StoredRow:
        """With one spelling for values that have several, since a driver may write one back in another."""
        return row

    def in_reverse(self, tables: Tables) -> Tables:
        """The rows in the opposite order, as far as that keeps their meaning."""
        return {name: rows[::-1] for name, rows in tables.items()}

    def other_plans(self) -> Iterator[None]:
        """At each step the server plans queries in another way. At the end it is as before."""
        return iter(())

    def blind_spots(self, before: Sequence[Sql], after: Sequence[Sql]) -> list[str]:
        """Why finding nothing would not vouch for a change from the one side's statements to the other's."""
        return []

    def waiting(self) -> int:
        """How many sessions wait for a lock."""
        raise NotImplementedError

    def release(self) -> None:
        raise NotImplementedError

    def write_meanwhile(self, row: Row, column: str, value: Value) -> bool:
        """Commit that value while a call is held. False if the row is locked, or the value is refused."""
        raise NotImplementedError

    def insert_meanwhile(self, row: Row, parent: Row) -> bool:
        """Commit the row while a call is held. False if the parent is locked or gone, or the row is refused."""
        raise NotImplementedError

    @abstractmethod
    def data_space(self, tables: Sequence[str], statements: Sequence[Sql]) -> DataSpace:
        """For making rows of those tables. Its targets are the ones that the statements reach."""

    @abstractmethod
    def repaired(self, data: DataSet, random: Random) -> DataSet:
        """Of the last data space: with the rows that the server refuses changed or left out."""

    @abstractmethod
    def script(self, tables: Tables) -> str:
        """The statements that load the rows."""

    def leftovers_query(self, statements: Sequence[Sql]) -> str:
        """Lists the settings and locks that a session holds outside any transaction."""
        raise NotImplementedError
