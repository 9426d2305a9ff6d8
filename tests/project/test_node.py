"""What is detected in a Node repository, and the environment that its setup builds."""

import base64
import functools
import hashlib
import http.server
import io
import json
import tarfile
import threading

import pytest

from harness.core.package_settings import package_settings
from harness.languages.registry import language_named
from harness.project import detect_projects, read_config
from harness.project.provider import environment_key
from harness.workspace.checkout import open_checkout
from harness.workspace.sandbox import Sandbox

KNEX = "exports.up = (knex) => knex.schema.createTable('t', () => {});"
TOKEN = "npm_s3cretT0ken4TheRegistry"


def package(name="shop", needs=("pg",), **fields):
    scripts = {key.replace("_", ":"): fields.pop(key) for key in list(fields) if isinstance(fields[key], str)}
    return json.dumps({"name": name, "dependencies": dict.fromkeys(needs, "*"), "scripts": scripts, **fields})


def workflow(*jobs):
    service = {"db": {"image": "postgres", "ports": ["5432:5432"]}}
    steps = ([{"run": step} if isinstance(step, str) else step for step in job] for job in jobs)
    listed = {f"job{n}": {"services": service, "steps": each} for n, each in enumerate(steps)}
    return {".github/workflows/ci.yml": json.dumps({"on": "push", "jobs": listed})}


WORKSPACE = {
    "package.json": package("root", (), workspaces=["apps/*", "libs/*"], test="turbo run test"),
    "turbo.json": json.dumps({"tasks": {"test": {"dependsOn": ["^build"]}}}),
    "apps/api/package.json": package("@shop/api", ("pg", "@shop/db"), test="vitest run --coverage"),
    "apps/web/package.json": package("@shop/web", ("react",), build="next build"),
    "libs/db/package.json": package("@shop/db", ("knex",), build="rm -rf dist && tsc"),
}


def test_ci_is_followed_through_scripts_to_the_runner(detect):
    scripts = {
        "pretest": "npm run lint && npm run build",
        "test": "cross-env TZ=UTC dotenv -e .env.test -- c8 --lines 90 mocha --bail",
        "lint": "eslint --fix .",
        "build": "tsc",
        "db_migrate": "knex migrate:latest",
    }
    node = {"uses": "actions/setup-node@v4", "with": {"node-version": "22.x"}}
    files = {"package.json": package(needs=("knex", "typescript"), **scripts), "tsconfig.json": "{}"}
    files |= workflow([node, "npm i -g npm", "npm ci", "npm install", "npm run db:migrate", "npm test -- --exit"])
    project = detect(files | {".env.test": "MODE=test\n"})
    assert (project.language, project.version, project.setup) == ("JavaScript", "22", "npm ci")
    assert (project.test, project.migrate, project.prepare) == (
        "mocha --exit",
        "knex migrate:latest",
        ["npm run build"],
    )
    assert project.env == {"TZ": "UTC", "MODE": "test"}
    assert project.lint == "status=0; ( eslint . ) || status=1; tsc --noEmit || status=1; exit $status"


@pytest.mark.parametrize(
    "steps",
    [
        ["npm test"],
        ["npm run build -w libs/db", "npm run build --workspace=@shop/web", "npm test --workspaces --if-present"],
        ["pnpm --filter '@shop/api^...' build", "pnpm -r test"],
        ["yarn workspace @shop/db build", "yarn --cwd apps/api test"],
    ],
)
def test_a_workspace_is_one_project_that_builds_what_its_tests_need(detect, steps):
    project = detect(WORKSPACE | workflow(steps))
    assert (project.path, project.test) == (".", "(cd apps/api && vitest run)")
    (build,) = project.prepare
    assert build.startswith("(cd libs/db && ") and build.endswith(" run build)")


def test_jobs_that_test_different_members_are_joined(detect):
    files = WORKSPACE | {"libs/db/package.json": package("@shop/db", test="node --test")}
    project = detect(files | workflow(["npm test -w apps/api"], ["MODE=db npm test -w libs/db"]))
    assert (
        "(cd apps/api && vitest run) ||" in project.test and "(cd libs/db && env MODE=db node --test)" in project.test
    )


def test_members_with_their_own_migrations_are_projects_that_share_a_setup(repository):
    files = WORKSPACE | {"libs/db/package.json": package("@shop/db", test="jest")}
    files |= {"apps/api/migrations/1_a.js": KNEX, "libs/db/migrations/1_a.js": KNEX}
    root = repository(files | workflow(["npm ci", "npm test --workspaces"]))
    found = [(each.path, each.setup_folder, each.test) for each in detect_projects(root, read_config(root))]
    assert found == [("apps/api", ".", "vitest run"), ("libs/db", ".", "jest")]


