"""CI's commands are followed through nox, Hatch, just, and options that change the folder."""

import textwrap

import pytest

CI = ".github/workflows/ci.yml"
NOXFILE = """
import os
import nox

nox.options.sessions = ["lint", "tests"]
COMMON = ["pytest", "pytest-django"]

def install(session, *, extra):
    session.install(*COMMON, f".[{extra}]")

@nox.session
def lint(session):
    session.install("mypy")

@nox.session(name="tests", python=["3.11", "3.12"])
@nox.parametrize("db", ["postgres", "sqlite"])
def run_tests(s, db):
    install(s, extra=db)
    s.env["BACKEND"] = os.environ.get("BACKEND", db)
    if db == "sqlite":
        s.install("pysqlite3")
    else:
        with s.chdir("db"):
            s.run("alembic", "upgrade", "head")
    arguments = ["-q"]
    arguments += s.posargs or ["tests/all"]
    s.run("coverage", "run", "-m", "pytest", *arguments, env={"MODE": "a b"})
"""
HATCH = """
[project]
name = "shop"
[tool.hatch.envs.default]
dependencies = ["pytest"]
scripts.test = "pytest {args:tests}"
[tool.hatch.envs.db]
extra-dependencies = ["psycopg>=3"]
features = ["pg"]
env-vars = {MODE = "{env:CHOSEN:plain}"}
scripts.all = ["alembic upgrade head", "- test -q {args}"]
[tool.hatch.envs.hatch-test]
extra-dependencies = ["psycopg"]
"""
JUSTFILE = """
set dotenv-load := true
run := "uv run --no-sync"
folder := "tests" / "db"  # where they are
export MODE := env_var_or_default("CHOSEN", "plain")
alias t := test

[windows]
install:
    pip install pywin32

[linux]
install group="dev":
    uv pip install -r {{ group }}.txt

[working-directory: 'db']
@migrate:
    #!/usr/bin/env bash
    export STEP=head
    alembic upgrade $STEP

# Run the tests: all of them
test *ARGS: (install "test") migrate
    cd db
    -{{ run }} pytest {{ folder }} {{ARGS}}
"""


def running(command, **files):
    job = f"on: push\njobs:\n  test:\n    services: {{db: {{image: postgres}}}}\n    steps:\n      - run: {command}\n"
    return {CI: job, **files}


@pytest.mark.parametrize(
    ("command", "tests"), [("nox", "tests/all"), ("uvx nox -s tests-${{ vars.PY }} -- tests/one", "tests/one")]
)
def test_nox(detect, command, tests):
    project = detect(running(command) | {"noxfile.py": NOXFILE})
    assert project.setup == "pip install pytest pytest-django -e '.[postgres]'"
    assert (project.migrate, project.test) == ("(cd db && alembic upgrade head)", f"python -m pytest -q {tests}")
    assert project.env == {"BACKEND": "postgres", "MODE": "a b"}


def test_hatch(detect):
    project = detect(running("hatch run +py=3.11 db:all tests/one") | {"pyproject.toml": HATCH})
    assert project.setup == "uv pip install pytest 'psycopg>=3' -e '.[pg]'"
    assert (project.migrate, project.test) == ("alembic upgrade head", "pytest -q tests/one")
    assert project.env == {"MODE": "plain"}
    project = detect(running("hatch test --python 3.11 --cover") | {"pyproject.toml": HATCH})
    assert (project.setup, project.test) == ("uv pip install pytest pytest-mock psycopg -e .", "pytest tests")


def test_just(detect):
    project = detect(running("just t -k slow", justfile=JUSTFILE) | {".env": "CHOSEN='from a file'"})
    assert project.setup == "uv pip install -r test.txt"
    assert (project.migrate, project.test) == ("(cd db && alembic upgrade head)", "pytest tests/db -k slow")
    assert project.env["MODE"] == "from a file"


