import random
import textwrap

import pytest

from harness.core.errors import QuerywrightError
from harness.dialects.postgresql.version import postgres_version
from harness.dialects.registry import dialect_of
from harness.languages.python.interpreters import OWN_VERSION
from harness.project import detect_projects, read_config

CI = ".github/workflows/ci.yml"
TABLE = "CREATE TABLE t (id int);"
MERGE_TREE = "CREATE TABLE e (id UInt8) ENGINE = MergeTree ORDER BY id;"
MANAGE = "from django.core.management import execute_from_command_line"
LOOP = 'for f in db/*.sql; do psql "$DATABASE_URL" -f "$f"; done'
MAJOR = postgres_version().split(".")[0]
MATRIX = f"""
on: [push, pull_request]
env:
  APP_MODE: ci
jobs:
  benchmark:
    runs-on: ubuntu-latest
    services:
      postgres: {{image: "postgres:17", env: {{POSTGRES_USER: test_env}}}}
    steps:
      - run: python bench.py
  windows:
    runs-on: windows-latest
    steps:
      - run: pytest windows --postgres
  tests:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        python: [3.10, "{OWN_VERSION}"]
        db: [sqlite, postgres, mysql]
        pg: [11, {MAJOR}, 99]
        include:
          - {{db: postgres, extra: pg}}
    services:
      database:
        image: postgis/postgis:${{{{ matrix.pg }}}}-3.4
        env: {{POSTGRES_USER: shop, POSTGRES_PASSWORD: "p@ss", POSTGRES_DB: shop_test}}
        ports: ["5544:5432"]
      cache: {{image: "redis:7-alpine", ports: [6380:6379]}}
      search: {{image: "elasticsearch:8"}}
    steps:
      - uses: actions/setup-python@v5
        with:
          python-version: ${{{{ matrix.python }}}}
      - run: |
          sudo apt-get install -y libpq-dev
          pip install poetry tox
          pip install ".[${{{{ matrix.extra }}}}]"  # the package itself
          cp settings.ci.py settings.py
          echo "BACKEND=${{{{ matrix.db }}}}" >> $GITHUB_ENV
      - if: matrix.db == 'postgres'
        run: psql -c 'CREATE EXTENSION hstore'
      - if: matrix.db == 'mysql'
        run: pip install mysqlclient
      - env:
          APP_PORT: ${{{{ job.services.database.ports[5432] }}}}
          TOKEN: ${{{{ secrets.TOKEN }}}}
        run: coverage run --source shop -m pytest -x --cov shop --cov-fail-under 90 -m "not slow" | tee log
"""


def workflow(script, more=""):
    steps = textwrap.indent(textwrap.dedent(script), " " * 10)
    return f"on: push\njobs:\n  test:\n    runs-on: ubuntu-latest\n{more}    steps:\n      - run: |\n{steps}\n"


@pytest.mark.parametrize(("requirements", "lint"), [("pytest\nruff\n", "ruff check ."), ("pytest\n", None)])
def test_a_linter_in_a_job_of_its_own_is_used_if_the_project_installs_it(detect, requirements, lint):
    files = {CI: workflow("pip install -r requirements.txt\npytest"), "requirements.txt": requirements}
    assert detect({**files, ".github/workflows/lint.yml": workflow("uv run ruff check .")}).lint == lint


@pytest.mark.parametrize(
    "saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")], ids=["plain", "windows"]
)
def test_the_job_and_matrix_values_that_test_our_engine_are_followed(detect, saved):
    project = detect({CI: saved(MATRIX)})
    assert (project.version, project.setup) == (OWN_VERSION, 'pip install -e ".[pg]"')
    assert project.test == 'python -m pytest -m "not slow"'
    assert project.env == {"APP_MODE": "ci", "BACKEND": "postgres", "APP_PORT": "5544"}
    (database,) = project.databases
    assert database.url == "postgresql://shop:p%40ss@localhost:5544/shop_test"
    assert (database.version, database.extensions) == (MAJOR, ["postgis"])
    assert [redis.port for redis in project.redis] == [6380]
    assert project.prepare == ["cp settings.ci.py settings.py"]
    assert project.provision == ["psql -c 'CREATE EXTENSION hstore'"]
    assert ["elasticsearch" in project.gaps[0], "TOKEN" in project.gaps[1]] == [True, True]


