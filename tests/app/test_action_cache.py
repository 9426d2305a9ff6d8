"""Which runs of the Action use GitHub's cache, and what they put in it."""

import os
import shutil
import subprocess

import pytest
import yaml
from structlog.testing import capture_logs

from app.action import warm_cache
from harness.workspace.cache import Cache
from tests.app.description import ROOT

MAIN, PULL = "refs/heads/main", "refs/pull/2/merge"
PROJECT = {
    "schema.sql": b"CREATE TABLE orders (id int PRIMARY KEY);\n",
    "shop.py": b"",
    ".querywright.toml": b'engine = "postgresql"\nschema = ["schema.sql"]\nsetup = "env >$VIRTUAL_ENV/seen"\n',
}


def plan(event, ref, root=ROOT, **variables):
    env = {
        "PATH": os.environ["PATH"], "GITHUB_EVENT_NAME": event, "GITHUB_REF": ref, "DEFAULT_BRANCH": "main",
        "RUNNER_ENVIRONMENT": "github-hosted", "RUNNER_TEMP": "/temp", "RUNNER_TOOL_CACHE": "/tools",
        "USE_CACHE": "", "EXTRAS": "", **variables,
    }  # fmt: skip
    output = subprocess.check_output([root / "deploy/action-plan.sh"], env=env, text=True)
    return dict(line.split("=", 1) for line in output.splitlines())


@pytest.mark.parametrize(
    ("event", "ref", "variables", "uses"),
    [
        ("push", MAIN, {}, "restores saves"),
        ("issues", MAIN, {}, "restores"),
        ("issue_comment", MAIN, {}, "restores"),
        ("push", "refs/heads/querywright/issue-1", {}, ""),
        ("push", "refs/tags/main", {}, ""),
        ("pull_request", PULL, {"USE_CACHE": "true"}, ""),
        ("pull_request", MAIN, {}, ""),
        ("pull_request_review", PULL, {}, ""),
        ("pull_request_target", MAIN, {}, ""),
        ("push", MAIN, {"USE_CACHE": "false"}, ""),
        ("push", MAIN, {"QUERYWRIGHT_CACHE_DIR": "/own"}, ""),
        ("push", MAIN, {"RUNNER_ENVIRONMENT": "self-hosted"}, ""),
        ("push", MAIN, {"RUNNER_ENVIRONMENT": "self-hosted", "USE_CACHE": "true"}, "restores saves"),
    ],
)
def test_only_the_default_branch_restores_and_only_a_push_to_it_saves(event, ref, variables, uses):
    outputs = plan(event, ref, **variables)

    assert [use for use in ("restores", "saves") if outputs[use] == "true"] == uses.split()
    assert outputs["venv"].startswith("/temp/" if uses else "/tools/")


@pytest.mark.parametrize(
    ("folder", "docs"),
    [
        (
            "/runner/_work/_actions/acme/querywright/3f9c01d",
            "https://github.example/acme/querywright/blob/3f9c01d/docs",
        ),
        ("/runner/_work/_actions/acme/bot/release/v1.2/", "https://github.example/acme/bot/blob/release/v1.2/docs"),
        ("/runner/_work/shop/shop/./vendor/querywright", None),
    ],
)
def test_reports_link_to_the_docs_of_the_copy_that_runs(folder, docs):
    outputs = plan("pull_request", PULL, GITHUB_ACTION_PATH=folder, GITHUB_SERVER_URL="https://github.example")

    assert outputs.get("docs-url") == docs


def test_the_key_follows_the_source_the_extras_and_the_image_but_not_the_actions_folder(tmp_path):
    for name in ("app", "harness", "deploy"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    first = plan("issues", MAIN)["install-key"]

    assert plan("push", MAIN, tmp_path)["install-key"] == first
    (tmp_path / "harness/new.py").touch()
    others = [
        plan("push", MAIN, tmp_path),
        plan("push", MAIN, EXTRAS="clickhouse"),
        plan("push", MAIN, ImageVersion="2"),
    ]
    assert first not in [outputs["install-key"] for outputs in others]


def test_the_install_is_saved_before_any_step_that_is_given_a_secret_or_runs_the_repositorys_code():
    steps = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    saving = next(index for index, step in enumerate(steps) if "cache/save" in step.get("uses", ""))

    assert "install-folder" in steps[saving]["with"]["path"]
    assert not any("GITHUB_TOKEN" in step.get("env", {}) for step in steps[:saving])
    assert steps[-1]["id"] == "round"  # After a push it runs pull requests' code, so nothing may be saved later.


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("QUERYWRIGHT_CACHE_DIR", str(tmp_path / "project-cache"))
    return tmp_path / "project-cache"


@pytest.fixture
def push(site, cache, tmp_path, monkeypatch):
    """Pushes files to the default branch and runs the step. Gives whether it asks for the cache to be saved."""
    monkeypatch.setattr(warm_cache, "start_logging", lambda: None)
    event, outputs = tmp_path / "event.json", tmp_path / "outputs"
    variables = {
        "GITHUB_EVENT_NAME": "push", "GITHUB_EVENT_PATH": event, "GITHUB_OUTPUT": outputs,
        "GITHUB_API_URL": site.github.api_url, "GITHUB_SERVER_URL": site.github.url,
        "GITHUB_TOKEN": site.github.actions_token(site.repository),
    }  # fmt: skip
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))

    def run_step(files):
        event.write_bytes(site.github.push_to(site.repository, "trunk", files).body)
        outputs.write_text("")
        warm_cache.main()
        return "save=true" in outputs.read_text()

    return run_step


def test_a_push_saves_only_what_is_new_drops_what_it_outdates_and_keeps_no_secret(push, cache, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-key-of-the-model")

    assert push(PROJECT)
    first = set(Cache(cache).last_uses())
    assert not push({"shop.py": b"NAME = 'shop'\n"})
    assert push({"schema.sql": b"CREATE TABLE orders (id bigint PRIMARY KEY);\n"})

    assert sorted(name.partition("-")[0] for name in first) == ["environment", "postgres", "schema"]
    assert [name.partition("-")[0] for name in first ^ set(Cache(cache).last_uses())] == ["schema", "schema"]
    seen = next(cache.glob("environment-*/seen")).read_text()
    assert "PATH=" in seen and "the-key" not in seen and os.environ["GITHUB_TOKEN"] not in seen


def test_a_setup_that_fails_saves_nothing_and_does_not_fail_the_job(push, capfd):
    assert not push(PROJECT | {".querywright.toml": b'setup = "false"\n'})
    assert "setup failed" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("QUERYWRIGHT_SANDBOX", "off", "Without the sandbox"),
        ("PIP_INDEX_URL", "https://me:word@index.invalid/simple", "has a login"),
        ("UV_INDEX_OURS_PASSWORD", "word", "has a login"),
        ("QUERYWRIGHT_CONDA_CHANNEL", "https://me:word@mirror.invalid/conda-forge", "has a login"),
        ("QUERYWRIGHT_CONDA_CHANNEL", "https://mirror.invalid/t/ab-12/conda-forge", "has a login"),
    ],
)
def test_nothing_is_built_for_the_cache_where_a_secret_could_get_in(push, cache, monkeypatch, name, value, cause):
    monkeypatch.setenv(name, value)

    with capture_logs() as lines:
        assert not push(PROJECT)

    assert cause in lines[-1]["cause"] and not cache.exists()