@pytest.mark.parametrize(
    ("files", "setup", "installers"),
    [
        ({}, "npm install", {}),
        ({"package-lock.json": "{}"}, "npm ci", {}),
        ({"pnpm-lock.yaml": "lockfileVersion: '6.0'\n"}, "pnpm install --frozen-lockfile", {"pnpm": "@8"}),
        ({"yarn.lock": "# yarn lockfile v1\n"}, "yarn install", {"yarn": "@1"}),
        (
            {"package.json": '{"packageManager": "yarn@4.5.1+sha512.ab", "dependencies": {"pg": "8"}}'},
            "yarn install",
            {"yarn": "@4.5.1"},
        ),
    ],
)
def test_the_package_manager(detect, files, setup, installers):
    project = detect({"package.json": package()} | files)
    assert (project.setup, project.installers) == (setup, installers)


@pytest.mark.parametrize(
    ("files", "version"),
    [
        ({".nvmrc": "v16.3.0\r\n"}, "16"),
        ({".nvmrc": "lts/hydrogen"}, "18"),
        ({".tool-versions": "python 3.12\nnodejs 14.1.0\n"}, "14"),
        ({"package.json": package(engines={"node": ">=41 <44 || 50"})}, "42"),
        ({"package.json": package(engines={"node": ">=18"}, volta={"node": "17.1.0"})}, "17"),
        ({".nvmrc": "16", ".querywright.toml": "node = 14"}, "14"),
    ],
)
def test_the_version(detect, files, version):
    assert detect({"package.json": package()} | files).version == version


def test_without_ci_the_layout_gives_the_tests_the_schema_and_the_address(detect):
    knexfile = """module.exports = {
      development: { connection: { user: 'dev', password: 'x', database: 'shop' } },
      test: { connection: { user: 'ci', password: process.env.PW || 'y', port: 5544, database: 'shop_test' } },
    };"""
    files = {"package.json": package(test="jest"), "knexfile.js": knexfile, "migrations/1_a.js": KNEX}
    project = detect(files | {"test/setup.js": "connect(process.env.SHOP_DATABASE_URL)"})
    url = "postgresql://ci:y@localhost:5544/shop_test"
    assert (project.test, project.databases[0].url, project.env) == ("jest", url, {"SHOP_DATABASE_URL": url})
    assert project.migrate.startswith("knex migrate:latest") and project.migrate.endswith("--env test")


@pytest.mark.parametrize(
    "set_up",
    [
        {"jest.env.js": "process.env.TENANT = 'acme'; process.env.MOCK_DB = '1'"},
        {"vitest.config.ts": "export default { test: { env: { TENANT: 'acme', MOCK_DB: '1' } } }"},
        {".env.test": "TENANT=acme\nMOCK_DB=1\n"},
    ],
)
def test_migrations_get_the_variables_that_only_the_tests_set_up_defines(detect, set_up):
    files = {"package.json": package(test="jest"), "migrations/1_a.js": f"const t = process.env['TENANT'];{KNEX}"}
    assert detect(files | set_up).env == {"TENANT": "acme"}


def test_an_empty_submodule_is_named_if_ci_checks_it_out(detect):
    files = {"package.json": package(test="jest"), "full/a": "", ".gitmodules": "\tpath = specs\n\tpath = full\n"}
    checkout = {"uses": "actions/checkout@v4", "with": {"submodules": "recursive"}}
    (gap,) = detect(files | workflow([checkout, "npm test"])).gaps
    assert "the submodule specs, which is empty" in gap


@pytest.mark.parametrize("folder", ["", "web/"])
def test_a_front_end_beside_python_is_no_project(detect, folder):
    files = {"requirements.txt": "psycopg\n", "test_shop.py": "", f"{folder}a.test.js": "new Pool('postgres://a@b/c')"}
    files[f"{folder}package.json"] = package(needs=("react",), test="jest")
    project = detect(files | workflow([f"cd {folder or '.'} && npm test"], ["pytest"]))
    assert (project.language, project.test) == ("Python", "pytest")


@pytest.mark.parametrize("text", ["[]", "{", '{"scripts": {"test": "npm test", "a": 1}, "workspaces": 3}'])
def test_an_odd_manifest_is_survived(detect, text):
    assert detect({"package.json": text} | workflow(["npm test"])).language == "JavaScript"


