"""Code under test has no way out through a database. Each server and listener here is the test's own."""

import secrets
import shlex
import socket
import sys
from contextlib import contextmanager, suppress

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from harness.dialects.clickhouse.probe import probe_clickhouse
from harness.dialects.clickhouse.server import ClickHouse
from harness.dialects.postgresql.confinement import ordinary_role, way_out
from harness.dialects.postgresql.server import Postgres
from harness.dialects.postgresql.version import postgres_programs
from harness.workspace.sandbox import Mount, SandboxSpec, free_port, own_python_mounts
from tests.dialects.loopback import loopback_port

SCHEMA = {"schema.sql": "CREATE EXTENSION hstore; CREATE TABLE t (id int PRIMARY KEY);"}
EVERYTHING = "SELECT datname FROM pg_database UNION ALL SELECT rolname FROM pg_roles ORDER BY 1"


class Listener:
    """Stands for any host that the sandbox cannot reach, and a supplied server can."""

    def __init__(self, listening):
        self._listening, self.port = listening, listening.getsockname()[1]
        listening.setblocking(False)

    def was_reached(self):
        with suppress(BlockingIOError), self._listening.accept()[0]:
            return True
        return False


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        yield Listener(listening)


@contextmanager
def started(sandbox, argv, spec, is_ready):
    process = sandbox.start(argv, spec)
    try:
        while not is_ready():
            assert not process.wait(0.05), process.output.take()
        yield
    finally:
        process.kill()


@pytest.fixture(scope="module")
def service(sandbox, tmp_path_factory):
    """A server as a CI service is: it has a network, asks for passwords, and is supplied as its superuser."""
    folder, port, programs = tmp_path_factory.mktemp("service"), free_port(), postgres_programs()
    script = f"""
        echo secret > /tmp/password
        {programs}/initdb -D data -U postgres --no-sync --locale=C.UTF-8 --auth=scram-sha-256 --pwfile=/tmp/password
        exec {programs}/postgres -D data -p {port} -k '' -c listen_addresses=127.0.0.1 -c fsync=off
    """
    url = f"postgresql://postgres:secret@127.0.0.1:{port}/postgres"
    spec = SandboxSpec(folder, [Mount(programs.parent)], network=True)
    with started(sandbox, ["sh", "-ec", script], spec, lambda: not psycopg.pq.PGconn.ping(url.encode())):
        yield Postgres(url)


def calls_to(listener):
    """Each would connect to the listener, and soon give up."""
    there = f"host=127.0.0.1 port={listener.port} password=x connect_timeout=1"
    knock = f"bash -c ''exec 3<>/dev/tcp/127.0.0.1/{listener.port}''"
    return [
        f"COPY (SELECT 1) TO PROGRAM '{knock}'",
        f"DO $$ BEGIN EXECUTE 'COPY t FROM PRO' || $q$GRAM '{knock}'$q$; END $$",
        f"CREATE EXTENSION dblink; SELECT dblink_connect('{there}')",
        "CREATE EXTENSION postgres_fdw; CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw OPTIONS "
        f"(host '127.0.0.1', port '{listener.port}', connect_timeout '1'); CREATE USER MAPPING FOR PUBLIC SERVER far; "
        "IMPORT FOREIGN SCHEMA public FROM SERVER far INTO public",
        f"CREATE SUBSCRIPTION far CONNECTION '{there}' PUBLICATION anything",
    ]


def psql(test_env, statement):
    return test_env.run(f"psql -Atc {shlex.quote(statement)}", 60)


