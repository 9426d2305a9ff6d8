import pytest

from harness.dialects.clickhouse.server import private_clickhouse
from harness.dialects.dialect import ServerSpec
from harness.workspace.cache import Cache
from tests.dialects.loopback import loopback_port


@pytest.fixture(scope="session")
def clickhouse(sandbox, cache_folder):
    with private_clickhouse(ServerSpec(sandbox, Cache(cache_folder), log_statements=True)) as server:
        yield server


@pytest.fixture(scope="session")
def clickhouse_port(clickhouse):
    """The embedded server on a loopback port, as a supplied server would be."""
    with loopback_port(clickhouse.socket) as port:
        yield port
