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

    @property
    def engine(self) -> Engine:
        return self.server.engine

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
