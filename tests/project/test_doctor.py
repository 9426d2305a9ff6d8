import json

from typer.testing import CliRunner

from app.cli import cli
from app.demo.scripted_model import Say, Script, ScriptedModel, call
from tests.support import SAMPLE, STATS_REPO


def doctor(repository, *arguments, **env):
    return CliRunner().invoke(cli, ["doctor", "--repo", str(repository), *arguments], env=env, catch_exceptions=False)


def test_run_times_the_tests_and_counts_the_statements():
    with ScriptedModel(Script(other=[call("report_ready", word="ready")])) as model:
        done = doctor(SAMPLE, "--run", "--json", **model.environment)
    items = {item["name"]: item for item in json.loads(done.stdout)["items"]}
    assert done.exit_code == 0, done.stdout
    assert (items["test run"]["detail"], items["schema"]["detail"]) == ("2 passed", "db/schema.sql")
    assert items["test run"]["seconds"] > 0
    assert items["statements"]["state"] == "ok"


def test_a_model_that_calls_no_tool_and_tests_that_reach_no_server_are_named(repository):
    with ScriptedModel(Script(other=[Say("Ready!")])) as model:
        done = doctor(repository(STATS_REPO | {"schema.sql": "CREATE TABLE t ();"}), "--run", **model.environment)
    assert done.exit_code == 1
    assert "answered without calling the tool" in done.stdout
    assert "no evidence about the database" in done.stdout


def test_a_discovered_address_is_reported_without_its_password():
    done = doctor(SAMPLE, DATABASE_URL="postgresql://app:hunter2@db.invalid/shop")
    assert "app@db.invalid:5432/shop is not contacted" in done.stdout
    assert "hunter2" not in done.output


def test_the_server_that_a_project_names_is_shown(repository):
    files = {"compose.yml": "services: {db: {image: 'pgvector/pgvector:pg17'}}", "schema.sql": "CREATE TABLE t ();"}
    assert "PostgreSQL 17 with vector, sorting by en_US.utf8" in doctor(repository(files)).stdout


def test_no_model_is_needed_unless_one_is_set():
    done = doctor(SAMPLE)
    assert (done.exit_code, "For `fix`, set OPENAI_API_KEY" in done.stdout) == (0, True)
    done = doctor(SAMPLE, QUERYWRIGHT_MODEL="any")
    assert (done.exit_code, "OPENAI_API_KEY is not set" in done.stdout) == (1, True)


def test_an_ignored_configuration_counts_and_its_variables_are_shown(repository):
    config = 'test = "make check"\nengine = "postgresql"\n[env]\nAPP_DB = "{postgres_url}"\nAPI_TOKEN = "hunter2"'
    done = doctor(repository({".gitignore": ".querywright.toml", ".querywright.toml": config}))
    assert "make check" in done.stdout
    assert "APP_DB=postgresql://postgres" in done.stdout
    assert "hunter2" not in done.stdout
