import datetime
import importlib.util
import time
from contextlib import suppress

import clickhouse_connect
import httpx
import pytest
from clickhouse_connect.driver.exceptions import DatabaseError, OperationalError
from clickhouse_connect.driver.external import ExternalData

from harness.core.errors import QuerywrightError
from harness.core.settings import Settings
from harness.dialects.clickhouse.dialect import _embedded_version
from harness.dialects.clickhouse.schema import load_clickhouse_databases, load_clickhouse_schema
from harness.dialects.clickhouse.server import ClickHouse, private_clickhouse
from harness.dialects.dialect import ServerSpec
from harness.dialects.errors import SqlError
from harness.dialects.registry import dialect_of
from harness.sql.files import SqlFile
from harness.workspace.cache import Cache

ENDLESS = "SELECT count() FROM system.numbers SETTINGS max_execution_time = 0"
CLUSTER_SCHEMA = """
CREATE DATABASE IF NOT EXISTS shop ON CLUSTER '{cluster}';
CREATE TABLE shop.events_local ON CLUSTER main (id UInt32, version UInt8, tags Nested(name String))
ENGINE = ReplicatedReplacingMergeTree('/tables/{shard}/events', '{replica}', version) ORDER BY id
SETTINGS storage_policy = 'tiered';
CREATE TABLE `shop`.`events` ON CLUSTER main AS shop.events_local
ENGINE = Distributed(main, shop, events_local, cityHash64(id));
CREATE TABLE shop.inbox (id UInt32) ENGINE = Kafka SETTINGS kafka_broker_list = 'broker:9092';
CREATE MATERIALIZED VIEW shop.feed TO shop.events_local AS SELECT i.id AS id, 9 AS version FROM shop.inbox i;
ALTER TABLE shop.events_local ON CLUSTER main ADD COLUMN IF NOT EXISTS tags.weight Array(UInt8);
GRANT SELECT ON shop.* TO reader;
INSERT INTO shop.events (id, version) VALUES (1, 1);
INSERT INTO shop.events (id, version) VALUES (1, 2);
INSERT INTO shop.inbox VALUES (2);
"""


@pytest.fixture
def database(clickhouse):
    with clickhouse.scratch_database() as name:
        yield name


def running(server):
    return (
        server.client().command("SELECT count() FROM system.processes WHERE query LIKE 'SELECT count() FROM %bers%'")
        - 1
    )


@pytest.mark.parametrize("compress", [False, "lz4", "zstd", "gzip"])
def test_an_unmodified_client_inserts_and_reads(clickhouse_port, database, compress):
    client = clickhouse_connect.get_client(
        host="127.0.0.1", port=clickhouse_port, username="app", password="any", database=database, compress=compress
    )
    client.command("CREATE TABLE t (id UInt32, format Nullable(String), at DateTime) ENGINE = MergeTree ORDER BY id")
    moment = datetime.datetime(2024, 5, 1, 12, tzinfo=datetime.UTC)
    assert client.insert("t", [[10, "né;\n'", moment], [255, None, moment]]).written_rows == 2
    result = client.query("SELECT id, format FROM t WHERE id IN {ids:Array(UInt32)}", {"ids": [10, 255]})
    assert result.result_rows == [(10, "né;\n'"), (255, None)]
    assert client.query("SELECT id FROM t LIMIT 0").column_names == ("id",)
    assert client.ping()


def test_plain_http(clickhouse_port, database):
    with httpx.Client(base_url=f"http://127.0.0.1:{clickhouse_port}", trust_env=False) as http:
        assert http.get("/ping").text == "Ok.\n"
        here = {"database": database}
        create = "CREATE TABLE t (a Int8) ENGINE = Memory"
        assert http.get("/", params={**here, "query": create}).headers["x-clickhouse-exception-code"] == "164"
        assert http.post("/", params=here, content=create).status_code == 200
        http.post("/", params={**here, "query": "INSERT INTO t FORMAT JSONEachRow"}, content='{"a": 1}\n{"a": 2}')
        assert http.post("/", params=here, content="SELECT sum(a) s FROM t FORMAT JSON;").json()["data"] == [{"s": 3}]
        assert "Multi-statements" in http.post("/", content="SELECT 1; SELECT 2").text


def test_settings_last_one_query_and_a_session_keeps_its_own(clickhouse):
    client, read = clickhouse.client(), "SELECT toUInt64(getSetting('max_block_size'))"
    client.command("SET max_block_size = 7")
    client.command("CREATE TEMPORARY TABLE mine (a Int8)")
    assert client.command(read, settings={"max_block_size": 9}) == 9
    assert client.command(read) == 7
    assert client.command(read, settings={"readonly": 1}) == 7
    client.command("INSERT INTO mine VALUES (1)")
    assert clickhouse.client().command(read) > 9


def test_each_query_runs_in_the_database_that_it_names(clickhouse):
    with clickhouse.scratch_database() as database:
        client = clickhouse.client(database)
        client.command("USE system")
        assert client.command("SELECT currentDatabase()") == database


def test_external_data_and_long_parameters(clickhouse):
    client = clickhouse.client()
    data = ExternalData(file_name="ids.csv", data=b"1\r\n2\r\n", fmt="CSV", structure="id UInt8")
    assert client.query("SELECT sum(id) FROM ids", external_data=data).first_row == (3,)
    assert client.query("SELECT length({a:Array(Int32)})", {"a": list(range(9000))}).first_row == (9000,)


