"""A supplied ClickHouse server in a test environment."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass

from harness.dialects.address import DatabaseAddress
from harness.dialects.clickhouse.probe import probe_clickhouse
from harness.dialects.clickhouse.relay import clickhouse_relay
from harness.dialects.clickhouse.server import ClickHouse
from harness.dialects.database import ServedDatabase
from harness.dialects.errors import NotConfinedError
from harness.dialects.probe import ProbeResult
from harness.dialects.supplied import SuppliedServer


def supplied_clickhouse(url: str, source: str, *, disposable: bool) -> SuppliedServer:
    server = ClickHouse(url)
    with closing(server.client(seconds=10)) as client:
        name, version = str(client.command("SELECT currentDatabase()")), str(client.server_version)
        is_empty = not client.command("SELECT count() FROM system.tables WHERE database = currentDatabase()")
    may_create = disposable and server.may_create_databases()
    return _Supplied(server, name, version, "database" if may_create else "nothing", disposable, source, is_empty)


@dataclass(frozen=True)
class _Supplied(SuppliedServer):
    server: ClickHouse

    def probe(self, text: str, seconds: float) -> list[ProbeResult]:
        return probe_clickhouse(self.server, None, text, seconds, read_only=True)

    def confined(self, extensions: Sequence[str], *, has_schema: bool) -> AbstractContextManager[SuppliedServer]:
        # Grants do not hold a dictionary's source, nor by default a table's engine, and the server's configuration,
        # which could, cannot be read by a client.
        raise NotConfinedError("whoever may create tables or dictionaries on it can make it call other hosts")

    @contextmanager
    def lease(
        self, address: DatabaseAddress, *, has_schema: bool, template: str | None = None
    ) -> Iterator[ServedDatabase]:
        with ExitStack() as stack:
            name = self.database
            if self.may_create == "database" and (has_schema or self.is_empty):
                name = stack.enter_context(self.server.scratch_database())
            relay = stack.enter_context(clickhouse_relay(self.server, {"": name, address.name: name}))
            yield ServedDatabase(self.server.database(name), relay.socket, relay.statement_log)
