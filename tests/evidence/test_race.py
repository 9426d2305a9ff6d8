import json
import subprocess
import sys
from functools import partial

import pytest
from psycopg.conninfo import make_conninfo

from harness.dialects.errors import SqlError
from harness.dialects.postgresql.race.client import TransactionScript
from harness.dialects.postgresql.race.engine import race
from harness.dialects.postgresql.race.runner import ScheduleRunner
from harness.dialects.postgresql.schema import load_postgres_schema
from harness.dialects.postgresql.server import Postgres
from harness.evidence.deadline import Deadline
from harness.evidence.race.schedules import interleavings
from harness.report.race import race_text
from harness.sql.files import SqlFile

TABLES = """
CREATE TABLE wallet (id integer PRIMARY KEY, coins integer NOT NULL);
CREATE TABLE entry (id serial PRIMARY KEY, wallet integer REFERENCES wallet, name text UNIQUE,
                    token uuid DEFAULT gen_random_uuid(), at timestamptz(0) DEFAULT now());
"""
SCHEMA = TABLES + "INSERT INTO wallet VALUES (1, 50), (2, 80); INSERT INTO entry (wallet) VALUES (1);"
READ_THEN_WRITE = "SELECT coins FROM wallet WHERE id = 1 {} \\gset\nUPDATE wallet SET coins = :coins + 1 WHERE id = 1;"
LOST_UPDATE = READ_THEN_WRITE.format("")
ADD = "UPDATE wallet SET coins = coins + 1 WHERE id = {};\n"
LOG = "INSERT INTO entry (wallet) VALUES ({}) RETURNING id, token;\n"


def transaction(body, level="READ COMMITTED"):
    return f"BEGIN ISOLATION LEVEL {level};\n{body}\nCOMMIT;"


def raced(server, a, b=None, schema=SCHEMA, **options):
    with server.scratch_database() as database:
        load_postgres_schema(server, database, [SqlFile("schema.sql", schema)])
        return race(server, database, SqlFile("a.sql", a), SqlFile("b.sql", b or a), **options)


@pytest.mark.parametrize(
    ("a", "b", "kind"),
    [
        (LOST_UPDATE, None, "outcome"),
        (transaction(READ_THEN_WRITE.format("FOR UPDATE")), None, None),
        (transaction(ADD.format(1) + ADD.format(2)), transaction(ADD.format(2) + ADD.format(1)), "deadlock"),
        ("INSERT INTO entry (name) SELECT 'x' WHERE NOT EXISTS (SELECT FROM entry WHERE name = 'x')", None, "error"),
        ("INSERT INTO entry (name) VALUES ('x')", None, None),
        (transaction(LOG.format(1) * 2), transaction(LOG.format(2)), None),
        (transaction(f"SELECT pg_advisory_xact_lock(1);\n{LOST_UPDATE}"), None, None),
        (f"BEGIN;\n{ADD.format(1)}ROLLBACK;", transaction("TABLE wallet; TABLE wallet;"), None),
        (transaction("ALTER TABLE wallet ADD note text;"), ADD.format(1), None),
    ],
    ids=[
        "autocommit", "row lock", "opposite orders", "check then insert", "error that a serial order raises too",
        "sequences and clocks", "advisory lock", "rolled back", "schema change",
    ],
)  # fmt: skip
def test_verdicts(postgres, a, b, kind):
    result = raced(postgres, a, b)
    assert (result.anomaly.kind if result.anomaly else None, result.complete) == (kind, True)


LOCK_ALL = "SELECT FROM wallet ORDER BY id {} FOR UPDATE"
UPSERT = "INSERT INTO wallet VALUES ({}, 0), ({}, 0) ON CONFLICT DO NOTHING"
TRANSFER = f"DO $$ BEGIN {ADD}{ADD} END $$"


