"""Which files each tool takes for its own, their order, and how it sends them."""

import pytest

from harness.dialects.errors import SqlError
from harness.dialects.postgresql.rehearse.engine import rehearse
from harness.dialects.postgresql.schema import load_postgres_schema
from harness.migrations import TOOLS, as_its_tool_sends, read_migration
from harness.migrations.tool import Undo
from harness.project.files import Files
from harness.project.schema_plan import migrate_of, schema_candidates
from harness.sql.files import SqlFile
from tests.support import write_files

TABLE = "CREATE TABLE t (a int, b int);\n"
TWO = "ALTER TABLE t ADD c int;\nUPDATE t SET c = 1;\n"
INDEX, OTHER_INDEX = "CREATE INDEX CONCURRENTLY ON t (a);\n", "CREATE INDEX CONCURRENTLY ON t (b);\n"
GOOSE, DBMATE = "-- +goose Up\n{}-- +goose Down\nDROP TABLE t;\n", "-- migrate:up{}\n{}-- migrate:down\nDROP TABLE t;\n"
ALONE = "-- +goose NO TRANSACTION\n"
PRISMA = "prisma/migrations/1_a/migration.sql"


def revision(name, parent):
    return f"revision = {name!r}\ndown_revision = {parent!r}\ndef downgrade():\n    op.drop_table('t')\n"


@pytest.mark.parametrize(
    ("path", "text", "tool"),
    [
        ("sql/schema/001_users.sql", GOOSE.format(TABLE), "goose"),
        ("supabase/migrations/1_a.sql", GOOSE.format(TABLE), "goose"),
        ("db/1_a.sql", DBMATE.format("", TABLE), "dbmate"),
        ("db/1_a.sql", "-- +migrate Up\n", "sql-migrate"),
        ("store/0001_a.down.sql", "", "golang-migrate"),
        ("src/main/resources/sql/V1.2__a.sql", "", "Flyway"),
        (PRISMA, "", "Prisma"),
        ("web/supabase/migrations/1_a.sql", "", "Supabase"),
        ("shop/history/0002_a.py", "class Migration(migrations.Migration): ...", "Django"),
        ("db/alembic/revisions/add_users.py", revision("a", None), "Alembic"),
        ("db/changes/002_a.sql", "", "plain SQL"),
        ("db_migrations/a.sql", "", "plain SQL"),
        ("migrations/0001_a.py", "steps = []", "plain SQL"),
        ("db/changes/latest.sql", "SELECT 1", None),
        ("db/schema.sql", "SELECT '-- +goose Up'", None),
        ("immigration/visas.sql", "", None),
        ("api/versions/v1.py", "", None),
        ("shop/migrations/__init__.py", "", None),
    ],
)
def test_a_tool_knows_its_files_wherever_they_are(migrations, path, text, tool):
    found = migrations({path: text})
    assert (found.at(path).tool.name if path in found else None) == tool


