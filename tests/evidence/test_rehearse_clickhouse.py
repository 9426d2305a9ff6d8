import pytest
from clickhouse_connect.driver.exceptions import OperationalError
from clickhouse_connect.driver.httpclient import HttpClient

from harness.core.errors import QuerywrightError
from harness.dialects.clickhouse.rehearse.engine import rehearse_clickhouse
from harness.dialects.clickhouse.schema import load_clickhouse_schema
from harness.dialects.clickhouse.server import private_clickhouse
from harness.dialects.dialect import ServerSpec
from harness.dialects.errors import SqlError
from harness.sql.files import SqlFile
from harness.workspace.cache import Cache

SCHEMA = """
CREATE TABLE logs (at DateTime, tag String, n Int32, note String) ENGINE = MergeTree ORDER BY at
    TTL at + INTERVAL 30 DAY;
CREATE TABLE visits (page Nullable(String), seconds Nullable(Int32), id UInt32) ENGINE = MergeTree ORDER BY id;
CREATE VIEW a_note AS SELECT note FROM logs;
"""
ROLLUP = """CREATE TABLE tags (tag String, n Int64) ENGINE = SummingMergeTree ORDER BY tag;
CREATE MATERIALIZED VIEW feed TO tags AS SELECT tag, sum(n) AS n FROM logs GROUP BY tag;
"""


@pytest.fixture(scope="module")
def rehearse(sandbox, cache_folder):
    with private_clickhouse(ServerSpec(sandbox, Cache(cache_folder))) as server, server.scratch_database() as database:
        load_clickhouse_schema(server, database, [SqlFile("schema.sql", SCHEMA)])

        def run(*texts, seconds=600):
            files = [SqlFile(f"{number}.sql", text) for number, text in enumerate(texts)]
            return rehearse_clickhouse(server, database, files, seconds)

        yield run


def test_a_backfill_in_a_later_file_and_a_wider_type_are_no_hazard(rehearse):
    later = "INSERT INTO tags SELECT tag, n FROM logs; ALTER TABLE logs MODIFY COLUMN n Int64"
    first, second = rehearse(ROLLUP, later)
    assert first.hazards == second.hazards == []
    assert "Locks" in second.caveats[0] and "tags was backfilled" in second.caveats[1]
    assert first.complete and second.complete


def test_what_is_lost_broken_or_left_unfilled_has_its_line(rehearse):
    changes = "ALTER TABLE logs MODIFY COLUMN n Int8;\nALTER TABLE logs RENAME COLUMN note TO remark;\n"
    (found,) = rehearse(changes + ROLLUP)
    assert {(hazard.kind, hazard.table) for hazard in found.hazards} == {
        ("data_loss", "logs"), ("breaks_callers", "logs"), ("breaks_callers", "a_note"), ("missing_backfill", "feed"),
    }  # fmt: skip
    lines = {hazard.kind: hazard.line for hazard in found.hazards if hazard.table != "a_note"}
    assert lines == {"data_loss": 1, "breaks_callers": 2, "missing_backfill": 4}


def test_a_failure_needs_rows_to_be_a_hazard(rehearse):
    (found,) = rehearse("SELECT 1;\nINSERT INTO logs (at, n) SELECT at, toInt32(tag) FROM logs")
    (hazard,) = found.hazards
    assert (hazard.kind, hazard.line) == ("fails_on_data", 2)
    assert "Cannot parse" in hazard.message and hazard.rows.startswith("INSERT INTO logs")
    with pytest.raises(SqlError, match=r"0\.sql, line 1"):
        rehearse("ALTER TABLE missing ADD COLUMN a UInt8")


def test_what_was_cut_short_or_not_run_is_a_shortfall_and_no_hazard(rehearse, monkeypatch):
    first, second = rehearse("ALTER TABLE logs ADD COLUMN a UInt8", "GRANT SELECT ON logs TO reader", seconds=0)
    assert "time limit" in first.shortfalls[0]
    assert second.shortfalls == [*first.shortfalls, "Line 1 concerns users or their rights, and was not run."]
    monkeypatch.setattr("harness.evidence.deadline.STATEMENT_SECONDS", 1)
    (slow,) = rehearse("SELECT count() FROM logs, system.numbers AS s WHERE n + s.number < -1e12")
    assert slow.hazards == []
    assert "stopped at the limit of 1 s" in slow.shortfalls[0]


@pytest.mark.parametrize("code", [None, 159, 394], ids=["no reply", "timeout", "cancelled"])
def test_a_server_that_does_not_answer_is_not_a_failure_on_the_rows(rehearse, monkeypatch, code):
    """It answers on empty tables, and falls silent once there are rows to blame."""
    command, has_rows = HttpClient.command, []

    def falling_silent(client, statement, *arguments, **options):
        has_rows.append(statement.startswith("INSERT"))
        if "ADD COLUMN" in statement and any(has_rows):
            raise OperationalError("no answer", code=code)
        return command(client, statement, *arguments, **options)

    monkeypatch.setattr(HttpClient, "command", falling_silent)
    with pytest.raises(QuerywrightError, match=r"0\.sql, line 1: no answer") as raised:
        rehearse("ALTER TABLE logs ADD COLUMN extra Int8")
    assert not isinstance(raised.value, SqlError)


def test_a_dropped_table_is_one_loss_whatever_its_columns(rehearse):
    (found,) = rehearse("DROP TABLE visits")
    (loss,) = [hazard for hazard in found.hazards if hazard.kind == "data_loss"]
    assert loss.message.startswith("The rows of visits are destroyed")