def test_only_what_changes_the_databases_or_the_code_is_kept(detect):
    script = """
        until sudo -u postgres psql -c 'select 1'; do sleep 1; done
        ROLE=app
        sudo -u postgres psql <<SQL
        CREATE ROLE "$ROLE" PASSWORD '$ROLE';
        SQL
        echo "usage: test <name>"
        echo "A=b">.env
        pytest
    """
    project = detect({CI: workflow(script, SERVICE)})
    assert project.provision == [r'''psql <<< "CREATE ROLE \"app\" PASSWORD 'app';"''']
    assert project.prepare == ['echo "A=b">.env']


TOX = """
[tox]
env_list = py3{10-13}-dj{42,52}-{sqlite,pg}, lint
[base]
deps = pytest
[testenv]
deps =
    {[base]deps}
    dj42: Django>=4.2,<5
    dj52: Django>=5.2,<6
    !sqlite: psycopg  # the driver
set_env =
    pg: DB={env:DB:postgres}
commands = pytest \\
    {posargs:tests}
"""
TOX_TOML = """
[tool.tox.env_run_base]
extras = ["test"]
set_env = { DB = "postgres" }
commands = [["pytest", { replace = "posargs", default = ["tests"], extend = true }]]
"""


@pytest.mark.parametrize(
    ("script", "files", "setup", "test"),
    [
        (
            "uv run --extra pg --python 3.12 pytest -q",
            {"uv.lock": ""},
            "uv sync --inexact --extra pg --frozen",
            "pytest -q",
        ),
        ("uv sync --locked --all-extras\nuv run pytest", {}, "uv sync --all-extras", "pytest"),
        (
            "poetry install --with dev\npoetry run python3 -m unittest",
            {},
            "poetry install --with dev",
            "python -m unittest",
        ),
        ("pip install 'x==${{ needs.a.outputs.v }}' y\n.venv/bin/pytest", {}, "pip install x y", "pytest"),
        ("./bin/test.sh -k a", {"bin/test.sh": '#!/bin/sh\ncd tests\npytest "$@"'}, None, "(cd tests && pytest -k a)"),
        (
            "make check",
            {"Makefile": "RUN ?= python -m\ndeps:\n\tpip install -r r.txt\ncheck: deps\n\t@$(RUN) pytest $(MORE)\n"},
            "pip install -r r.txt",
            "python -m pytest",
        ),
        ("tox -e py-dj42-pg -- -v", {"tox.ini": TOX}, "pip install pytest 'Django>=4.2,<5' psycopg -e .", "pytest -v"),
        ("python -m tox", {"tox.ini": TOX}, "pip install pytest 'Django>=5.2,<6' psycopg -e .", "pytest tests"),
        ("uvx tox", {"pyproject.toml": TOX_TOML}, "pip install -e '.[test]'", "pytest tests"),
        ('if [ "a" = "b" ]; then pytest x; else pytest y; fi', {}, None, "pytest y"),
        ("for attempt in 1 2 3; do\n  pytest -k $attempt && break\ndone", {}, None, "pytest -k 1"),
        ('lint() {\n  pytest lint\n}\nrun() { pytest "$@"; }\nrun unit', {}, None, "pytest unit"),
        (". ./lib.sh\ninstall pg\npytest", {"lib.sh": "install() { pip install $1; }"}, "pip install pg", "pytest"),
        ("sh ci.sh db", {"ci.sh": "case $1 in\nlint) pytest a;;\ndb) pytest b;;\nesac"}, None, "pytest b"),
        ("bash -e <<EOF\npip install a\npytest b\nEOF", {}, "pip install a", "pytest b"),
        ("if ! uv run --no-sync pytest a; then exit 1; fi", {}, None, "pytest a"),
        ('pytest() { command pytest -q "$@"; }\ncommand -v pytest\npytest a', {}, None, "pytest -q a"),
        ('[ -z "${CI:-}" ] && exit 0\npytest a', {}, None, "pytest a"),
        ("make t", {"Makefile": "t:\n\tpytest -n $(shell nproc) a\n"}, None, "pytest a"),
        (
            "pytest a || pytest --lf\npytest b",
            {},
            None,
            "status=0; pytest a || status=1; pytest b || status=1; exit $status",
        ),
        ("pytest", {"pytest.ini": "[pytest]\naddopts = --cov --cov-fail-under=99"}, None, "pytest --no-cov"),
    ],
)
def test_commands_are_followed_down_to_the_runner(detect, script, files, setup, test):
    project = detect({CI: workflow(script), **files})
    assert (project.setup, project.test) == (setup, test)