@pytest.mark.parametrize(
    ("forward", "others"),
    [
        ({"m/20240105090000_a/migration.sql": "", "m/20240301_b/migration.sql": ""}, {"m/migration_lock.toml": ""}),
        (dict.fromkeys(["10_a.sql", "9_b.sql"], "-- migrate:up\n"), {}),
        (dict.fromkeys(["9_drill_down.sql", "10_a.sql"], "-- +goose Up\n"), {"revert/9_a.sql": "-- +goose Up\n"}),
        (
            dict.fromkeys(["supabase/migrations/10_a.sql", "supabase/migrations/9_b.sql"], ""),
            {"supabase/migrations/a.sql": ""},
        ),
        (dict.fromkeys(["b/V1__a.sql", "a/V2__b.sql", "b/R__a.sql", "a/R__b.sql"], ""), {"U2__b.sql": ""}),
        (
            {
                "versions/c.py": revision("c", None),
                "versions/a.py": revision("a", "c"),
                "versions/b.py": revision("b", ("a", "c")),
            },
            {},
        ),
    ],
    ids=["Prisma", "dbmate", "goose", "Supabase", "Flyway", "Alembic"],
)
def test_each_tool_has_its_own_order(migrations, forward, others):
    paths = sorted(path for path in forward | others if not path.endswith(".toml"))
    assert [each.path for each in migrations(forward | others).forward(paths)] == list(forward)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"1.sql": TWO}, "ALTER UPDATE"),
        ({"1.sql": f"{TWO}--//@UNDO\nDROP TABLE t;"}, "ALTER UPDATE"),
        ({"1.sql": GOOSE.format(f"-- No transaction is held for long.\n{TWO}")}, "BEGIN ALTER UPDATE COMMIT"),
        ({"1.sql": ALONE + GOOSE.format(TWO)}, "ALTER UPDATE"),
        (
            {"1.sql": ALONE + GOOSE.format(f"-- +goose StatementBegin\n{TWO}-- +goose StatementEnd\n{INDEX}")},
            "BEGIN ALTER UPDATE COMMIT CREATE",
        ),
        ({"1.sql": f"-- +migrate Up\n{TWO}-- +migrate Down notransaction\n"}, "BEGIN ALTER UPDATE COMMIT"),
        ({"1.sql": DBMATE.format("", INDEX)}, "BEGIN CREATE COMMIT"),
        (
            {"1.sql": DBMATE.format(" transaction:false", INDEX) + DBMATE.format("", TWO)},
            "CREATE BEGIN ALTER UPDATE COMMIT",
        ),
        ({"1_a.up.sql": INDEX}, "CREATE"),
        ({"1_a.up.sql": TWO}, "BEGIN ALTER UPDATE COMMIT"),
        ({"1_a.up.sql": f"BEGIN;\n{TWO}COMMIT;\n{INDEX}"}, "BEGIN ALTER UPDATE COMMIT BEGIN CREATE COMMIT"),
        ({"V1__a.sql": f"-- Indexed concurrently later, with NO TRANSACTION.\n{TWO}"}, "BEGIN ALTER UPDATE COMMIT"),
        ({"V1__a.sql": "REFRESH MATERIALIZED VIEW CONCURRENTLY v;"}, "BEGIN REFRESH COMMIT"),
        ({"V1__a.sql": INDEX + OTHER_INDEX}, "CREATE CREATE"),
        ({"V1__a.sql": TWO, "V1__a.sql.conf": "executeInTransaction=false"}, "ALTER UPDATE"),
        ({PRISMA: TWO, "package.json": '{"devDependencies": {"prisma": "^6.19.0"}}'}, "BEGIN ALTER UPDATE COMMIT"),
        ({PRISMA: TWO, "package.json": '{"devDependencies": {"prisma": "^7.10.0"}}'}, "ALTER UPDATE"),
        ({"supabase/migrations/1_a.sql": TWO}, "BEGIN ALTER UPDATE COMMIT"),
    ],
)
def test_a_file_is_sent_as_its_tool_sends_it(sent, files, expected):
    assert sent(files) == expected


def test_sql_is_read_as_its_tool_reads_it_whatever_the_files_name_ends_in(sent):
    assert sent({"1.pgsql": GOOSE.format(TWO)}) == "BEGIN ALTER UPDATE COMMIT"
    assert "DROP" not in as_its_tool_sends(SqlFile("sql", GOOSE.format(TWO))).text


@pytest.fixture
def rehearsed(postgres, tmp_path):
    def run(files):
        with postgres.scratch_database() as database:
            load_postgres_schema(postgres, database, [SqlFile("schema.sql", TABLE)])
            return rehearse(
                postgres.database(database), read_migration(write_files(tmp_path, files) / next(iter(files)))
            )

    return run


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"1.sql": DBMATE.format(" transaction:false", INDEX + OTHER_INDEX)},
            "line 2: .* transaction block. dbmate sends",
        ),
        ({"V2__a.sql": TWO + INDEX}, "line 3: Flyway refuses"),
        ({"1.sql": GOOSE.format("DO $$ BEGIN\nNULL;\nEND $$;\n")}, "line 2: unterminated dollar-quoted"),
    ],
)
def test_a_deploy_that_would_fail_fails_its_rehearsal(rehearsed, files, message):
    with pytest.raises(SqlError, match=message):
        rehearsed(files)


def test_flyway_may_be_told_to_mix(tmp_path):
    write_files(tmp_path, {"sql/V2__a.sql": TWO + INDEX, "flyway.conf": "flyway.mixed=true"})
    assert read_migration(tmp_path / "sql/V2__a.sql").sending.refusal is None


def test_a_comment_does_not_cost_a_flyway_file_its_transaction(rehearsed):
    result = rehearsed({"V2__a.sql": f"-- Nothing writes to it concurrently.\n{TWO}"})
    assert [(hazard.kind, hazard.line) for hazard in result.hazards] == [("blocks_writes", 3)]


def test_a_schemas_files_keep_their_tools_transaction(loaded):
    files = {"1.sql": GOOSE.format(f"{TABLE}LOCK TABLE t IN ACCESS EXCLUSIVE MODE;\n")}
    assert loaded(files, "TABLE t") == []


