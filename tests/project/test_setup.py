"""The setup command: what it reaches, what becomes of its secrets, and what follows when it fails."""

import base64
import json
import socket
import subprocess
import uuid
from urllib.parse import quote

import pytest
from typer.testing import CliRunner

import harness
from app.cli import cli
from app.demo.scripted_model import Script, ScriptedModel, call
from harness.core.package_settings import PackageSecret, package_secrets
from harness.core.secrets import MASK, Redactor
from harness.core.settings import Settings
from harness.project import SetupError
from harness.project.scrubbing import scrub
from tests.project.servers import listening, serving, was_called
from tests.support import STATS_REPO, TASK, contents, write_files

PASSWORD = "dummy/index+password@123"
IN_URL = quote(PASSWORD, safe="")


def with_setup(script):
    """The command differs each time, so that no test finds another's environment in the cache."""
    return {".querywright.toml": f'setup = "bash -e setup.sh {uuid.uuid4()}"', "setup.sh": script}


def test_pip_and_uv_install_from_the_operators_index_and_nothing_keeps_its_password(prepared_of, monkeypatch):
    script = """
        pip install --no-compile ourlib
        uv pip install --reinstall ourlib
        cd "$VIRTUAL_ENV"
        pip config --site set global.index-url "$PIP_INDEX_URL"
        env > variables; echo "$PIP_INDEX_URL" | base64 --wrap=20 > encoded; ln -s "$PIP_INDEX_URL" link
        echo "URL = '$PIP_INDEX_URL'" > /workspace/shop/_version.py
    """
    with serving(login=f"ci:{PASSWORD}") as index:
        monkeypatch.setenv("PIP_INDEX_URL", f"http://ci:{IN_URL}@{index.place}/simple")
        with (
            prepared_of(with_setup(script) | {"shop/__init__.py": ""}) as prepared,
            prepared.test_env(prepared.checkout.base) as test_env,
        ):
            assert test_env.run("python -c 'import ourlib'", 20).ok
            seen = test_env.run('env; cat shop/*; cd "$VIRTUAL_ENV"; cat pip.conf variables encoded; ls -l', 20).output
    assert {headers["User-Agent"].partition("/")[0] for _, headers in index.requests} == {"pip", "uv"}
    assert seen.count(f"*{index.place}/simple") >= 3
    assert not Redactor([PASSWORD]).find(seen)


def test_the_setup_reaches_no_service_of_this_machine_but_those_that_the_operator_names(prepared_of):
    abstract = f"querywright-test-{uuid.uuid4()}"
    with (
        listening() as service,
        socket.create_server(f"\0{abstract}", family=socket.AF_UNIX) as hidden,
        serving() as named,
    ):
        port = service.getsockname()[1]
        script = f"""
            echo > /dev/tcp/127.0.0.1/{port} || true
            socat /dev/null ABSTRACT-CONNECT:{abstract} || true
            python -c "import urllib.request as u; u.urlopen('http://{named.place}/')"
            pip install --retries 0 -r requirements.txt
        """
        files = with_setup(script) | {"requirements.txt": f"--index-url http://127.0.0.1:{port}/simple\nourlib"}
        files[".querywright.toml"] += f'\n[env]\nPIP_FIND_LINKS = "http://127.0.0.1:{port}"\nno_proxy = "*"'
        refusal = rf"refused 127.0.0.1:{port} \(an address of this machine\).*QUERYWRIGHT_SETUP_HOSTS"
        with pytest.raises(SetupError, match=refusal), prepared_of(files, setup_hosts=named.place):
            pass
        assert (was_called(service), was_called(hidden), len(named.requests)) == (False, False, 1)


def test_the_setup_goes_through_the_operators_proxy_and_holds_none_of_the_hosts_logins(
    prepared_of, monkeypatch, tmp_path
):
    home = write_files(tmp_path / "home", {".netrc": "password from-netrc", ".config/uv/uv.toml": "# from-uv"})
    script = f"""
        uv pip install ourlib
        (env; cat ~/.netrc {home}/.netrc {home}/.config/uv/uv.toml || true) | rev > "$VIRTUAL_ENV/seen"
    """
    with serving() as proxy:
        monkeypatch.setenv("HOME", str(home))
        monkeypatch.setenv("NETRC", str(home / ".netrc"))
        monkeypatch.setenv("HTTP_PROXY", f"http://me:from-proxy@{proxy.place}")
        monkeypatch.setenv("PIP_INDEX_URL", "http://index.example/simple")
        with prepared_of(with_setup(script)) as prepared:
            seen = (prepared.environment.prefix / "seen").read_text()[::-1]
    assert proxy.requests[0][0] == "GET http://index.example/simple/ourlib/ HTTP/1.1"
    assert "PIP_INDEX_URL" in seen
    assert "from-" not in seen


def test_a_failed_setup_comes_first_and_its_secrets_are_nowhere(repository, scripted, monkeypatch, tmp_path):
    # The long line puts the place where the output is cut inside a password.
    makefile = "deps:\n\t@for i in `seq 90`; do printf %s '$(PIP_INDEX_URL)'; done; echo; echo $(UV_INDEX_A_PASSWORD)\n"
    files = {"Makefile": f"{makefile}\t@echo '$(PIP_INDEX_URL)' | base64; echo no wheel; exit 3\n"}
    root = repository(STATS_REPO | files | {".querywright.toml": 'setup = "make deps"'})
    monkeypatch.setenv("PIP_INDEX_URL", f"http://ci:{IN_URL}@index.example/simple")
    monkeypatch.setenv("UV_INDEX_A_PASSWORD", "shortpw")
    model = scripted()
    with pytest.raises(SetupError, match=r"exit status 2.*no wheel.*set `setup`") as raised:
        harness.Agent(harness.AgentOptions(project=root)).run(TASK)
    (trace,) = contents(tmp_path / "state" / "runs").values()
    assert model.requests == []
    assert "no wheel" in trace.decode()
    for text in (str(raised.value), trace.decode()):
        assert not any(part in text for part in ("dummy", "123@", "shortpw", "ZHVtbXk", "R1bW15", "kdW1te"))


