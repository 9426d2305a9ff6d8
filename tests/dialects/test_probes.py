import http.server
import re
import secrets
import threading
from contextlib import contextmanager

import httpx
import pytest
from psycopg.conninfo import make_conninfo

from harness.dialects.clickhouse.probe import probe_clickhouse
from harness.dialects.clickhouse.server import ClickHouse
from harness.dialects.postgresql.guarded_probe import probe_supplied_postgres
from harness.dialects.postgresql.probe import probe_postgres
from harness.dialects.postgresql.server import Postgres
from harness.dialects.probe import MAX_ROWS

TABLES = """
CREATE TABLE t (id serial, amount numeric);
INSERT INTO t (amount) VALUES (1), (2.50), (NULL);
CREATE FUNCTION wipe() RETURNS void LANGUAGE sql SECURITY DEFINER AS 'DELETE FROM t';
"""
STATE = "SELECT (SELECT count(*) FROM t), (SELECT last_value FROM t_id_seq), (SELECT count(*) FROM pg_class)"


@pytest.fixture(scope="module", params=["SUPERUSER", "NOSUPERUSER"])
def supplied(postgres, request):
    role = f"role_{secrets.token_hex(4)}"
    with postgres.scratch_database() as name:
        with postgres.connect(name) as admin:
            admin.execute(f"{TABLES} CREATE ROLE {role} LOGIN {request.param}; GRANT ALL ON t, t_id_seq TO {role}")
        yield Postgres(make_conninfo(postgres.conninfo, dbname=name, user=role))


@pytest.mark.parametrize(
    "text",
    [
        "SELECT 1; COMMIT; DELETE FROM t",
        "END; DELETE FROM t",
        "SET TRANSACTION READ WRITE; DELETE FROM t",
        "WITH gone AS (DELETE FROM t RETURNING *) SELECT * FROM gone",
        "EXPLAIN ANALYZE DELETE FROM t",
        "SELECT wipe()",
        "SELECT nextval('t_id_seq')",
        "SELECT * INTO copied FROM t",
        "SELECT * FROM t FOR UPDATE",
        "DO $$ BEGIN DELETE FROM t; COMMIT; END $$",
        "COPY t TO PROGRAM 'true'",
        "SELECT set_config('role', 'none', true)",
        'SELECT pg_catalog."pg_terminate_backend"(0)',
        "SELECT pg_switch_wal()",
        "SELECT rolpassword FROM pg_authid",
    ],
)
def test_a_probe_cannot_change_a_supplied_server(supplied, text):
    before = probe_supplied_postgres(supplied, STATE, 10)[0].rows
    assert probe_supplied_postgres(supplied, text, 10)[-1].error
    assert probe_supplied_postgres(supplied, STATE, 10)[0].rows == before
    assert before[0][:2] == ("3", "3")


def test_honest_queries_work(supplied):
    median, listing, plan, shown, empty = probe_supplied_postgres(
        supplied,
        """SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY amount) AS median, 'COMMIT; 100%' AS word FROM t;
        SELECT amount, amount FROM t ORDER BY id; EXPLAIN SELECT * FROM t; SHOW timezone; SELECT 1 WHERE false""",
        10,
    )
    assert (median.columns, median.rows) == (("median", "word"), (("1.75", "COMMIT; 100%"),))
    assert listing.rows == (("1", "1"), ("2.50", "2.50"), (None, None))
    assert ("Seq Scan" in plan.rows[0][0], shown.rows, empty.status) == (True, (("UTC",),), "no rows")


def test_rows_and_time_are_bounded(supplied):
    (many,) = probe_supplied_postgres(supplied, "SELECT generate_series(1, 2000000000)", 10)
    assert (len(many.rows), many.more_rows) == (MAX_ROWS, True)
    assert "out of time" in probe_supplied_postgres(supplied, "SELECT pg_sleep(60)", 0.2)[0].error


def test_a_private_probe_shows_the_servers_text_and_cannot_lift_its_deadline(postgres):
    text = """CREATE TABLE a (d date); COPY a FROM stdin;\ninfinity\n\\.
        SELECT d, true, ARRAY[1] FROM a; SET statement_timeout = 0; SELECT pg_sleep(60); SELECT 1"""
    with postgres.scratch_database() as name, postgres.connect(name) as connection:
        results = probe_postgres(connection, text, 1)
    assert [result.status for result in results[:2]] == ["CREATE TABLE", "COPY 1"]
    assert results[2].rows == (("infinity", "t", "{1}"),)
    assert (len(results), results[-1].error) == (5, "The statement ran out of time.")


@contextmanager
def as_user(port, level):
    """chdb has no users. A session on which `readonly` was set refuses what such a user's profile would."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            session = {"session_id": secrets.token_hex(4)}
            client.post("/", params=session, content=f"SET readonly = {level}")
            reply = client.post(httpx.URL(self.path).copy_merge_params(session), content=body)
            self.send_response(reply.status_code)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.content)

    with (
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30) as client,
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy,
    ):
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield ClickHouse(f"http://127.0.0.1:{proxy.server_port}")
        proxy.shutdown()


@pytest.mark.parametrize("level", [0, 1, 2])
def test_a_clickhouse_probe_only_reads_whatever_the_user_may_do(clickhouse, clickhouse_port, level):
    with clickhouse.scratch_database() as name, as_user(clickhouse_port, level) as server:
        clickhouse.client(name).command("CREATE TABLE t ENGINE = Memory AS SELECT 1.5 AS n, [NULL, 1] AS a")

        def probe(text):
            return probe_clickhouse(server, name, text, 10, read_only=True)[-1]

        assert probe("SELECT 1").rows == (("1",),)
        assert probe("SELECT * FROM numbers(1000) FORMAT Pretty").more_rows
        for text in (
            "SELECT 1; TRUNCATE t",
            "SELECT * FROM file('a')",
            "SELECT file('a')",
            "SELECT 1 INTO OUTFILE 'a'",
            "SELECT arrayMap(file, ['a'])",
            "SELECT * APPLY file FROM (SELECT 'a' AS a)",
            "SELECT hasColumnInTable('localhost:1', 'system', 'one', 'dummy')",
        ):
            assert "only statements that read" in probe(text).error
        for text in (
            "SELECT * FROM format(Values, 'a String', $$(file('a'))$$)",
            "SELECT 1 AS x SETTINGS additional_result_filter = $$file('a') = ''$$",
        ):
            assert re.search("only statements that read|readonly mode", probe(text).error)
        assert probe("SELECT s.file, 'file' FROM (SELECT CAST(tuple(1), 'Tuple(file Int8)') AS s)").rows
        assert "UNKNOWN_IDENTIFIER" in probe("SELECT nothing").error
        assert probe("SELECT n, NULL FROM t").rows == (("1.5", None),)


@pytest.mark.parametrize("level", [0, 1])
def test_a_clickhouse_probe_keeps_our_deadline(clickhouse_port, level):
    with as_user(clickhouse_port, level) as server:
        (result,) = probe_clickhouse(server, None, "SELECT count() FROM system.numbers", 0.3, read_only=True)
    assert "out of time" in result.error