def test_history_that_was_sent_under_another_setting_still_loads(loaded):
    files = {"1_a.up.sql": f"{TABLE}INSERT INTO t VALUES (1);\n{INDEX}{OTHER_INDEX}"}
    assert loaded(files, "SELECT count(*) FROM t, pg_indexes WHERE tablename = 't'") == [(2,)]


def test_a_tools_own_table_is_there_for_a_file_that_names_it(loaded):
    files = {"1.sql": DBMATE.format("", "GRANT SELECT ON schema_migrations TO reader;\n")}
    assert loaded(files, "SELECT version FROM schema_migrations") == []


def test_a_table_of_the_same_name_may_be_the_projects_own(loaded):
    files = {"1_a.up.sql": "CREATE TABLE schema_migrations (file text)", "2_b.up.sql": "TABLE schema_migrations"}
    assert loaded(files, "SELECT file FROM schema_migrations") == []


def test_every_tools_own_table_can_be_made(postgres):
    for tool in (tool for tool in TOOLS if tool.columns):
        needs = tool.provides(query := SqlFile("query", f"TABLE {tool.table}"), is_own=True)
        with postgres.scratch_database() as database:
            load_postgres_schema(postgres, database, [*needs, *needs, query])
            with postgres.connect(database) as connection:
                assert connection.execute(query.text).fetchall() == []


THINGS = """
CREATE TABLE things (id uuid PRIMARY KEY REFERENCES auth.users);
ALTER TABLE things ENABLE ROW LEVEL SECURITY;
CREATE POLICY mine ON things FOR SELECT TO authenticated USING (auth.uid() = id);
"""


def test_a_supabase_project_loads_and_its_policies_work(loaded):
    files = {
        "supabase/migrations/1_things.sql": THINGS,
        "supabase/migrations/2_rows.sql": """
            INSERT INTO auth.users (id) VALUES (uuid_generate_v4()), ('00000000-0000-0000-0000-000000000001');
            INSERT INTO things SELECT id FROM auth.users;
            INSERT INTO storage.buckets (id, name) VALUES ('avatars', 'avatars');
            ALTER PUBLICATION supabase_realtime ADD TABLE things;
            CREATE FUNCTION seen_by(who text) RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN
                PERFORM set_config('request.jwt.claims', json_build_object('sub', who)::text, true);
                SET LOCAL ROLE authenticated;
                RETURN (SELECT count(*) FROM things);
            END $$""",
    }
    query = """SELECT seen_by('00000000-0000-0000-0000-000000000001'), seen_by(NULL),
        storage.foldername('a/b/c.d.png'), storage.filename('a/b/c.d.png'), storage.extension('a/b/c.d.png')"""
    assert loaded(files, query) == [(1, 0, ["a", "b"], "c.d.png", "png")]


def test_a_schema_file_gets_supabases_platform_only_if_it_counts_on_it(loaded):
    assert loaded({"schema.sql": THINGS}, "TABLE things") == []
    for text in ("CREATE SCHEMA auth; CREATE TABLE auth.users (n int)", f"-- Unlike auth.users\n{TABLE}"):
        assert as_its_tool_sends(SqlFile("schema.sql", text)).needs == ()


@pytest.mark.parametrize(
    ("files", "folder"),
    [
        ({"db/changes/001_a.sql": TABLE}, "db/changes"),
        ({"store/sql/001_a.sql": GOOSE.format(TABLE)}, "store/sql"),
        ({"db/migration/2024/V1__a.sql": TABLE}, "db/migration"),
        ({PRISMA: TABLE}, "prisma/migrations"),
    ],
)
def test_detection_finds_each_tools_folder(tmp_path, files, folder):
    assert schema_candidates(Files(write_files(tmp_path, files))) == [folder]


@pytest.mark.parametrize(
    ("files", "undo"),
    [
        ({"alembic.ini": "[alembic]\nscript_location = db"}, "alembic downgrade -- -1"),
        ({"api/alembic.ini": "[alembic]\nscript_location = db"}, "(cd api && alembic downgrade -- -1)"),
        (
            {"migrations/alembic.ini": "", "migrations/env.py": "current_app"},
            "querywright-flask db downgrade -d migrations -- -1",
        ),
        ({"app/db/alembic.ini": "", "app/db/env.py": "current_app"}, "querywright-flask db downgrade -d app/db -- -1"),
    ],
)
def test_alembic_goes_back_the_way_that_it_came(migrations, tmp_path, files, undo):
    found = migrations(files | {"versions/a.py": revision("a", None)}).at("versions/a.py")
    assert found.tool.undo(migrate_of(Files(tmp_path)), [found.file]) == Undo(undo)