def test_errors_carry_their_codes(clickhouse):
    with pytest.raises(DatabaseError) as caught:
        clickhouse.client().query("SELECT * FROM nowhere")
    assert (caught.value.code, caught.value.name) == (60, "UNKNOWN_TABLE")


def test_a_deadline_stops_an_endless_query_even_if_it_starts_late(clickhouse):
    client = clickhouse.client()
    with pytest.raises(DatabaseError, match="QUERY_WAS_CANCELLED"), clickhouse.deadline(0) as query_id:
        time.sleep(0.2)
        client.query(ENDLESS, settings={"query_id": query_id})


def test_hanging_up_stops_an_endless_query(clickhouse):
    with pytest.raises(OperationalError):
        clickhouse.client(seconds=1).query(ENDLESS)
    while running(clickhouse):
        time.sleep(0.05)


@pytest.mark.parametrize("supplied", [False, True])
def test_a_clusters_schema_loads_into_the_scratch_database_alone(clickhouse, clickhouse_port, database, supplied):
    server = ClickHouse(f"http://127.0.0.1:{clickhouse_port}") if supplied else clickhouse
    names = load_clickhouse_schema(server, database, [SqlFile("schema.sql", CLUSTER_SCHEMA)])
    client = server.client(database)
    assert client.command(names.apply("SELECT count() FROM shop.events")) == 3
    final = "SELECT shop.events.id, version FROM shop.events FINAL ORDER BY id"
    assert client.query(names.apply(final)).result_rows == [(1, 2), (2, 9)]
    assert client.command("EXISTS DATABASE shop") == 0


@pytest.mark.parametrize(
    "statement",
    [
        "DROP TABLE {0}.kept",
        "DROP DATABASE {0}",
        "TRUNCATE {0}.kept",
        "TRUNCATE ALL TABLES FROM {0}",
        "USE {0}; INSERT INTO kept VALUES (2)",
        "INSERT INTO `{0}`.kept VALUES (2)",
        "ALTER TABLE {0}.kept DELETE WHERE 1",
        "DELETE FROM {0}.kept WHERE 1",
        "CREATE TABLE a (n Int8) ENGINE = Memory; EXCHANGE TABLES a AND {0}.kept",
        "CREATE TABLE a (n Int8) ENGINE = Distributed(c, {0}, kept); INSERT INTO a VALUES (2)",
        "CREATE TABLE a (n Int8) ENGINE = Null; CREATE MATERIALIZED VIEW v TO {0}.kept AS SELECT n FROM a;"
        "INSERT INTO a VALUES (2)",
    ],
)
def test_a_supplied_servers_databases_stay_as_they_are(clickhouse, clickhouse_port, database, statement):
    clickhouse.client(database).command("CREATE TABLE kept ENGINE = MergeTree ORDER BY n AS SELECT toInt8(1) n")
    server = ClickHouse(f"http://127.0.0.1:{clickhouse_port}")
    with server.scratch_database() as scratch, suppress(SqlError):
        load_clickhouse_schema(server, scratch, [SqlFile("s.sql", statement.format(database))])
    assert clickhouse.client(database).query("SELECT n FROM kept").result_rows == [(1,)]


def test_a_schema_error_names_file_line_and_cause(clickhouse, database):
    with pytest.raises(SqlError, match=r"^db/s.sql, line 3: Unknown data type family: Strng.*UNKNOWN_TYPE\)\.$"):
        load_clickhouse_schema(clickhouse, database, [SqlFile("db/s.sql", "\n\nCREATE TABLE t (a Strng) ENGINE=Log")])


def test_an_image_keeps_databases_and_unmerged_rows(sandbox, cache_folder, tmp_path):
    with private_clickhouse(ServerSpec(sandbox, Cache(cache_folder))) as server:
        files = [SqlFile("a.sql", CLUSTER_SCHEMA), SqlFile("b.sql", "CREATE TABLE plain (a Int8) ENGINE = Log")]
        load_clickhouse_databases(server, "default", files)
        server.save(tmp_path / "image")
    with private_clickhouse(ServerSpec(sandbox, Cache(cache_folder), image=tmp_path / "image")) as server:
        client = server.client()
        assert client.command("SELECT count() FROM plain") == 0
        assert client.command("SELECT count() FROM shop.events") == 3
        client.command("OPTIMIZE TABLE shop.events_local FINAL")
        assert client.command("SELECT count() FROM shop.events") == 2


def test_a_url_in_the_settings_is_used(clickhouse_port, database):
    with dialect_of("clickhouse").open_server(
        Settings(clickhouse_url=f"http://u:p@127.0.0.1:{clickhouse_port}/{database}")
    ) as server:
        assert server.client().command("SELECT currentDatabase()") == database


def test_a_missing_extra_names_the_remedy(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(QuerywrightError, match="--extras clickhouse"):
        _embedded_version.__wrapped__()


def test_an_aggregating_table_may_have_a_plain_column_as_on_older_servers(clickhouse, database):
    table = "CREATE TABLE t (id UInt8, agent String, n SimpleAggregateFunction(sum, UInt64))"
    text = f"{table} ENGINE = AggregatingMergeTree ORDER BY id; INSERT INTO t VALUES (1, 'a', 2)"
    load_clickhouse_schema(clickhouse, database, [SqlFile("schema.sql", text)])
    assert clickhouse.client(database).command("SELECT agent FROM t") == "a"
