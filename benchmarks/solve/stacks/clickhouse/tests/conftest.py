import os

import clickhouse_connect
import pytest


@pytest.fixture
def client():
    client = clickhouse_connect.get_client(dsn=os.environ["CLICKHOUSE_URL"])
    tables = client.query("SELECT name FROM system.tables WHERE database = currentDatabase() AND engine LIKE '%Tree'")
    for (name,) in tables.result_rows:
        client.command(f"TRUNCATE TABLE `{name}`")
    yield client
    client.close()