@pytest.mark.parametrize(
    ("a", "b", "pause"),
    [
        (LOCK_ALL.format("DESC"), LOCK_ALL.format("ASC"), "locks the row (2,80) of wallet"),
        (LOCK_ALL.format("DESC"), "UPDATE wallet SET coins = coins + 1", "locks the row (2,80) of wallet"),
        (TRANSFER.format(1, 2), TRANSFER.format(2, 1), "locks the row (1,50) of wallet"),
        (UPSERT.format(7, 8), UPSERT.format(8, 7), "before row 2 of those that it inserts into wallet"),
    ],
)
def test_single_statements_that_lock_in_opposite_orders_deadlock(postgres, a, b, pause):
    result = raced(postgres, a, b)
    assert result.anomaly.kind == "deadlock"
    assert pause in race_text(result)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (LOCK_ALL.format("ASC"), TRANSFER.format(1, 2)),
        (UPSERT.format(7, 8), UPSERT.format(7, 8).replace("0)", "0 + 0)")),
    ],
)
def test_single_statements_that_lock_in_one_order_do_not(postgres, a, b):
    result = raced(postgres, a, b)
    assert (result.anomaly, result.complete) == (None, True)


def test_the_search_goes_on_past_a_harmless_anomaly(postgres):
    a, b = (transaction("TABLE wallet;" + ADD.format(n) + ADD.format(3 - n)) for n in (1, 2))
    assert raced(postgres, a, b).anomaly.kind == "outcome"
    assert raced(postgres, a, b, is_harmful=lambda anomaly: anomaly.kind == "deadlock").anomaly.kind == "deadlock"
    assert raced(postgres, a, b, is_harmful=lambda _: False).anomaly.kind == "outcome"


def test_a_serialization_failure_is_a_clean_abort(postgres):
    result = raced(postgres, transaction(LOST_UPDATE, "REPEATABLE READ"))
    assert result.anomaly is None
    assert "callers must retry" in race_text(result)


def test_the_schedule_replays_and_shows_only_what_matters(postgres):
    anomaly = raced(postgres, transaction(LOG.format(2) + LOST_UPDATE)).anomaly
    for run in anomaly.serial:
        assert [(it.name, it.in_schedule, it.serially) for it in run.tables] == [
            ("wallet", [("1", "51")], [("1", "52")])
        ]
    with postgres.scratch_database() as database, postgres.connect(database) as a, postgres.connect(database) as b:
        a.execute(SCHEMA)
        for step in anomaly.schedule:
            {"A": a, "B": b}[step.side].execute(step.sql)
        assert a.execute("SELECT coins FROM wallet WHERE id = 1").fetchone() == (51,)


def test_rows_are_generated_when_the_schema_has_none(postgres):
    assert "INSERT INTO wallet" in raced(postgres, transaction(LOST_UPDATE), schema=TABLES).anomaly.rows


def test_a_role_that_is_no_superuser_is_enough(postgres):
    with postgres.connect() as admin:
        admin.execute("CREATE ROLE racer LOGIN CREATEDB")
    server = Postgres(make_conninfo(postgres.conninfo, user="racer"))
    assert raced(server, transaction(LOST_UPDATE)).anomaly.kind == "outcome"


def test_skipping_commuting_schedules_loses_no_outcome(postgres):
    bodies = {"A": ADD.format(1) + "TABLE wallet;" + ADD.format(2), "B": "TABLE wallet;" + ADD.format(2)}
    scripts = [TransactionScript.read(side, SqlFile(side, transaction(body))) for side, body in bodies.items()]

    def outcome(run):
        return frozenset((step.side, step.line, frozenset(step.rows)) for step in run.steps)

    with postgres.scratch_database() as database:
        load_postgres_schema(postgres, database, [SqlFile("schema.sql", SCHEMA)])
        with ScheduleRunner(postgres, database, "", Deadline(120)) as runner:
            few, every = (
                [*map(outcome, interleavings(partial(runner.run, scripts), every_order=it))] for it in (False, True)
            )
    assert len(few) < len(every)
    assert set(few) == set(every)


def test_running_out_of_time_is_said(postgres):
    result = raced(postgres, transaction(LOST_UPDATE), seconds=0)
    assert (result.complete, result.anomaly) == (False, None)
    assert race_text(result).startswith("Incomplete.") and "time limit" in result.shortfalls[0]


