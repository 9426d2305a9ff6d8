"""Every address here leads to a server that the test itself started."""

import secrets

import pytest

from harness.core.errors import QuerywrightError
from harness.core.settings import Settings
from harness.databases.clickhouse import private_clickhouse
from harness.project.supplied import find_supplied
from tests.databases.loopback import loopback_port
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


def test_a_server_that_is_not_disposable_only_answers_probes(workshop_of, supplied):
    with workshop_of(SCHEMA, postgres_url=supplied("SUPERUSER")) as workshop:
        base = workshop.checkout.base
        assert workshop.probe(base, "TABLE theirs", 20)[0].rows == (("real",),)
        assert 'the database "private"' in workshop.probe(base, "DELETE FROM theirs", 20)[0].error
        assert workshop.probe(base, "INSERT INTO t VALUES (1)", 20, "private")[0].error is None
        with workshop.bench(base) as bench:
            assert "does not exist" in bench.run("psql -c 'TABLE theirs'", 20).output


@pytest.mark.parametrize(("attributes", "grants"), [("CREATEDB", "CONNECT"), ("", "CREATE")])
def test_a_disposable_server_runs_the_tests_and_is_left_clean(workshop_of, supplied, postgres, attributes, grants):
    url = supplied(attributes, grants)
    names = "SELECT datname FROM pg_database UNION ALL SELECT nspname FROM pg_namespace ORDER BY 1"
    with postgres.connect(url.rpartition("/")[2]) as admin:
        before = admin.execute(names).fetchall()
        with workshop_of(SCHEMA, postgres_url=url, disposable=True) as workshop:
            for _ in range(2):
                with workshop.bench(workshop.checkout.base) as bench:
                    assert bench.run(INSERT, 20).output == "INSERT 0 1\n"
                    assert statements(bench.received()) == ["INSERT INTO t VALUES (1)"]
                    seen = bench.run("env; psql -Atc 'SELECT current_user'", 20).output
                    assert "role_" in seen
                    assert "their-password" not in seen
        assert admin.execute(names).fetchall() == before


def test_a_disposable_server_is_migrated_once(workshop_of, supplied, postgres):
    files = {".querywright.toml": """migrate = "psql -c 'CREATE TABLE stamp AS SELECT random()'" """}
    count = "SELECT count(*) FROM pg_database"
    with postgres.connect() as admin:
        before = admin.execute(count).fetchone()
        with workshop_of(files, postgres_url=supplied("CREATEDB"), disposable=True) as workshop:
            first, second = (workshop.probe(workshop.checkout.base, "DELETE FROM stamp RETURNING *", 20) for _ in "12")
            assert first[0].rows == second[0].rows != ()
        assert admin.execute(count).fetchone() == before


def test_without_the_clickhouse_extra_the_rest_still_runs(workshop_of, monkeypatch):
    def missing():
        raise QuerywrightError("Embedded ClickHouse is not installed.")

    monkeypatch.setattr("harness.project.supplied.clickhouse_version", missing)
    files = SCHEMA | {
        "ch/schema.sql": "CREATE TABLE e (a Int8) ENGINE = Log",
        "a.py": "import psycopg, clickhouse_connect",
    }
    with workshop_of(files) as workshop:
        assert workshop.probe(workshop.checkout.base, "TABLE t", 20)[0].error is None
        assert workshop.gaps == ["Tests and cases ran without ClickHouse. Embedded ClickHouse is not installed."]


def test_a_role_that_can_create_nothing_uses_the_database_as_it_stands(workshop_of, supplied):
    with workshop_of(SCHEMA, postgres_url=supplied(), disposable=True) as workshop:
        with workshop.bench(workshop.checkout.base) as bench:
            assert bench.run("psql -Atc 'TABLE theirs'", 20).output == "real\n"
        assert "cannot create databases" in workshop.gaps[0]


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


def test_a_clickhouse_that_is_declared_unconfined_serves_the_tests(workshop_of, sandbox):
    script = (
        "import clickhouse_connect; c = clickhouse_connect.get_client(host='localhost', database='default');"
        "c.insert('e', [[7]]); print(c.query('SELECT id, currentDatabase() FROM e').first_row)"
    )
    files = {"schema.sql": "CREATE TABLE e (id UInt8) ENGINE = MergeTree ORDER BY id"}
    with private_clickhouse(sandbox) as server, loopback_port(server.socket) as port:
        url = f"http://127.0.0.1:{port}"
        with (
            workshop_of(files, clickhouse_url=url, disposable=True, unconfined_servers=True) as workshop,
            workshop.bench(workshop.checkout.base) as bench,
        ):
            assert bench.run(f'python -c "{script}"', 60).output.startswith("(7, 'querywright_")
            assert "SELECT id, currentDatabase() FROM e" in statements(bench.received())
        assert server.client().command("SELECT count() FROM system.tables WHERE name = 'e'") == 0
