"""A project gets what its CI has beneath its packages: the Python, the installer, system packages and git's tags."""

import functools
import hashlib
import http.server
import re
import shutil
import subprocess
import sysconfig
import threading
import uuid
from pathlib import Path

import pytest

from harness.project import SetupError
from harness.project.failures import cause_in
from harness.workspace.checkout import open_checkout
from harness.workspace.history import copy_history, rewound
from harness.workspace.sandbox import free_port
from tests.support import write_files
from tests.workspace.conda_channel import make_channel

CI = ".github/workflows/ci.yml"


def job(*steps):
    lines = "".join(f"      - {step}\n" for step in (*steps, "run: pytest"))
    return {CI: f"on: push\njobs:\n  test:\n    steps:\n{lines}"}


def configured(setup, more=""):
    """The command differs each time, so that no test finds another's environment in the cache."""
    return {".querywright.toml": f"setup = '''{setup} # {uuid.uuid4()}'''\n{more}"}


def test_a_python_that_the_machine_lacks_is_fetched_once(prepared_of, tmp_path):
    python = '#!/bin/sh\nmkdir -p "$VIRTUAL_ENV/lib/python3.98/site-packages"\n'
    channel = make_channel(tmp_path / "channel", {"python 3.98.1": {"bin/python3.98": python}})
    files, said = configured("true", 'python = "3.98"'), []
    with prepared_of(files, conda_channel=channel, progress=said.append) as prepared:
        assert (prepared.environment.version, prepared.gaps) == ("3.98", [])
    assert said[1:] == [
        "Downloading python 3.98 (0 MB), which happens once",
        "Installing the dependencies on Python 3.98",
    ]
    shutil.rmtree(tmp_path / "channel")
    with prepared_of(files, conda_channel=channel, progress=said.append) as prepared:
        assert (prepared.environment.version, len(said)) == ("3.98", 3)


def test_a_failure_names_its_cause_what_could_not_be_fetched_and_its_log(prepared_of):
    script = "seq 50000; echo 'ValueError: needs 3.97'; echo 'note: this is not our fault'; exit 3"
    mirror = f"http://127.0.0.1:{free_port()}/conda-forge"
    with pytest.raises(SetupError) as raised, prepared_of(configured(script, 'python = "3.97"'), conda_channel=mirror):
        pass
    assert "): ValueError: needs 3.97. The cache lacks python 3.97, which could not be fetched" in str(raised.value)
    assert "\n" not in str(raised.value)
    assert "\n25000\n" in Path(re.search(r"log is in (\S+)\.$", str(raised.value))[1]).read_text()


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (
            "  src/a.c:1:10: fatal error: curl/curl.h: No such file\n  error: command 'gcc' failed with exit code 1\n"
            "ERROR: Failed building wheel for a\nerror: failed-wheel-build-for-install",
            "src/a.c:1:10: fatal error: curl/curl.h: No such file",
        ),
        (
            'Traceback:\n  File "a"\npsycopg2.errors.UndefinedTable: no "t"\n\n[SQL: DROP t]\n(Background on this',
            'psycopg2.errors.UndefinedTable: no "t"',
        ),
        (
            "error: Failed to fetch a\n  Caused by: dns error\nhint: try again",
            "error: Failed to fetch a Caused by: dns error",
        ),
        ("Collecting a\nERROR: No matching distribution found for a\n", "ERROR: No matching distribution found for a"),
        ("", "it printed nothing"),
    ],
)
def test_the_cause_is_told_from_what_follows_it(output, cause):
    assert cause_in(output) == cause


@pytest.fixture
def distribution(tmp_path, monkeypatch):
    """An apt source on loopback with a program, and a library that it depends on. Gives the requests that it got."""
    library = f"usr/lib/{sysconfig.get_config_var('MULTIARCH')}/greet/libgreet.so.1"
    packages = {
        "greeter": ("Depends: libgreet1\n", {"bin/greeter": "#!/bin/sh\ncat /usr/share/greet/word /etc/greet.conf"}),
        "libgreet1": ("", {"usr/share/greet/word": "hello ", "etc/greet.conf": "world", library: ""}),
    }
    served, index, requests = tmp_path / "served", [], []
    served.mkdir()
    shutil.copy(next(Path("/usr/lib").glob("*/libz.so.1")), tmp_path / "any.so")
    for name, (depends, files) in packages.items():
        control = f"Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: a\n{depends}Description: a\n"
        root = write_files(tmp_path / name, {"DEBIAN/control": control, **files})
        if library in files:
            (root / library).write_bytes((tmp_path / "any.so").read_bytes().replace(b"libz.so.1", b"libG.so.1"))
        subprocess.run(["chmod", "-R", "755", root], check=True)
        subprocess.run(["dpkg-deb", "--build", root, served / f"{name}.deb"], check=True, capture_output=True)
        data = (served / f"{name}.deb").read_bytes()
        index.append(f"{control}Filename: {name}.deb\nSize: {len(data)}\nSHA256: {hashlib.sha256(data).hexdigest()}\n")
    (served / "Packages").write_text("\n".join(index))

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        folder = tmp_path / "apt"
        settings = {
            "sources.list": f"deb [trusted=yes] http://127.0.0.1:{server.server_port} ./\n",
            "apt.conf": f'Dir::Etc "{folder}";\n',
        }
        monkeypatch.setenv("APT_CONFIG", str(write_files(folder, settings) / "apt.conf"))
        yield requests
        server.shutdown()


