import functools
import subprocess
import sys

import pytest

from harness.core.errors import QuerywrightError
from harness.dialects.postgresql.schema import load_postgres_schema
from harness.project import SchemaError
from harness.workspace.sandbox import Sandbox
from tests.project.servers import serving
from tests.support import statements, write_files

CI = """
on: push
jobs:
  test:
    container: python:3.99
    services:
      db: {image: "timescale/timescaledb:latest-pg11", env: {POSTGRES_USER: shop, POSTGRES_DB: shop}}
      cache: {image: redis}
    steps:
      - run: |
          cp local.example.py local.py
          psql -c 'CREATE DATABASE shop'
          psql -c 'CREATE EXTENSION hstore'
          psql -f db/tables.sql
          python -m unittest
"""
HARD_CODED = """
import unittest, psycopg, redis, local

class Servers(unittest.TestCase):
    def test_they_are_fresh(self):
        with psycopg.connect("postgresql://shop:secret@db:5432/shop") as connection:
            connection.execute("INSERT INTO once VALUES (1, 'a=>b')")
        self.assertEqual(redis.Redis(host="cache").incr("runs"), 1)
"""
EVENTS = """-- +goose Up
CREATE TABLE events (id UInt8) ENGINE = ReplacingMergeTree ORDER BY id;
-- +goose Down
DROP TABLE events;
"""
COUNT_EVENTS = (
    "import clickhouse_connect as c; print(c.get_client(host='localhost').command('SELECT count() FROM events'))"
)
TABLE = {"schema.sql": "CREATE TABLE t (id int);"}


def rows(prepared, tree, text, database=None):
    result = prepared.probe(tree, text, 20, database)[-1]
    return result.error or result.rows


def test_each_test_environment_has_what_ci_provides_at_cis_addresses(prepared_of):
    files = {".github/workflows/ci.yml": CI, "test_it.py": HARD_CODED, "local.example.py": ""}
    with prepared_of(files | {"db/tables.sql": "CREATE TABLE once (id int PRIMARY KEY, tags hstore);"}) as prepared:
        for _ in range(2):
            with prepared.test_env(prepared.checkout.base) as test_env:
                done = test_env.run(prepared.project.test, 60)
                assert done.ok, done.output
                assert [text for text in statements(test_env.received()) if "once" in text] == [
                    "INSERT INTO once VALUES (1, 'a=>b')"
                ]
        assert prepared.schema_paths(prepared.checkout.base) == ["db/tables.sql"]
    assert len(prepared.gaps) == 3
    for word, gap in zip(["Python 3.99", "PostgreSQL 11", "timescaledb"], prepared.gaps, strict=True):
        assert word in gap


def test_both_engines_serve_one_project(prepared_of):
    files = TABLE | {"ch/migrations/1.sql": EVENTS, "app.py": "import psycopg, clickhouse_connect"}
    with prepared_of(files) as prepared, prepared.test_env(prepared.checkout.base) as test_env:
        loaded = test_env.run_sql("INSERT INTO events VALUES (1); INSERT INTO events VALUES (1)", 20)
        assert [result.status for result in loaded] == ["done", "done"]
        assert test_env.run_sql("INSERT INTO t VALUES (1)", 20)[0].status == "INSERT 0 1"
        test_env.forget_statements()
        assert test_env.run(f'python -c "{COUNT_EVENTS}"', 60).output == "2\n"
        assert statements(test_env.received()) == ["SELECT count() FROM events"]
        assert "There is no database" in test_env.run_sql("SELECT 1", 20, "other")[0].error