def test_tests_on_a_supplied_superuser_reach_nothing_beyond_it_and_leave_nothing(prepared_of, service, listener):
    elsewhere = [
        "SELECT pg_read_file('/tmp/password')",
        "SELECT lo_import('/tmp/password')",
        "COPY t TO '/tmp/rows'",
        "CREATE EXTENSION file_fdw",
        "CREATE FUNCTION run(cstring) RETURNS int LANGUAGE c AS 'libc.so.6', 'system'",
        "ALTER SYSTEM SET archive_command = 'true'",
        "SET ROLE postgres",
        "CREATE ROLE mine IN ROLE pg_execute_server_program",
    ]
    with service.connect() as admin:
        before = admin.execute(EVERYTHING).fetchall()
        with (
            prepared_of(SCHEMA, postgres_url=service.conninfo, disposable=True) as prepared,
            prepared.test_env(prepared.checkout.base) as test_env,
        ):
            assert psql(test_env, "INSERT INTO t VALUES (1) RETURNING inet_server_port()").output.startswith(
                str(admin.info.port)
            )
            assert test_env.run("createdb test_app && psql -d postgres -c 'SELECT lo_create(0)'", 60).ok
            for statement in [*calls_to(listener), *elsewhere]:
                refusal = psql(test_env, statement).output
                assert "permission denied" in refusal or "must be" in refusal, statement
                assert prepared.probe(prepared.checkout.base, statement, 60)[-1].error
            assert not listener.was_reached() and prepared.gaps == []
        assert admin.execute(EVERYTHING).fetchall() == before


def test_the_same_statements_get_out_once_that_is_allowed(prepared_of, service, listener):
    with (
        prepared_of(SCHEMA, postgres_url=service.conninfo, disposable=True, unconfined_servers=True) as prepared,
        prepared.test_env(prepared.checkout.base) as test_env,
    ):
        for statement in calls_to(listener)[:2]:
            psql(test_env, statement)
            assert listener.was_reached(), statement


def test_a_superuser_on_a_private_server_reaches_nothing(prepared_of, listener):
    with prepared_of(SCHEMA) as prepared, prepared.test_env(prepared.checkout.base) as test_env:
        for statement in calls_to(listener):
            assert "permission denied" not in psql(test_env, statement).output
    assert not listener.was_reached()


def test_a_server_with_a_way_out_for_any_role_gives_way_to_a_private_one(prepared_of, service, listener):
    with service.scratch_database() as other, service.connect() as admin:
        with service.connect(other) as inside:
            inside.execute("CREATE EXTENSION dblink")
        before = admin.execute(EVERYTHING).fetchall()
        with (
            prepared_of(SCHEMA, postgres_url=service.conninfo, disposable=True) as prepared,
            prepared.test_env(prepared.checkout.base) as test_env,
        ):
            assert psql(test_env, "SELECT count(*), inet_server_port() FROM t").output == "0|\n"
            (gap,) = prepared.gaps
            assert f"in the database {other}, it may call the extension dblink" in gap
            assert admin.execute(EVERYTHING).fetchall() == before


def test_without_a_schema_the_tests_own_a_copy_of_the_supplied_database(prepared_of, service):
    theirs = """CREATE SCHEMA "A shop"; CREATE TYPE mood AS ENUM ('glad'); CREATE EXTENSION citext;
        CREATE TABLE "A shop".people (id serial, mood mood); INSERT INTO "A shop".people DEFAULT VALUES"""
    changes = """ALTER TYPE mood ADD VALUE 'sad'; ALTER TABLE "A shop".people ADD name citext;
        INSERT INTO "A shop".people DEFAULT VALUES RETURNING id"""
    with service.scratch_database() as name:
        with service.connect(name) as admin:
            admin.execute(f"{theirs}; REVOKE CONNECT ON DATABASE {name} FROM PUBLIC")
        url = make_conninfo(service.conninfo, dbname=name)
        with prepared_of({"a.py": ""}, postgres_url=url, disposable=True) as prepared:
            for _ in range(2):
                with prepared.test_env(prepared.checkout.base) as test_env:
                    assert "\n2\n" in psql(test_env, changes).output


def test_the_ordinary_role_is_given_only_harmless_extensions(service):
    with ordinary_role(service, ["moddatetime", "dblink", "hstore", "vector"]) as role:
        with role.server.connect(role.template) as connection:
            created = {name for (name,) in connection.execute("SELECT extname FROM pg_extension")}
        assert "moddatetime" in created and not created & {"dblink", "hstore"}
        assert way_out(role.server) is None