def test_the_setup_and_the_tests_get_cis_system_packages_and_the_host_does_not(prepared_of, distribution):
    files = job("run: sudo apt-get -qq install -y greeter git only-on-ubuntu") | configured("greeter > $VIRTUAL_ENV/a")
    with prepared_of(files) as prepared, prepared.test_env(prepared.checkout.base) as test_env:
        assert test_env.run("cat $VIRTUAL_ENV/a; greeter", 20).output == "hello world" * 2
        assert "/greet/libG.so.1" in test_env.run("ldconfig -p", 20).output
        assert test_env.run("git status && python -c 'import ssl' && ! touch /usr/bin/a", 20).ok
        assert ["no package only-on-ubuntu" in gap for gap in prepared.gaps] == [True]
    assert not shutil.which("greeter")
    distribution.clear()
    with prepared_of(files):
        assert distribution == []


def test_system_packages_that_cannot_be_fetched_are_named(prepared_of, distribution, tmp_path):
    shutil.rmtree(tmp_path / "served")
    with prepared_of(job("run: apt install libgreet1")) as prepared:
        assert "lacks the system packages libgreet1, which could not be fetched" in prepared.gaps[0]


def test_only_names_of_packages_are_taken_from_ci(detect):
    steps = (
        "run: sudo DEBIAN_FRONTEND=noninteractive apt-get -o Acquire::Retries=3 install -t backports g++ libpq-dev=1.2",
        "run: apt install -y ./local.deb git- '~n.*' $MORE gettext > log",
        "{uses: awalsh128/cache-apt-pkgs-action@v1, with: {packages: libgdal-dev}}",
    )
    assert detect(job(*steps)).system_packages == ["libgdal-dev", "g++", "libpq-dev", "gettext"]


@pytest.mark.parametrize(
    ("step", "pins"),
    [
        ('{uses: snok/install-poetry@v1, with: {version: "1.1.12"}}', {"poetry": "==1.1.12"}),
        ('{uses: abatilo/actions-poetry@v3, with: {poetry-version: "1.8"}}', {"poetry": "==1.8.*"}),
        ("{uses: astral-sh/setup-uv@v7, with: {version: 0.5.x, python-version: 3.11}}", {"uv": "==0.5.*"}),
        ("{uses: astral-sh/setup-uv@v7, with: {version: latest}}", {}),
        ("run: pipx install poetry==1.8.3", {"poetry": "==1.8.3"}),
        ("run: python -m pip install wheel 'pdm<2.20' poetry-core==1", {"pdm": "<2.20"}),
        ("run: curl -sSL https://install.poetry.example | python3 - --version 1.7.1", {"poetry": "==1.7.1"}),
        ("run: pipx install poetry==${{ vars.POETRY }}", {}),
    ],
)
def test_the_version_that_ci_pins_its_installer_to(detect, step, pins):
    assert detect(job(step)).installers == pins


def git(root, *words):
    who = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
    return subprocess.run(["git", "-C", root, *who, *words], check=True, capture_output=True, text=True).stdout.strip()


def test_the_copy_for_the_setup_has_the_tags_and_none_of_the_earlier_files(repository):
    root = repository({"secret": "removed since"})
    git(root, "init", "-q")
    git(root, "add", ".")
    git(root, "commit", "-qm", "one")
    git(root, "tag", "-am", "first", "v1.0")
    secret = git(root, "rev-parse", "HEAD:secret")
    for number in "23":
        (root / "secret").write_text(number)
        git(root, "commit", "-qam", number)
    git(root, "tag", "-am", "second", "v2.0")
    with open_checkout(root) as checkout:
        store = checkout.base.store
        copy_history(rewound(checkout, "HEAD~"), store)
        assert store.git("describe").decode().strip() == git(root, "describe", "HEAD~")
        assert store.git("tag") == b"v1.0\n"
        assert b"missing" in store.git("cat-file", "--batch-check", stdin=secret.encode())
        assert store.git("show", "-s", "--format=%s").strip() == b"2"
    git(root, "clone", "-q", "--depth=1", "--no-tags", root.as_uri(), "shallow")
    with open_checkout(root / "shallow") as checkout:
        copy_history(checkout, checkout.base.store)
        assert checkout.base.store.git("describe") == b"v0.0.0\n"


def test_a_name_that_is_looked_up_finds_a_resolvers_settings(prepared_of):
    with prepared_of({"a.py": ""}) as prepared, prepared.test_env(prepared.checkout.base) as test_env:
        assert "nameserver 127.0.0.1" in test_env.run("cat /etc/resolv.conf", 20).output


def test_a_detected_schema_that_fails_is_explained_at_once(prepared_of):
    files = job("run: psql -c 'CREATE NONSENSE'", "run: python migrate.py") | {"migrate.py": "print('begun'); 1 / 0"}
    said = []
    with prepared_of(files | {".querywright.toml": 'engine = "postgresql"'}, progress=said.append) as prepared:
        failure = prepared.project.schema_failure
    assert failure in said and failure in prepared.gaps
    assert "(exit status 1): ZeroDivisionError: division by zero. Set `schema` or `migrate`" in failure
    assert "begun" in Path(re.search(r"log is in (\S+)\.$", failure)[1]).read_text()
    assert re.search(r'failed here: ERROR: syntax error at or near "NONSENSE"\. If .* log is in', prepared.gaps[-1])


def test_a_job_without_a_server_gets_the_driver_that_the_schema_needs(detect):
    files = {"pyproject.toml": '[project.optional-dependencies]\ndocs = ["sphinx"]\npostgresql = ["psycopg>=3"]'}
    assert detect(job("run: pip install .") | files).setup == "pip install -e .\nuv pip install 'psycopg>=3' || true"
