from contextlib import closing

import pytest

from harness.dialects.clickhouse.compare_statements import outside_reference, without_format
from harness.dialects.clickhouse.schema import load_clickhouse_schema
from harness.dialects.clickhouse.server import private_clickhouse
from harness.dialects.dialect import ServerSpec
from harness.dialects.errors import SqlError
from harness.evidence.compare.entry import compare as run_compare
from harness.evidence.compare.queries import CompareOptions, QuerySource
from harness.sql.files import SqlFile
from harness.sql.script import split_statements
from harness.workspace.cache import Cache

SCHEMA = """
CREATE TABLE accounts (id UInt32, plan LowCardinality(String), version UInt32, gone UInt8)
    ENGINE = ReplacingMergeTree(version, gone) ORDER BY id;
CREATE TABLE hits (
    account UInt32, at DateTime64(3), took Float64, size Nullable(UInt16), tags Array(String), props Map(String, UInt8),
    origin Tuple(ip IPv4, code FixedString(2)), kind Enum8('get' = 1, 'put' = 2), low Int8, high Int8,
    CONSTRAINT ordered CHECK low <= high, CONSTRAINT known CHECK account > 0
) ENGINE = MergeTree ORDER BY account;
CREATE TABLE totals (account UInt32, n UInt64) ENGINE = SummingMergeTree ORDER BY account;
CREATE MATERIALIZED VIEW counting TO totals AS SELECT account, count() AS n FROM hits GROUP BY account;
CREATE TABLE prices (
    shop UInt32, region String, item UInt64, day Date, revision UInt32, state String, cents UInt32, note String
) ENGINE = ReplacingMergeTree(revision) ORDER BY (shop, region, item, day);
CREATE TABLE states (id UInt8, total AggregateFunction(sum, UInt32)) ENGINE = AggregatingMergeTree ORDER BY id;
"""
DIFFERING = {
    "parameter": ("SELECT at FROM hits WHERE size > {n:UInt16}", "SELECT at FROM hits WHERE size >= {n:UInt16}"),
    "around now": (
        "SELECT count() AS n FROM hits WHERE at > now() - INTERVAL 7 DAY",
        "SELECT count() AS n FROM hits WHERE at > now() - INTERVAL 8 DAY",
    ),
    "states": ("SELECT sumMerge(total) AS s FROM states", "SELECT max(finalizeAggregation(total)) AS s FROM states"),
    "mutation": ("ALTER TABLE accounts DELETE WHERE plan = 'free'", "ALTER TABLE accounts DELETE WHERE plan != 'pro'"),
}
LIVE = "WHERE shop = {shop:UInt32} AND region = {region:String} AND item = {item:UInt64} AND state = 'live'"
UNMERGED = {
    "long key": (f"SELECT max(cents) AS c FROM prices FINAL {LIVE}", f"SELECT max(cents) AS c FROM prices {LIVE}"),
    "a view's target": ("SELECT account, n FROM totals FINAL", "SELECT account, n FROM totals"),
}
SAME = {
    "materialized view": (
        "SELECT account, sum(n) AS n, now64() AS t, rand() AS r FROM totals GROUP BY account",
        "SELECT account, count() AS n, now64() AS t, rand() AS r FROM hits GROUP BY account FORMAT JSON",
    ),
    "open limit": (
        "SELECT low FROM hits ORDER BY kind LIMIT 1",
        "SELECT low FROM hits ORDER BY kind, high DESC LIMIT 1",
    ),
}


@pytest.fixture(scope="module")
def compare(sandbox, cache_folder):
    with private_clickhouse(ServerSpec(sandbox, Cache(cache_folder))) as server, server.scratch_database() as database:
        load_clickhouse_schema(server, database, [SqlFile("schema.sql", SCHEMA)])

        def run(before, after):
            queries = QuerySource(SqlFile("a.sql", before)), QuerySource(SqlFile("b.sql", after))
            return run_compare(server.database(database), *queries, CompareOptions(one_witness=True))

        with closing(server.client(database)) as run.client:
            yield run


def test_a_column_named_format_is_no_format_clause():
    query = "SELECT format FROM files ORDER BY format DESC"
    assert without_format(query) == query
    assert without_format(f"{query} FORMAT JSON").strip() == query


def test_a_missing_final_shows_and_replays(compare):
    queries = "SELECT id, plan FROM accounts FINAL WHERE gone = 0", "SELECT id, plan FROM accounts WHERE gone = 0"
    witness = compare(*queries).witnesses[0]
    assert (witness.shape, len(witness.tables[0].rows)) == ("unmerged parts", 2)
    compare.client.command("TRUNCATE TABLE accounts")
    for statement in split_statements(witness.sql, "clickhouse"):
        compare.client.command(statement.text)
    before, after = (compare.client.query(text).result_rows for text in queries)
    assert len(before) < len(after)


@pytest.mark.parametrize(("before", "after"), UNMERGED.values(), ids=UNMERGED)
def test_versions_of_a_row_are_made(compare, before, after):
    witness = compare(before, after).witnesses[0]
    assert (witness.shape, witness.kinds[0], witness.sql.count("INSERT")) == ("unmerged parts", "grain", 2)


@pytest.mark.parametrize("pair", DIFFERING.values(), ids=DIFFERING)
def test_a_difference_is_found(compare, pair):
    assert set(compare(*pair).kinds) - {"contract", "error"}


@pytest.mark.parametrize("pair", SAME.values(), ids=SAME)
def test_no_false_alarm(compare, pair):
    found = compare(*pair)
    assert found.witnesses == []
    assert found.after_returned_rows > 5
    assert found.undetermined or found.masked == ["r"]


def test_a_syntax_error_names_its_line(compare):
    with pytest.raises(SqlError, match=r"b\.sql, line 3: Syntax error"):
        compare("SELECT 1", "-- note\nSELECT id\nFROM accounts WHERE (id = = 1)")


@pytest.mark.parametrize(
    ("statement", "outside"),
    [
        ("INSERT INTO live.hits SELECT * FROM hits", True),
        ("SELECT * FROM `live`.hits", True),
        ("INSERT INTO FUNCTION file('x') SELECT 1", True),
        ("ALTER USER someone IDENTIFIED BY 'x'", True),
        ("SELECT h.at, url FROM hits h, system.one", False),
    ],
)
def test_what_would_leave_the_scratch_database_is_recognised(statement, outside):
    assert bool(outside_reference(statement, {"live", "system"})) == outside