def test_only_what_loads_counts_as_a_change_to_the_dependencies():
    read = functools.partial(language_named("JavaScript").toolchain.dependencies_in, "package.json")
    assert read(package(test="jest")) == read(package(test="mocha"))
    assert read(package()) not in (read(package(needs=("knex",))), read(package(postinstall="sh x")))


def test_only_an_edit_that_an_install_reads_asks_for_another(repository):
    def lock(own, of_pg):
        return json.dumps({"version": own, "packages": {"": {"version": own}, "node_modules/pg": {"version": of_pg}}})

    def key(path, text):
        return environment_key(project, checkout.base.with_content(path, text.encode()))

    def manifest(version="1", **scripts):
        usual = {"postinstall": "npm run -w lib fetch", "test": "jest", "workspaces": ["lib"]}
        return json.dumps(json.loads(package(**usual | scripts)) | {"version": version})

    files = {"package.json": manifest(), "package-lock.json": lock("1", "8"), "lib/package.json": package(fetch="a")}
    project = detect_projects(root := repository(files), read_config(root))[0]
    with open_checkout(root) as checkout:
        same = environment_key(project, checkout.base)
        assert key("package.json", manifest("2", test="mocha")) == key("package-lock.json", lock("2", "8")) == same
        assert key("package-lock.json", lock("1", "9")) != same == key("example/package-lock.json", lock("1", "9"))
        assert key("lib/package-lock.json", lock("1", "9")) != same
        assert key("package.json", manifest(prepare="sh x")) != same
        assert key("lib/package.json", package(fetch="b")) != same


@pytest.fixture
def registry(tmp_path, monkeypatch):
    """Serves the package `pg` to those who have the token, which the user's .npmrc names."""
    manifest = {"name": "pg", "version": "8.0.0"}
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as tar:
        for name, text in {"package.json": json.dumps(manifest), "index.js": ""}.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            digest = base64.b64encode(hashlib.sha512(archive.getvalue()).digest()).decode()
            dist = {"tarball": f"http:{address}pg.tgz", "integrity": f"sha512-{digest}"}
            listing = {"name": "pg", "versions": {"8.0.0": manifest | {"dist": dist}}}
            self.send_response(200 if self.headers["Authorization"] == f"Bearer {TOKEN}" else 401)
            self.end_headers()
            self.wfile.write(archive.getvalue() if self.path.endswith(".tgz") else json.dumps(listing).encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"//127.0.0.1:{server.server_port}/"
        lines = f"registry=http:{address}\n{address}:_authToken=${{MY_TOKEN}}\n//elsewhere.test/:_authToken=publishes\n"
        (tmp_path / "npmrc").write_text(lines)
        monkeypatch.setenv("NPM_CONFIG_USERCONFIG", str(tmp_path / "npmrc"))
        monkeypatch.setenv("MY_TOKEN", TOKEN)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield
        server.shutdown()


def test_packages_are_installed_once_and_lead_to_the_tree_under_test(registry, prepared_of, sandbox):
    assert "publishes" not in package_settings().values()
    keeps_the_token = 'cp "$NPM_CONFIG_USERCONFIG" node_modules/seen'
    files = {
        "package.json": package(
            needs=("pg", "lib"), workspaces=["lib"], postinstall=keeps_the_token, test="node --test"
        ),
        "lib/package.json": package("lib", (), build="cp source.js index.js; date +%N > ../stamp"),
        "lib/source.js": "console.log('base')",
    }
    command = "node -r pg -r lib -e ''; cat node_modules/seen; touch node_modules/.cache/a node_modules/pg/a"
    messages = []
    for each in (sandbox, Sandbox(isolated=False)):
        with prepared_of(files, sandbox=each, progress=messages.append) as prepared:
            assert prepared.environment.database_packages() == {"pg": "8.0.0"}
            patched = prepared.checkout.base.with_content("lib/source.js", b"console.log('patched')")
            with prepared.test_env(patched) as test_env:
                output = test_env.run(command if each.isolated else command.partition(";")[0], 120).output
                stamp = (test_env.code.source / "stamp").read_text()
            with prepared.test_env(patched) as again:
                assert (again.code.source / "stamp").read_text() == stamp  # It was built once.
        assert output.startswith("patched") and TOKEN not in output
        if each.isolated:
            assert "_authToken=***" in output and output.count("Read-only") == 1
    assert sum("Installing" in each for each in messages) == 1