def test_a_patchs_migrations_are_applied_in_order_and_only_upwards(prepared_of):
    files = {"migrations/2_a.up.sql": "CREATE TABLE t (a int);", "migrations/2_a.down.sql": "DROP TABLE t;"}
    with prepared_of(files) as prepared:
        base = prepared.checkout.base
        patched = base.with_content("migrations/10_b.up.sql", b"ALTER TABLE t ADD b int DEFAULT 7;")
        assert rows(prepared, patched, "INSERT INTO t VALUES (1) RETURNING b") == (("7",),)
        assert rows(prepared, patched, "SELECT count(*) FROM t") == (("0",),)
        assert prepared.schema_key(base) == prepared.schema_key(base.with_content("app.py", b""))
        with pytest.raises(SchemaError, match=r"^migrations/3.up.sql, line 2: "):
            prepared.probe(base.with_content("migrations/3.up.sql", b"\nALTER TABLE none ADD b int;"), "SELECT 1", 20)


def test_tests_that_load_the_schema_start_empty_while_probes_have_it(prepared_of):
    files = TABLE | {"test_it.py": "SCHEMA = 'schema.sql'", ".querywright.toml": 'test = "psql -f schema.sql"'}
    with prepared_of(files) as prepared, prepared.test_env(prepared.checkout.base) as test_env:
        assert test_env.run_sql("TABLE t", 20)[0].error is None
        test_env.forget_statements()
        assert test_env.run(prepared.project.test, 20).output == "CREATE TABLE\n"
        assert statements(test_env.received()) == ["CREATE TABLE t (id int);"]


def test_a_schema_that_does_not_build_is_a_gap_if_detected_and_an_error_if_configured(prepared_of):
    files = {"schema.sql": "CREATE TABLE t (id nonsense);"}
    with prepared_of(files) as prepared:
        assert "schema.sql, line 1" in prepared.gaps[0]
        assert rows(prepared, prepared.checkout.base, "SELECT 1") == (("1",),)
    with pytest.raises(SchemaError, match="matches no file"), prepared_of({".querywright.toml": 'schema = ["no.sql"]'}):
        pass


def test_without_the_sandbox_variables_lead_to_the_runs_own_server(prepared_of):
    files = TABLE | {".querywright.toml": '[env]\nAPP_DB = "{postgres_url}"'}
    with (
        prepared_of(files, sandbox=Sandbox(isolated=False)) as prepared,
        prepared.test_env(prepared.checkout.base) as test_env,
    ):
        assert ":5432/" not in test_env.spec.env["APP_DB"]
        assert test_env.run('psql "$APP_DB" -Atc "SELECT count(*) FROM t"', 20).output == "0\n"


def test_an_active_environment_is_used_and_its_editable_install_follows_the_test_environment(
    prepared_of, tmp_path, monkeypatch
):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    write_files(packages, {"private.py": "", "shop.pth": str(tmp_path / "repo0" / "backend")})
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "env"))
    with prepared_of({"backend/shop.py": "print('base')", "requirements.txt": "private"}) as prepared:
        patched = prepared.checkout.base.with_content("backend/shop.py", b"print('patched')")
        with prepared.test_env(patched) as test_env:
            assert test_env.run("python -c 'import private, shop'", 20).output == "patched\n"
            assert not test_env.run(f"touch {packages}/new.py", 20).ok


@pytest.mark.parametrize(
    ("limit", "files"),
    [
        ("harness.project.schemas._PROVISION_SECONDS", {"ci.sh": "psql -c 'SELECT pg_sleep(600)'"}),
        ("harness.project.prepared._PREPARE_SECONDS", {"ci.sh": "cat ../dev/zero > ../dev/null"}),
    ],
)
def test_a_step_that_runs_out_of_time_is_no_gap_to_build_on(prepared_of, monkeypatch, limit, files):
    monkeypatch.setattr(limit, 0)
    ci = {".github/workflows/ci.yml": "jobs: {t: {steps: [{run: bash ci.sh}, {run: pytest}]}}"}
    with (
        pytest.raises(QuerywrightError, match="was stopped because it ran longer"),
        prepared_of(TABLE | ci | files) as prepared,
        prepared.test_env(prepared.checkout.base),
    ):
        pass


