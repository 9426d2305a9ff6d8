"""Every address here leads to a server that the test itself started."""

import secrets

import pytest

from harness.core.errors import QuerywrightError
from harness.core.settings import Settings
from harness.dialects.clickhouse.server import private_clickhouse
from harness.dialects.dialect import ServerSpec
from harness.project.supplied import find_supplied
from harness.workspace.cache import Cache
from tests.dialects.loopback import loopback_port
from tests.support import statements

SCHEMA = {"schema.sql": "CREATE TABLE t (id int PRIMARY KEY);"}
INSERT = "psql postgresql://postgres:hard-coded@localhost:5432/querywright -c 'INSERT INTO t VALUES (1)'"


@pytest.fixture(scope="module")
def port(postgres):
    with loopback_port(postgres.socket) as number:
        yield number


@pytest.fixture
def supplied(postgres, port):
    """A database that holds a row, as the URL of a role with the given attributes."""
    with postgres.scratch_database() as name, postgres.connect(name) as admin:

        def url(attributes="", grants="CONNECT"):
            role = f"role_{secrets.token_hex(4)}"
            admin.execute(f"CREATE ROLE {role} LOGIN {attributes}; GRANT {grants} ON DATABASE {name} TO {role}")
            admin.execute(f"CREATE TABLE theirs AS SELECT 'real' AS kind; GRANT ALL ON theirs TO {role}")
            return f"postgresql://{role}:their-password@127.0.0.1:{port}/{name}"

        yield url


def test_a_server_that_is_not_disposable_only_answers_probes(prepared_of, supplied):
    with prepared_of(SCHEMA, postgres_url=supplied("SUPERUSER")) as prepared:
        base = prepared.checkout.base
        assert prepared.probe(base, "TABLE theirs", 20)[0].rows == (("real",),)
        assert 'the database "private"' in prepared.probe(base, "DELETE FROM theirs", 20)[0].error
        assert prepared.probe(base, "INSERT INTO t VALUES (1)", 20, "private")[0].error is None
        with prepared.test_env(base) as test_env:
            assert "does not exist" in test_env.run("psql -c 'TABLE theirs'", 20).output


@pytest.mark.parametrize(("attributes", "grants"), [("CREATEDB", "CONNECT"), ("", "CREATE")])
def test_a_disposable_server_runs_the_tests_and_is_left_clean(prepared_of, supplied, postgres, attributes, grants):
    url = supplied(attributes, grants)
    names = "SELECT datname FROM pg_database UNION ALL SELECT nspname FROM pg_namespace ORDER BY 1"
    with postgres.connect(url.rpartition("/")[2]) as admin:
        before = admin.execute(names).fetchall()
        with prepared_of(SCHEMA, postgres_url=url, disposable=True) as prepared:
            for _ in range(2):
                with prepared.test_env(prepared.checkout.base) as test_env:
                    assert test_env.run(INSERT, 20).output == "INSERT 0 1\n"
                    assert statements(test_env.received()) == ["INSERT INTO t VALUES (1)"]
                    seen = test_env.run("env; psql -Atc 'SELECT current_user'", 20).output
                    assert "role_" in seen
                    assert "their-password" not in seen
        assert admin.execute(names).fetchall() == before


def test_a_disposable_server_is_migrated_once(prepared_of, supplied, postgres):
    files = {".querywright.toml": """migrate = "psql -c 'CREATE TABLE stamp AS SELECT random()'" """}
    count = "SELECT count(*) FROM pg_database"
    with postgres.connect() as admin:
        before = admin.execute(count).fetchone()
        with prepared_of(files, postgres_url=supplied("CREATEDB"), disposable=True) as prepared:
            first, second = (prepared.probe(prepared.checkout.base, "DELETE FROM stamp RETURNING *", 20) for _ in "12")
            assert first[0].rows == second[0].rows != ()
        assert admin.execute(count).fetchone() == before


def test_without_the_clickhouse_extra_the_rest_still_runs(prepared_of, monkeypatch):
    def missing():
        raise QuerywrightError("Embedded ClickHouse is not installed.")

    monkeypatch.setattr("harness.dialects.clickhouse.dialect._embedded_version", missing)
    files = SCHEMA | {
        "ch/schema.sql": "CREATE TABLE e (a Int8) ENGINE = Log",
        "a.py": "import psycopg, clickhouse_connect",
    }
    with prepared_of(files) as prepared:
        assert prepared.probe(prepared.checkout.base, "TABLE t", 20)[0].error is None
        assert prepared.gaps == ["Tests and cases ran without ClickHouse. Embedded ClickHouse is not installed."]


def test_a_role_that_can_create_nothing_uses_the_database_as_it_stands(prepared_of, supplied):
    with prepared_of(SCHEMA, postgres_url=supplied(), disposable=True) as prepared:
        with prepared.test_env(prepared.checkout.base) as test_env:
            assert test_env.run("psql -Atc 'TABLE theirs'", 20).output == "real\n"
        assert "cannot create databases" in prepared.gaps[0]


@pytest.mark.parametrize(("job", "disposable"), [("fix", True), ("other", False)])
def test_only_the_running_jobs_own_service_is_disposable(
    detect, supplied, port, tmp_path, monkeypatch, job, disposable
):
    workflow = f"jobs:\n  fix:\n    services:\n      db: {{image: postgres, ports: ['{port}:5432']}}"
    project = detect(SCHEMA | {".github/workflows/bot.yml": workflow})
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKFLOW_REF", "acme/shop/.github/workflows/bot.yml@refs/heads/main")
    monkeypatch.setenv("GITHUB_JOB", job)
    monkeypatch.setenv("DATABASE_URL", supplied())
    assert find_supplied(project, tmp_path / "repo0", Settings())["postgresql"].disposable is disposable


def test_a_clickhouse_that_is_declared_unconfined_serves_the_tests(prepared_of, sandbox, cache_folder):
    script = (
        "import clickhouse_connect; c = clickhouse_connect.get_client(host='localhost', database='default');"
        "c.insert('e', [[7]]); print(c.query('SELECT id, currentDatabase() FROM e').first_row)"
    )
    files = {"schema.sql": "CREATE TABLE e (id UInt8) ENGINE = MergeTree ORDER BY id"}
    with private_clickhouse(ServerSpec(sandbox, Cache(cache_folder))) as server, loopback_port(server.socket) as port:
        url = f"http://127.0.0.1:{port}"
        with (
            prepared_of(files, clickhouse_url=url, disposable=True, unconfined_servers=True) as prepared,
            prepared.test_env(prepared.checkout.base) as test_env,
        ):
            assert test_env.run(f'python -c "{script}"', 60).output.startswith("(7, 'querywright_")
            assert "SELECT id, currentDatabase() FROM e" in statements(test_env.received())
        assert server.client().command("SELECT count() FROM system.tables WHERE name = 'e'") == 0