@pytest.mark.parametrize(
    ("grant", "named"),
    [
        ("ALTER ROLE {role} CREATEROLE", "CREATEROLE"),
        ("ALTER ROLE {role} REPLICATION", "REPLICATION"),
        ("ALTER ROLE {role} NOINHERIT; GRANT postgres TO {role}", "SUPERUSER"),
        ("ALTER ROLE {role} NOINHERIT; GRANT pg_execute_server_program TO {role}", "pg_execute_server_program"),
        ("GRANT pg_write_server_files TO {role}", "pg_write_server_files"),
        ("GRANT EXECUTE ON FUNCTION pg_read_file(text) TO {role}", "pg_read_file"),
        ("CREATE EXTENSION postgres_fdw; GRANT USAGE ON FOREIGN DATA WRAPPER postgres_fdw TO {role}", "postgres_fdw"),
        ("CREATE FUNCTION su() RETURNS int LANGUAGE sql SECURITY DEFINER AS 'SELECT 1'", "public.su"),
        ("CREATE FUNCTION cat(text) RETURNS text LANGUAGE internal AS 'pg_read_file_all'", "public.cat"),
        ("CREATE EXTENSION citext; CREATE TYPE span AS RANGE (subtype = int); CREATE AGGREGATE total(int) "
         "(sfunc = int4pl, stype = int); CREATE FUNCTION one() RETURNS int LANGUAGE sql AS 'SELECT 1'", None),
    ],
)  # fmt: skip
def test_a_way_out_is_read_from_the_catalog(service, grant, named):
    role = f"role_{secrets.token_hex(4)}"
    with service.scratch_database() as name, service.connect(name) as admin:
        admin.execute(f"CREATE ROLE {role} LOGIN CREATEDB PASSWORD 'secret'; {grant.format(role=role)}")
        found = way_out(Postgres(make_conninfo(service.conninfo, user=role)))
    assert named in found if named else found is None


def test_a_supplied_clickhouse_runs_no_tests_and_the_private_one_reaches_nothing(
    prepared_of, sandbox, listener, tmp_path
):
    there = f"127.0.0.1:{listener.port}"
    quick = "SETTINGS http_max_tries = 1, http_receive_timeout = 1"
    call = f"SELECT * FROM url('http://{there}/', CSV, 'a String') {quick}"
    statements = [
        call,
        f"SELECT * FROM remote('{there}', system.one)",
        f"CREATE TABLE far (a String) ENGINE = URL('http://{there}/', CSV)",
        f"SELECT * FROM far {quick}",
        f"SELECT file('{tmp_path}/private.txt')",
    ]
    (tmp_path / "private.txt").write_text("the host's own")
    (tmp_path / "data").mkdir()
    front = [sys.executable, "-I", "-m", "harness.dialects.clickhouse.front", f"{tmp_path}/http", f"{tmp_path}/data"]
    spec = SandboxSpec(tmp_path, [*own_python_mounts(), Mount(tmp_path, writable=True)], network=True)
    files = {"schema.sql": "CREATE TABLE e (id UInt8) ENGINE = MergeTree ORDER BY id"}
    with (
        started(sandbox, front, spec, (tmp_path / "http").exists),
        loopback_port(tmp_path / "http") as port,
        prepared_of(files, clickhouse_url=f"http://127.0.0.1:{port}", disposable=True) as prepared,
        prepared.test_env(prepared.checkout.base) as test_env,
    ):
        answers = [test_env.run_sql(statement, 60)[0] for statement in ["SELECT count() FROM e", *statements]]
        assert [answer.error is None for answer in answers] == [True, False, False, True, False, False]
        assert not listener.was_reached()
        assert "QUERYWRIGHT_UNCONFINED_SERVERS" in prepared.gaps[0]

        probe_clickhouse(ClickHouse(f"http://127.0.0.1:{port}"), None, call, 60, read_only=False)
        assert listener.was_reached()