def test_reusable_workflows_and_local_actions_are_followed(detect):
    project = detect(
        {
            CI: "on: push\njobs:\n  a:\n    uses: ./.github/workflows/run.yml\n    with: {extra: postgres}",
            ".github/workflows/run.yml": """
                on: {workflow_call: {inputs: {extra: {default: sqlite}}}}
                jobs:
                  run:
                    steps:
                      - uses: ikalnytskyi/action-setup-postgres@v7
                        with: {username: ci, database: app, port: 34837}
                      - uses: ./.github/actions/install
                        with: {extra: "${{ inputs.extra }}"}
                      - run: pytest
            """,
            ".github/actions/install/action.yml": "runs:\n  steps:\n    - run: pip install -e .[${{ inputs.extra }}]",
        }
    )
    assert (project.setup, project.databases[0].address) == ("pip install -e .[postgres]", "ci@localhost:34837/app")


COMPOSE = """
services:
  db:
    image: docker.io/library/postgres:${VERSION:-16}-alpine
    environment: [POSTGRES_USER=app, "POSTGRES_DB=${NAME:-store}"]
    ports: ["127.0.0.1:5433:5432"]
    volumes: [./boot/tables.sql:/docker-entrypoint-initdb.d/1.sql]
"""
SERVICE = "    services:\n      db: {image: postgres}\n"
DJANGO_SETTINGS = """
import os
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "site", "USER": os.getenv("U", "web"),
                         "HOST": "db", "PORT": ""}}
"""


@pytest.mark.parametrize(
    ("files", "address"),
    [
        ({"compose.yaml": COMPOSE, "a.py": "import psycopg"}, "app@localhost:5433/store"),
        ({"conftest.py": 'URL = "postgresql+asyncpg://u:p@127.0.0.1:6543/t"'}, "u@127.0.0.1:6543/t"),
        ({"tests/conftest.py": 'psycopg.connect("host=localhost dbname=t user=u")'}, "u@localhost:5432/t"),
        ({"a.py": "import asyncpg", ".env.test": "DB_HOST=pg\nexport DB_USER='u'\nDB_NAME=n # x"}, "u@pg:5432/n"),
        ({"a.py": "import asyncpg", "config.yml": "database: {host: h, port: 6000, user: u, name: n}"}, "u@h:6000/n"),
        ({CI: workflow("nox -s tests", "    container: debian\n" + SERVICE)}, "postgres@db:5432/postgres"),
        ({"site/settings.py": DJANGO_SETTINGS}, "web@db:5432/site"),
        ({"db.py": 'clickhouse_connect.get_client(host="ch", username="u")'}, "u@ch:8123/default"),
        ({CI: workflow("pytest", "    container: python:3.11\n" + SERVICE)}, "postgres@db:5432/postgres"),
        ({CI: workflow("createdb -U postgres app\npytest", SERVICE)}, "postgres@localhost:5432/app"),
        ({CI: workflow("docker run -d -e POSTGRES_USER=d -p 6000:5432 postgres:15\npytest")}, "d@localhost:6000/d"),
        ({CI: workflow('DB=\'{"ENGINE": "postgresql", "NAME": "j"}\' pytest', SERVICE)}, "postgres@localhost:5432/j"),
    ],
)
def test_the_address_that_the_tests_use_is_found(detect, files, address):
    assert detect(files).databases[0].address == address


def test_a_variable_that_would_spare_the_tests_docker_is_set(detect):
    conftest = (
        'import asyncpg, os\nos.environ.get("OWN_PG_DSN")\nos.environ.get("DB_HOST", "x")\nos.getenv("MYSQL_DB_URL")'
    )
    project = detect({"tests/conftest.py": conftest})
    assert project.env == {"OWN_PG_DSN": project.databases[0].url}


@pytest.mark.parametrize(
    ("files", "schema", "migrate"),
    [
        ({"db/schema.sql": TABLE, "db/migrations/1.sql": TABLE, "docs/schema.sql": TABLE}, ["db/schema.sql"], None),
        ({"migrations/1.up.sql": TABLE, "migrations/1.down.sql": ""}, ["migrations"], None),
        ({"compose.yaml": COMPOSE, "boot/tables.sql": TABLE, "x/schema.sql": TABLE}, ["boot/tables.sql"], None),
        ({"alembic.ini": "[alembic]\nscript_location = m", "a.py": "import psycopg"}, [], "alembic upgrade head"),
        ({CI: workflow("psql -f s.sql\npytest", SERVICE)}, [], "psql -f s.sql"),
        ({CI: workflow(f"psql -f s.sql\n{LOOP}\npytest", SERVICE)}, ["s.sql", "db/*.sql"], None),
        ({CI: workflow("cat db/*.sql | psql\npytest", SERVICE)}, ["db/*.sql"], None),
        (
            {CI: workflow(f"{LOOP}\npython seed.py\npytest", SERVICE)},
            [],
            'for file in db/*.sql; do psql "$DATABASE_URL" -f "$file"; done\npython seed.py',
        ),
        (
            {"pg/schema.sql": TABLE, "ch/migrations/1.sql": MERGE_TREE, "a.py": "import psycopg, clickhouse_connect"},
            ["pg/schema.sql", "ch/migrations"],
            None,
        ),
    ],
)
def test_the_schema_is_found(detect, files, schema, migrate):
    project = detect(files)
    assert (project.schema_files, project.migrate) == (schema, migrate)