def test_doctor_is_not_ready_after_a_detected_setup_has_failed(repository):
    root = repository(STATS_REPO | {"requirements.txt": f"./no/such/{uuid.uuid4()}\n"})

    def doctor(*options):
        with ScriptedModel(Script(other=[call("report_ready", word="ready")] * 2)) as model:
            done = CliRunner().invoke(cli, ["doctor", "--json", "--repo", str(root), *options], env=model.environment)
        items = [item for item in json.loads(done.stdout)["items"] if item["section"] == "Repository"]
        return {item["name"]: item["detail"] for item in items if item["state"] == "missing"}, done.stdout

    assert doctor()[0] == {}
    missing, printed = doctor("--run")
    assert "no/such" in missing["preparation"]
    assert "are ready" not in printed
    assert "failed when it last ran" in doctor()[0]["environment"]


@pytest.mark.parametrize(
    ("variables", "secret"),
    [
        ({"PIP_EXTRA_INDEX_URL": f"https://a.example/ https://me@corp.example:{IN_URL}@b.example/"}, PASSWORD),
        ({"PIP_INDEX_URL": f"https://ci:{PASSWORD}@a.example/simple"}, PASSWORD),
        ({"PIP_FIND_LINKS": f"git+https://ci:{IN_URL}@a.example/lib@main"}, PASSWORD),
        ({"UV_INDEX": "corp=https://token-as-the-user@a.example/simple"}, "token-as-the-user"),
        ({"UV_DEFAULT_INDEX": "https://a.example/Zq81kLw0Pm3Xv7Ty/simple/"}, "Zq81kLw0Pm3Xv7Ty"),
        ({"PIP_FIND_LINKS": "https://a.example/?sig=signed-by-the-store"}, "signed-by-the-store"),
        ({"https_proxy": f"me:{IN_URL}@proxy.example:8080"}, PASSWORD),
        ({"UV_INDEX_CORP_PASSWORD": PASSWORD}, PASSWORD),
        ({"POETRY_HTTP_BASIC_CORP_PASSWORD": PASSWORD}, PASSWORD),
        ({"QUERYWRIGHT_CONDA_CHANNEL": f"https://ci:{IN_URL}@a.example/conda-forge"}, PASSWORD),
        ({"PIP_CONFIG_FILE": "pip.conf"}, PASSWORD),
        ({"PIP_CONSTRAINT": "constraints.txt"}, PASSWORD),
        ({"PIP_CLIENT_CERT": "client.pem"}, "Key0" * 16),
    ],
)
def test_each_secret_of_the_package_settings_is_masked_in_each_spelling(variables, secret, monkeypatch, tmp_path):
    files = {
        "pip.conf": f"[global]\nindex-url = https://ci:{IN_URL}@a.example/simple",
        "constraints.txt": f"--extra-index-url https://ci:{IN_URL}@a.example/simple",
        "client.pem": "-----BEGIN {0}-----\n{1}\n-----END {0}-----".format("PRIVATE KEY", "Key0" * 16),
    }
    monkeypatch.chdir(write_files(tmp_path, files))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    redact = Redactor.of(Settings())
    assert redact(f"{secret} {quote(secret, safe='')} a.example") == f"{MASK} {MASK} a.example"
    for lead in range(60, 63):
        encoded = base64.encodebytes(f"{'x' * (lead - 10)}{secret} and more".encode()).decode()
        assert len(redact(encoded).replace(MASK, "")) <= len(encoded) - len(secret)


def test_names_in_an_address_are_no_secrets():
    urls = "git+ssh://git@a.example/lib#egg=a-long-package-name-2 https://a.example:8443/?project=a-long-name-of-it-2"
    assert list(package_secrets({"PIP_FIND_LINKS": urls})) == []


def test_a_short_password_is_masked_where_it_is_one_and_ordinary_words_are_not(monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "https://ci:test@a.example/simple")
    header = base64.b64encode(b"ci:test").decode()
    assert Redactor.of(Settings())(f"test https://ci:test@a.example {header}") == f"test https{MASK}a.example {MASK}"


def test_scrubbing_keeps_sizes_and_ordinary_words_and_follows_no_link(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.project.scrubbing._CHUNK_BYTES", 16)
    outside = write_files(tmp_path / "outside", {"kept": "token-0123456789"})
    files = {"locked/a.so": "\0" * 9 + "token-0123456789\0", "b.py": "development", "token-0123456789/c": ""}
    built = write_files(tmp_path / "built", files)
    (built / "link").symlink_to(outside)
    subprocess.run(["chmod", "111", built / "locked/a.so", built / "locked"], check=True)
    scrub(built, [PackageSecret("token-0123456789"), PackageSecret("development")])
    assert contents(built) == {"locked/a.so": b"\0" * 9 + b"*" * 16 + b"\0", "b.py": b"development"}
    assert contents(outside) == {"kept": b"token-0123456789"}