def test_a_slow_statement_is_a_shortfall_and_no_anomaly(postgres, monkeypatch):
    monkeypatch.setattr("harness.evidence.deadline.STATEMENT_SECONDS", 0.3)
    result = raced(postgres, "SELECT 1", "SELECT pg_sleep(600)")
    assert result.anomaly is None
    assert "limit of 0.3 s" in result.shortfalls[0]


def test_a_script_s_own_timeout_does_not_decide_the_result(postgres):
    result = raced(postgres, transaction(f"SET LOCAL lock_timeout = 1;\n{ADD.format(1)}SELECT pg_sleep(0.01);"))
    assert (result.anomaly, result.shortfalls) == (None, [])


@pytest.mark.parametrize("pause", [0, 0.1])
def test_the_side_that_closes_a_deadlock_is_aborted_however_slow_it_is(postgres, pause):
    a, b = (
        transaction(f"{ADD.format(n)}UPDATE wallet SET coins = 0 FROM pg_sleep({pause}) WHERE id = {3 - n};")
        for n in (1, 2)
    )
    schedule = raced(postgres, a, b).anomaly.schedule
    waiter, closer = (step for step in schedule if "pg_sleep" in step.sql)
    assert (waiter.sqlstate, closer.sqlstate) == (None, "40P01")


@pytest.mark.parametrize(
    "script",
    [
        "BEGIN; UPDATE wallet SET coins = 0 WHERE id = 1 AND id = 2; COMMIT;",
        "WITH gone AS (DELETE FROM wallet WHERE false RETURNING id) TABLE gone",
        "\\if false\nDELETE FROM entry;\n\\endif",
        "DO $$ BEGIN UPDATE wallet SET coins = 0 WHERE false; END $$",
    ],
)
def test_a_write_that_never_touched_a_row_is_a_shortfall(postgres, script, monkeypatch):
    monkeypatch.setattr("harness.dialects.postgresql.race.starting_rows._DRAFTS", 2)
    assert "changed no row in any run" in raced(postgres, script).shortfalls[0]


def test_rows_are_generated_where_the_schema_s_own_leave_a_write_idle(postgres):
    assert "(9, " in raced(postgres, transaction(LOST_UPDATE.replace("id = 1", "id = 9"))).anomaly.rows


def test_a_search_that_meets_its_cap_of_work_is_incomplete(postgres, monkeypatch):
    monkeypatch.setattr("harness.dialects.postgresql.race.engine.MOST_SCHEDULES", 3)
    (shortfall,) = raced(postgres, transaction(ADD.format(1) * 3), transaction(ADD.format(2) * 3)).shortfalls
    assert "interleavings left" in shortfall


@pytest.mark.parametrize(
    ("b", "message"),
    [
        ("BEGIN;\nSELECT\n  cions FROM wallet;\nCOMMIT", 'line 3: column "cions" does not exist'),
        ("BEGIN;\nSELECT 1;", "line 2: the transaction is still open"),
        ("-- nothing", "line 1: the file holds no SQL statement"),
    ],
)
def test_a_file_that_cannot_run_is_named(postgres, b, message):
    with pytest.raises(SqlError, match=f"b.sql, {message}"):
        raced(postgres, "SELECT 1", b)


def test_the_command(postgres, tmp_path, monkeypatch):
    monkeypatch.setenv("QUERYWRIGHT_POSTGRES_URL", postgres.conninfo)
    (tmp_path / "schema.sql").write_text(SCHEMA)
    (tmp_path / "pay.sql").write_text(transaction(LOST_UPDATE).rstrip(";"), encoding="utf-8-sig", newline="\r\n")
    paths = [tmp_path / name for name in ("schema.sql", "pay.sql", "pay.sql")]
    done = subprocess.run([sys.executable, "-m", "app", "race", "--json", "--schema", *paths], capture_output=True)
    report = json.loads(done.stdout)
    assert (done.returncode, report["anomaly"]) == (1, True)
    assert "".join(step["transaction"] for step in report["schedule"]) == "AABBBBAA"