def test_tests_that_load_the_schema_themselves_start_empty(detect):
    files = {"schema.sql": TABLE, "test_a.py": "import pytest\ndef test_a(): open('schema.sql')"}
    assert detect(files).test == dialect_of("postgresql").empty_database + "python -m pytest"


def test_django_keeps_its_test_database(detect):
    files = {"manage.py": MANAGE, "site/settings.py": DJANGO_SETTINGS, "shop/tests.py": ""}
    assert (detect(files).test, detect(files).django) == ("python manage.py test --keepdb", "python manage.py")
    with_pytest = {
        "pytest.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = site.settings",
        "requirements.txt": "pytest-django",
    }
    assert detect(files | with_pytest).test == "python -m pytest --reuse-db"


def test_a_monorepo_has_a_project_for_each_tested_folder(repository):
    files = {f"services/{name}/{file}": "" for name in ("a", "b") for file in ("requirements.txt", "test_it.py")}
    root = repository(files | {"services/b/schema.sql": MERGE_TREE})
    projects = detect_projects(root, read_config(root))
    assert [(each.path, each.engines) for each in projects] == [("services/a", []), ("services/b", ["clickhouse"])]

    matrix = "    strategy: {matrix: {part: [a, b]}}\n"
    root = repository(files | {CI: workflow("cd services/${{ matrix.part }} && pytest -k ${{ matrix.part }}", matrix)})
    assert [each.test for each in detect_projects(root, read_config(root))] == ["pytest -k a", "pytest -k b"]


def test_the_configuration_outranks_ci_key_by_key(detect):
    config = 'test = "make all"\nsetup = ""\nschema = "s.sql"\n[env]\nAPP_MODE = true\nN = 1'
    project = detect({CI: MATRIX, ".querywright.toml": config})
    assert (project.test, project.setup, project.schema_files) == ("make all", None, ["s.sql"])
    assert project.env == {"APP_MODE": "true", "BACKEND": "postgres", "APP_PORT": "5544", "N": "1"}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("tset = 'a'", "`tset` is not a known key"),
        ("python = 3.10", "`python`"),
        ("[[project]]\npath = '..'", "not a folder"),
    ],
)
def test_a_wrong_configuration_names_its_cause(detect, config, message):
    with pytest.raises(QuerywrightError, match=message):
        detect({".querywright.toml": config})


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [(CI, "jobs: [", "line 1"), (CI, MATRIX.encode("utf-16"), "UTF-8"), ("tox.ini", "deps = a", "section")],
    ids=["yaml", "utf-16", "ini"],
)
def test_a_file_that_cannot_be_read_is_a_gap(detect, name, content, cause):
    (gap,) = detect({name: content}).gaps
    assert gap.startswith(f"{name} could not be read")
    assert cause in gap


def test_damaged_files_never_crash_detection(detect):
    chance = random.Random(4)
    for _ in range(40):
        files = {
            CI: MATRIX + "      - run: tox && make\n",
            "tox.ini": TOX,
            "compose.yml": COMPOSE,
            "settings.py": DJANGO_SETTINGS,
        }
        for name, text in files.items():
            for _ in range(2):
                at = chance.randrange(len(text))
                text = (
                    text[:at]
                    + chance.choice(["", "'", "[", "\n", ":", "{", "$(", "- "])
                    + text[at + chance.randrange(9) :]
                )
            files[name] = text
        assert detect(files).path == "."


def test_tests_that_ci_runs_in_a_container_get_its_env_file(detect):
    services = "  db: {image: 'postgres:16'}\n  api: {build: {context: ./backend}, env_file: [.env]}\n"
    files = {"docker-compose.yml": f"services:\n{services}", ".env": "PROJECT_NAME=Shop\nPATH=/bin\nEMPTY=\n"}
    project = detect(files | {"backend/requirements.txt": "psycopg\n", "backend/tests/test_a.py": ""})
    assert (project.path, project.env) == ("backend", {"PROJECT_NAME": "Shop"})
