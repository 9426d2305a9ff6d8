from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from pathlib import Path

import httpx
import psycopg
import pytest
from psycopg.conninfo import make_conninfo
from psycopg.types.json import Jsonb

from harness.dialects.clickhouse.relay import clickhouse_relay
from harness.dialects.clickhouse.server import ClickHouse
from harness.dialects.dialect import ServerSpec
from harness.dialects.postgresql.probe import probe_postgres
from harness.dialects.postgresql.relay import postgres_relay
from harness.dialects.postgresql.server import Postgres, private_postgres
from harness.dialects.postgresql.version import postgres_programs
from harness.dialects.statements import read_log
from harness.workspace.cache import Cache
from harness.workspace.sandbox import Mount, SandboxSpec, free_port
from tests.dialects.loopback import loopback_port
from tests.support import statements

RULES = "local all scram scram-sha-256\nlocal all hashed md5\nlocal all plain password\nlocal all postgres trust\n"


@pytest.fixture(scope="module")
def guarded(sandbox, cache_folder):
    """A server that asks for passwords."""
    with private_postgres(ServerSpec(sandbox, Cache(cache_folder))) as server, server.connect() as admin:
        admin.execute("CREATE ROLE scram LOGIN PASSWORD 'sécret'; CREATE ROLE plain LOGIN PASSWORD 'sécret'")
        admin.execute("SET password_encryption = md5; CREATE ROLE hashed LOGIN PASSWORD 'sécret'")
        Path(admin.execute("SHOW hba_file").fetchone()[0]).write_text(RULES)
        admin.execute("SELECT pg_reload_conf(), pg_sleep(0.2)")
        yield server


@pytest.mark.parametrize("role", ["scram", "hashed", "plain"])
def test_the_relay_logs_in_and_records_statements(guarded, role):
    server = Postgres(make_conninfo(guarded.conninfo, user=role, password="sécret"))
    with (
        postgres_relay(server, {"app": "postgres"}) as relay,
        loopback_port(relay.socket) as port,
        psycopg.connect(f"postgresql://someone:else@127.0.0.1:{port}/app", autocommit=True) as connection,
    ):
        assert connection.execute("SELECT current_user").fetchone() == (role,)
        large = "x" * 3_000_000
        assert connection.execute("SELECT %s::text", [large]).fetchone() == (large,)
        assert "out of time" in probe_postgres(connection, "SELECT pg_sleep(60)", 0.1)[0].error
        with pytest.raises(psycopg.OperationalError, match='"other" does not exist'):
            psycopg.connect(f"postgresql://a@127.0.0.1:{port}/other")
        assert statements(read_log(relay.statement_log)) == [
            "SELECT current_user",
            "SELECT $1::text",
            "SELECT pg_sleep(60)",
        ]


def test_the_relay_records_values_as_the_servers_own_log_does(sandbox, cache_folder):
    values = [7, -1.5, Decimal("1.50"), "it's", None, b"\0a", date(2024, 2, 29), [1, 2], Jsonb({"a": 1})]
    with (
        private_postgres(ServerSpec(sandbox, Cache(cache_folder), log_statements=True)) as server,
        postgres_relay(server, {}) as relay,
        loopback_port(relay.socket) as port,
    ):
        for placeholder in ("%t", "%b"):
            with psycopg.connect(f"postgresql://127.0.0.1:{port}/postgres", autocommit=True) as connection:
                for _ in range(2):
                    connection.execute(f"SELECT {', '.join([placeholder] * len(values))}", values, prepare=True)
                # As asyncpg does: the server names the type, and the value follows in binary.
                for send, *arguments in (
                    (connection.pgconn.send_prepare, b"SELECT $1::int8"),
                    (connection.pgconn.send_describe_prepared,),
                    (connection.pgconn.send_query_prepared, [(42).to_bytes(8)], [1]),
                ):
                    send(b"typed", *arguments)
                    connection.wait(psycopg.generators.execute(connection.pgconn))
        server.flush_log()
        ours, theirs = list(read_log(relay.statement_log)), list(read_log(server.statement_log, 0, server.parse_log))
    assert [(each.text, each.database, each.values) for each in ours] == [
        (each.text, each.database, each.values) for each in theirs
    ]
    assert (len(ours), len({each.session for each in ours}), ours[-1].values) == (6, 2, {"1": "'42'"})


@contextmanager
def tls_server(sandbox, folder):
    """The port of a server that only takes encrypted connections."""
    port, programs = free_port(), postgres_programs()
    script = f"""
        {programs}/initdb -D data -U app --no-sync --locale=C.UTF-8 && cd data
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost \\
            -keyout server.key -out server.crt && cp server.crt {folder}
        echo 'hostssl all all all trust' > pg_hba.conf
        exec {programs}/postgres -D . -p {port} -k '' -c ssl=on -c listen_addresses=127.0.0.1
    """
    spec = SandboxSpec(folder, [Mount(folder, writable=True), Mount(programs.parent)], network=True)
    process = sandbox.start(["sh", "-ec", script], spec)
    try:
        while psycopg.pq.PGconn.ping(f"host=127.0.0.1 port={port}".encode()) != psycopg.pq.Ping.OK:
            assert not process.wait(0.05), process.output.take()
        yield port
    finally:
        process.kill()


def test_the_relay_encrypts_as_the_url_asks(sandbox, tmp_path):
    with tls_server(sandbox, tmp_path) as port:
        checked = {"sslmode": "verify-full", "sslrootcert": str(tmp_path / "server.crt")}
        server = Postgres(make_conninfo(host="localhost", port=port, user="app", dbname="postgres", **checked))
        with (
            postgres_relay(server, {}) as relay,
            loopback_port(relay.socket) as inner,
            psycopg.connect(f"postgresql://127.0.0.1:{inner}/postgres", connect_timeout=10) as connection,
        ):
            large = "x" * 3_000_000
            assert connection.execute("SELECT %s::text", [large]).fetchone() == (large,)


@pytest.mark.parametrize("value", ["", " ", "a&b=+%é"])
def test_the_clickhouse_relay_keeps_a_parameter_as_it_is(clickhouse_port, value):
    with (
        clickhouse_relay(ClickHouse(f"http://127.0.0.1:{clickhouse_port}"), {"": "default"}) as relay,
        httpx.Client(transport=httpx.HTTPTransport(uds=str(relay.socket)), timeout=60) as client,
    ):
        reply = client.post("http://localhost/", params={"param_name": value}, content="SELECT {name:String}")
    assert reply.text == f"{value}\n"
