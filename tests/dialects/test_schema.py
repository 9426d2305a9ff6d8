import secrets
import subprocess

import pytest
from psycopg.conninfo import make_conninfo

from harness.core.errors import QuerywrightError
from harness.dialects.errors import SqlError
from harness.dialects.postgresql.copies import copy_of
from harness.dialects.postgresql.schema import load_postgres_schema
from harness.dialects.postgresql.server import Postgres
from harness.dialects.postgresql.version import postgres_programs
from harness.migrations import read_schema
from harness.sql.files import SqlFile


@pytest.fixture
def role(postgres):
    name = f"role_{secrets.token_hex(4)}"
    with postgres.connect() as admin:
        admin.execute(f"CREATE ROLE {name} LOGIN CREATEDB")
    return name


@pytest.fixture(params=["private", "supplied superuser", "supplied plain role"])
def server(request, postgres, role):
    if request.param == "private":
        return postgres
    return Postgres(make_conninfo(postgres.conninfo, user=role if "plain" in request.param else "postgres"))


def loaded(server, query, *texts, **options):
    with server.scratch_database() as database:
        load_postgres_schema(server, database, [SqlFile("schema.sql", text) for text in texts], **options)
        with copy_of(server, database) as copy, server.connect(copy) as connection:
            return connection.execute(query).fetchall()


def folder_of(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    return tmp_path


@pytest.mark.parametrize(
    ("forward", "ignored"),
    [
        (["2_a.sql", "10_b.SQL"], ["notes.md", ".hidden/1.sql"]),
        (["1_a.up.sql", "2_countdown.up.sql"], ["1_a.down.sql"]),
        (["V1__a.sql", "old/V1.2__b.sql", "V1_10__c.sql", "V2__d.sql", "R__views.sql"], ["U2__d.sql"]),
        (["20240101_a/migration.sql", "20240102_b/migration.sql"], ["migration_lock.toml"]),
        (["2024-01-01_a/up.sql", "2024-02-01_b/up.sql"], ["2024-01-01_a/down.sql"]),
        (["0001.a.sql", "0002.b.sql"], ["0001.a.rollback.sql"]),
    ],
)
def test_a_folder_is_read_in_the_order_that_it_applies(tmp_path, forward, ignored):
    folder = folder_of(tmp_path, {name: name for name in sorted(forward + ignored)})
    assert [file.text for file in read_schema([folder])] == forward
    assert [file.text for file in read_schema([folder], before=folder / forward[1])] == forward[:1]


@pytest.mark.parametrize("marker", ["-- +goose {}", "-- migrate:{}", "-- +migrate {}"])
def test_down_sections_are_blanked(tmp_path, marker):
    text = f"\ufeff{marker.format('Down')}\r\nDROP;\r\n{marker.format('Up')}\r\nCREATE;"
    (file,) = read_schema([folder_of(tmp_path, {"1.sql": text})])
    assert file.text.split("\n") == ["", "", marker.format("Up"), "CREATE;"]


def test_a_folder_without_sql_is_refused(tmp_path):
    with pytest.raises(QuerywrightError, match=r"holds no \.sql migrations"):
        read_schema([tmp_path])


def test_a_real_dump_loads_without_its_roles(postgres, server):
    owner = f"gone_{secrets.token_hex(4)}"
    with postgres.scratch_database() as source, postgres.connect(source) as connection:
        connection.execute(f"""
            CREATE ROLE {owner};
            CREATE SCHEMA app AUTHORIZATION {owner};
            CREATE TABLE app.notes (id serial PRIMARY KEY, body text);
            INSERT INTO app.notes (body) VALUES (E'it''s;\\n\\\\.');
            ALTER TABLE app.notes OWNER TO {owner};
            CREATE POLICY "open to all" ON app.notes TO {owner} USING (true);
            GRANT SELECT ON app.notes TO {owner} WITH GRANT OPTION;
            ALTER DEFAULT PRIVILEGES FOR ROLE {owner} GRANT SELECT ON TABLES TO PUBLIC;
            ALTER DATABASE {source} SET search_path TO app, public""")
        argv = [postgres_programs() / "pg_dump", make_conninfo(postgres.conninfo, dbname=source)]
        dumps = [
            subprocess.check_output([*argv, *flags], text=True) for flags in (["--create", "--clean"], ["--clean"])
        ]
        connection.execute(f"DROP OWNED BY {owner}; DROP ROLE {owner}")
        later = "CREATE TABLE later AS SELECT * FROM app.notes"
        for dump in dumps:
            assert loaded(server, "TABLE later", dump, later) == [(1, "it's;\n\\.")]
        assert loaded(server, "SELECT id FROM notes", dumps[0]) == [(1,)]


def test_a_supplied_server_keeps_its_roles_and_databases(postgres, role):
    state = f"""SELECT rolcanlogin, rolconnlimit, (SELECT count(*) FROM pg_roles WHERE rolname LIKE '{role}%'),
        (SELECT count(*) FROM pg_db_role_setting WHERE setrole = r.oid) FROM pg_roles r WHERE rolname = '{role}'"""
    with postgres.scratch_database() as other:
        script = f"""
            CREATE ROLE {role}_a; ALTER ROLE {role} NOLOGIN; ALTER USER {role} SET work_mem = '1GB';
            DO $$ BEGIN EXECUTE 'CREATE ' || 'ROLE {role}_b'; END $$;
            DO $$ BEGIN CREATE ROLE {role}_c; COMMIT; END $$;
            CREATE FUNCTION setup() RETURNS void LANGUAGE sql AS 'ALTER ROLE {role} CONNECTION LIMIT 1';
            BEGIN; SELECT setup(); COMMIT;
            SELECT 'CREATE ROLE {role}_d' \\gexec
            \\connect {other}
            CREATE TABLE t (); DROP DATABASE {other};"""
        assert loaded(Postgres(postgres.conninfo), "TABLE t", script) == []
        with postgres.connect(other) as connection:
            assert connection.execute("SELECT to_regclass('t')").fetchone() == (None,)
            assert connection.execute(state).fetchone() == (True, -1, 1, 0)


def test_a_supplied_server_writes_no_file(postgres, tmp_path):
    with pytest.raises(SqlError, match="line 1: COPY could act outside the scratch database"):
        loaded(Postgres(postgres.conninfo), "SELECT", f"COPY (SELECT 1) TO '{tmp_path}/out'")


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("-- one\nCREATE TABLE t (\n  a int,\n  b txet\n)", 'line 4: type "txet" does not exist'),
        ("CREATE TABLE t (a int);\nCOPY t FROM stdin;\nx\n\\.", "line 2: invalid input syntax"),
        ("SELECT 1;\nSELECT generate_series(1, 1e9::int)", "line 2: .* more than the limit of 100,000 rows"),
        ("COPY (SELECT 1) TO STDOUT", "line 1: COPY to or from the client"),
        ("\\ir tables.sql", r"line 1: psql's \\ir is not followed"),
    ],
)
def test_an_error_names_the_file_and_the_line(postgres, script, message):
    with pytest.raises(SqlError, match=f"schema.sql, {message}"):
        loaded(postgres, "SELECT", script)


def test_a_statement_that_catches_cancellation_is_still_stopped(postgres):
    endless = "DO $$ BEGIN LOOP BEGIN PERFORM pg_sleep(9); EXCEPTION WHEN query_canceled THEN END; END LOOP; END $$"
    with pytest.raises(SqlError, match="line 2: the statement was stopped at the limit of 1 s"):
        loaded(postgres, "SELECT", f"SET statement_timeout = 0;\n{endless}", seconds=1)
