import pytest

from harness.dialects.clickhouse.server import private_clickhouse
from tests.dialects.loopback import loopback_port


@pytest.fixture(scope="session")
def clickhouse(sandbox):
    with private_clickhouse(sandbox, log_statements=True) as server:
        yield server


@pytest.fixture(scope="session")
def clickhouse_port(clickhouse):
    """The embedded server on a loopback port, as a supplied server would be."""
    with loopback_port(clickhouse.socket) as port:
        yield port