def test_a_schema_that_runs_out_of_time_is_not_called_broken(prepared_of, monkeypatch):
    load = functools.partial(load_postgres_schema, seconds=0.05)
    with prepared_of(TABLE) as prepared:
        monkeypatch.setattr("harness.dialects.postgresql.database.load_postgres_schema", load)
        with pytest.raises(QuerywrightError, match="stopped at the limit") as raised:
            prepared.probe(prepared.checkout.base.with_content("schema.sql", b"SELECT pg_sleep(600);"), "SELECT 1", 20)
    assert not isinstance(raised.value, SchemaError)


def test_requirements_are_installed_once(prepared_of, monkeypatch):
    said = []
    with serving() as index:
        monkeypatch.setenv("PIP_INDEX_URL", f"http://{index.place}/simple")
        for readme in ("first", "changed"):
            files = {"requirements.txt": "ourlib\n", "README.md": readme}
            with (
                prepared_of(files, progress=said.append) as prepared,
                prepared.test_env(prepared.checkout.base) as test_env,
            ):
                assert test_env.run("python -c 'import pip, ourlib'", 20).ok
    assert (len(said), prepared.gaps) == (1, [])


def test_what_the_setup_generates_reaches_each_test_environment_and_a_broken_plugin_is_switched_off(prepared_of):
    setup = """
        echo 'print(7)' > shop/_version.py
        cd "$VIRTUAL_ENV"/lib/*/site-packages
        mkdir newer-1.dist-info; touch pytest.py
        printf '[pytest11]\\nnewer = _pytest.later' > newer-1.dist-info/entry_points.txt
    """
    files = {".querywright.toml": 'setup = "sh setup.sh"', "setup.sh": setup, "shop/__init__.py": ""}
    with prepared_of(files) as prepared, prepared.test_env(prepared.checkout.base) as test_env:
        assert test_env.run('python -m shop._version; echo "$PYTEST_ADDOPTS"', 20).output == "7\n-p no:newer\n"
        assert "newer" in prepared.gaps[0]


DJANGO_SITE = {
    "manage.py": """
        import os, sys
        from django.core.management import execute_from_command_line
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "settings")
        execute_from_command_line(sys.argv)
    """,
    "settings.py": """
        SECRET_KEY, INSTALLED_APPS = "x", ["shop"]
        DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "site", "USER": "w", "HOST": "db"}}
    """,
    "shop/__init__.py": "",
    "shop/migrations/__init__.py": "",
    "shop/tests.py": """
        from django.db import connection
        from django.test import TestCase

        class Kept(TestCase):
            def test_it(self):
                with connection.cursor() as cursor:
                    cursor.execute("SELECT * FROM second")
    """,
}
MIGRATION = """
from django.db import migrations
class Migration(migrations.Migration):
    dependencies = {}
    operations = [migrations.RunSQL("CREATE TABLE {} AS SELECT random()")]
"""


def test_django_is_migrated_once_and_a_patch_adds_only_its_own_migration(prepared_of):
    files, said = DJANGO_SITE | {"shop/migrations/0001_a.py": MIGRATION.format([], "first")}, []
    with prepared_of(files, progress=said.append) as prepared:
        first = rows(prepared, prepared.checkout.base, "TABLE first")
    assert said == ["Building the database schema"]
    with prepared_of(files | {"README.md": "changed"}, progress=said.append) as prepared:
        added = MIGRATION.format([("shop", "0001_a")], "second").encode()
        with prepared.test_env(prepared.checkout.base.with_content("shop/migrations/0002_b.py", added)) as test_env:
            done = test_env.run(prepared.project.test, 60)
            assert done.ok, done.output
            assert not any("CREATE TABLE" in text for text in statements(test_env.received()))
            assert test_env.run_sql("TABLE first", 20)[0].rows == first
    assert (len(said), prepared.gaps) == (1, [])