@pytest.mark.parametrize("command", ["nox -s tests", "hatch run test", "just test"])
def test_a_runner_that_cannot_be_read_still_gives_its_jobs_database(detect, command):
    unreadable = {
        "noxfile.py": "def (",
        "pyproject.toml": "[",
        "justfile": "test:\n  ./a.rb",
        "test_a.py": "def test(): ...",
    }
    project = detect(running(command) | unreadable)
    assert (project.databases[0].source, project.test) == (f"{CI}, job test", "python -m pytest")


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("nox", {"noxfile.py": "a = 'xx'\n" + "a = a + a\n" * 60}),
        ("just", {"justfile": "a := 'xx'\n" + "a := a + a\n" * 60}),
        ("just a", {"justfile": "a:" + " a" * 500}),
        (
            "hatch run a0",
            {"hatch.toml": "[envs.default.scripts]\n" + "".join(f"a{n} = {[f'a{n + 1}'] * 200}\n" for n in range(6))},
        ),
    ],
)
def test_a_runners_file_that_multiplies_itself_is_given_up(detect, command, files):
    assert any("could not be read" in gap for gap in detect(running(command) | files).gaps)


@pytest.mark.parametrize(
    "command",
    [
        "uv run --directory api pytest",
        "uv --directory=api run pytest",
        "poetry -C api run pytest",
        "bash api/scripts/test.sh",
        "bash api/scripts/longer.sh",
    ],
)
def test_a_step_runs_in_the_folder_that_it_moves_to(detect, command):
    files = {
        "api/pyproject.toml": "",
        "api/scripts/test.sh": 'cd "$(dirname "$0")/.."\npytest',
        "api/scripts/longer.sh": 'HERE="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"\ncd "$HERE/.."\npytest',
    }
    project = detect(running(command) | files)
    assert (project.path, project.test) == ("api", "pytest")


def test_tox_names_its_environment_and_pip_sync_installs(detect):
    tox = "[testenv]\nskip_install = true\ncommands_pre = pip-sync reqs/{env:TOX_ENV_NAME}.txt\ncommands = pytest"
    assert detect(running("tox -e unit") | {"tox.ini": tox}).setup == "pip install -r reqs/unit.txt"


def test_compose_is_read_with_its_env_files_and_its_override(detect):
    compose = """
        services:
          db:
            image: postgres:${PG:-${OLD:-13}}
            env_file: [db.env]
            environment: ["POSTGRES_DB=${NAME?not set}", POSTGRES_PASSWORD]
    """
    files = {
        "compose.yml": textwrap.dedent(compose),
        "compose.override.yml": "services: {db: {ports: ['${PORT}:5432']}}",
        ".env": "OLD=16\nAPP=shop # ours\nexport NAME=\"${APP}_test\"\nPORT=5544\nPOSTGRES_PASSWORD='pa$s'",
        "db.env": "POSTGRES_USER=clerk\nPOSTGRES_DB=overridden",
        "requirements.txt": "psycopg",
    }
    database = detect(files).databases[0]
    assert (database.address, database.password, database.version) == ("clerk@localhost:5544/shop_test", "pa$s", "16")


def test_each_components_schema_is_loaded_but_no_second_copy_of_one(detect):
    shared = "CREATE TABLE IF NOT EXISTS meta (a int);"
    files = {
        "requirements.txt": "psycopg",
        "cache/schema.sql": f"{shared} CREATE TABLE cache (a int);",
        "old/schema.sql": "CREATE TABLE cache (b int); CREATE TABLE gone (a int);",
        "store/schema.sql": f"{shared} CREATE TABLE objects (a int);",
    }
    assert detect(files).schema_files == ["cache/schema.sql", "store/schema.sql"]


@pytest.mark.parametrize(
    ("recipe", "test"),
    [
        ("{{ `pwd` }}/pytest -q", "pytest -q"),
        ("runner=$(command -v coverage); $runner run --module pytest -q", "python -m pytest -q"),
        ("python -m coverage run --source=. --module manage test shop", "python -m manage test shop"),
    ],
)
def test_other_spellings_of_the_test_command(detect, recipe, test):
    assert detect(running("just", justfile=f"check:\n  {recipe}")).test == test


def test_a_step_beside_the_repository_is_not_run_inside_it(detect):
    project = detect(running("(cd .. && mkdir conf); mkdir logs; pytest"))
    assert project.prepare == ["mkdir logs"]
    assert "outside the repository" in project.gaps[0]


def test_django_migrates_after_the_sql_that_ci_loads(detect):
    project = detect(running("psql -f roles.sql; python manage.py test") | {"manage.py": "import django"})
    assert (project.provision, project.migrate) == (
        ["psql -f roles.sql"],
        "python manage.py migrate --noinput --run-syncdb",
    )
