"""What a schema was loaded without matters only to what needs it, and is never passed over in silence."""

import pytest

from harness.dialects.errors import SqlError
from harness.dialects.postgresql.race.engine import race
from harness.dialects.postgresql.rehearse.engine import rehearse
from harness.dialects.postgresql.schema import load_postgres_schema
from harness.evidence.compare.entry import compare
from harness.evidence.compare.queries import QuerySource
from harness.migrations import read_schema
from harness.sql.files import SqlFile
from tests.support import write_files

SCHEMA = """
CREATE SCHEMA far;
CREATE EXTENSION IF NOT EXISTS "not-here" WITH SCHEMA far;
ALTER EXTENSION "not-here" UPDATE;
CREATE TABLE things (id int PRIMARY KEY);
CREATE FUNCTION weight(id int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN RETURN far.weigh(id); END $$;
"""
LACK = "without the extension not-here, which this PostgreSQL lacks. Install"


@pytest.fixture(scope="module")
def database(postgres):
    with postgres.scratch_database() as name:
        load_postgres_schema(postgres, name, [SqlFile("schema.sql", SCHEMA)])
        yield name


def compared(postgres, database, text):
    return compare(postgres.database(database), QuerySource(SqlFile("a", text)), QuerySource(SqlFile("b", text)))


def test_what_does_not_need_a_missing_extension_runs_and_says_that_it_is_missing(postgres, database):
    insert = SqlFile("a", "INSERT INTO things VALUES (1) ON CONFLICT DO NOTHING")
    for result in (
        compared(postgres, database, "SELECT id FROM things"),
        rehearse(postgres.database(database), SqlFile("m", "CREATE TABLE more ()")),
        race(postgres, database, insert, insert),
    ):
        assert result.complete and LACK in result.caveats[-1]


def test_what_needs_it_is_an_error_that_names_it(postgres, database):
    with pytest.raises(SqlError, match=f"far.weigh.* does not exist.*{LACK}"):
        compared(postgres, database, "SELECT far.weigh(id) FROM things")
    with pytest.raises(SqlError, match=f"line 1: type .* does not exist.*{LACK}"):
        load_postgres_schema(postgres, database, [SqlFile("more.sql", "CREATE TABLE t (a far.vector)")])
    with pytest.raises(SqlError, match="not-here"):
        rehearse(postgres.database(database), SqlFile("m", 'CREATE EXTENSION "not-here"'))


def test_what_needs_it_only_on_some_rows_is_a_shortfall(postgres, database):
    result = rehearse(postgres.database(database), SqlFile("m", "DELETE FROM things WHERE weight(id) > 1"))
    assert LACK in result.shortfalls[-1]
    assert not compared(postgres, database, "SELECT weight(id) FROM things").complete


def test_an_error_after_a_migration_in_go_says_that_it_was_not_run(postgres, tmp_path):
    files = {
        "1_a.sql": "-- +goose Up\nCREATE TABLE a ();",
        "2_b.go": "func init() { goose.AddMigrationContext(up, down) }",
        "3_c.sql": "-- +goose Up\nALTER TABLE b ADD n int;",
    }
    with postgres.scratch_database() as name, pytest.raises(SqlError, match=r"3_c.sql, line 2: .* migrations in code"):
        load_postgres_schema(postgres, name, read_schema([write_files(tmp_path, files)]))
