"""A server that the user supplies, or that a CI run names."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal

from harness.core.engines import Engine
from harness.dialects.address import DatabaseAddress
from harness.dialects.database import ServedDatabase, Server
from harness.dialects.probe import ProbeResult


@dataclass(frozen=True)
class SuppliedServer(ABC):
    server: Server
    database: str
    version: str
    may_create: Literal["database", "schema", "nothing"]
    """The most that its role may create for one test environment."""
    disposable: bool
    """If so, tests and cases run on it. Otherwise it only answers probes that read."""
    source: str
    is_empty: bool
    """Whether its database has no tables of the user's."""

    @property
    def engine(self) -> Engine:
        return self.server.engine

    def serves_engines(self, *, has_schema: bool) -> bool:
        """They make databases of their own, and none may hold the user's rows, which a witness would publish."""
        return self.disposable and self.may_create == "database" and (has_schema or self.is_empty)

    @abstractmethod
    def probe(self, text: str, seconds: float) -> list[ProbeResult]:
        """Run statements up to the first error, refusing any that could write or reach beyond the server."""

    @abstractmethod
    def confined(self, extensions: Sequence[str], *, has_schema: bool) -> AbstractContextManager["SuppliedServer"]:
        """The same server, with a login that has no way out of it. Raises `NotConfinedError` if there is none."""

    @abstractmethod
    def lease(
        self, address: DatabaseAddress, *, has_schema: bool, template: str | None = None
    ) -> AbstractContextManager[ServedDatabase]:
        """A database or schema for one test environment, as far as the role allows, which answers to that address.

        With `has_schema` it starts empty, since the caller builds the schema. Otherwise it has the supplied tables.
        """
