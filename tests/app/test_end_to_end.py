"""The whole path, through the real commands."""

import os
import signal
import subprocess
import threading

import httpx
import psutil
import pytest

from app.demo.replies import ISSUE_BODY, ISSUE_TITLE, QUERY, stubborn_script
from app.demo.scripted_model import Script
from app.demo.service import running_service
from app.demo.show import sample_files
from app.round.child import querywright_command
from app.round.request import LABEL


def own_settings():
    return {name: value for name, value in os.environ.items() if name.startswith(("QUERYWRIGHT_", "OPENAI_"))}


def run_command(*arguments, env, cwd=None):
    env = {"PATH": os.environ["PATH"], **env}
    return subprocess.run(querywright_command(*arguments), env=env, cwd=cwd, capture_output=True, text=True)


def test_the_demo_holds_a_wrong_patch_and_publishes_the_corrected_one(tmp_path):
    unusable = {
        "QUERYWRIGHT_POSTGRES_URL": "postgresql:///none?host=" + str(tmp_path),
        "QUERYWRIGHT_REDIS_URL": f"unix://{tmp_path}/none",
        "QUERYWRIGHT_OWNERS": "someone-else",
        "GITHUB_API_URL": "not a URL",
    }
    (tmp_path / "app.py").write_text("raise SystemExit('the folder was imported')")

    done = run_command("demo", env={**own_settings(), **unusable, "COLUMNS": "200"}, cwd=tmp_path)

    assert done.returncode == 0, done.stderr
    assert "scripted" in done.stderr
    assert done.stderr.index("tests passed") < done.stderr.index("queries failed") < done.stderr.index("Held")
    assert "Draft pull request #2: querywright/issue-1 into main" in done.stdout
    diff = done.stdout.partition("Files changed")[2]
    assert "GROUP BY order_id" in diff and "DISTINCT" not in diff
    body = (tmp_path / "state/demo/pull-request.md").read_text()
    assert body.startswith("**✅ Verified.**")
    assert "| `Acme 120.00 4` | `Acme 70.00 4` | `Acme 70.00 4` |" in body
    assert "(equal values)" in body.partition("Caught in an earlier submission")[2]


def test_a_patch_that_stays_wrong_is_published_once_as_unverified(github, model):
    model.script = stubborn_script()
    repository = github.create_repository("acme/shop", sample_files())
    issue = repository.open_issue(ISSUE_TITLE, ISSUE_BODY)
    delivery = github.label(repository, issue, LABEL)

    with running_service("serve", "--port", "0", settings={**own_settings(), **github.environment}) as server:
        answers = [delivery.send(server.webhook_url) for _ in range(2)]
        server.wait_for_log("ended: ")
        answers.append(delivery.send(server.webhook_url))
        family = psutil.Process(server.process.pid).children(recursive=True)

    assert [answer.json()["status"] for answer in answers] == ["queued", "duplicate", "duplicate"]
    (pull,) = repository.pulls
    assert pull.draft and pull.title.startswith("[unverified] ")
    assert "SUM(DISTINCT o.total)" in repository.git("show", f"{pull.head}:{QUERY}")
    first_screen = pull.body.partition("### Retained constraints")[0]
    assert first_screen.startswith("**⚠️ Unverified.**")
    assert "(equal values)" in first_screen and "name | revenue | items" in first_screen
    (comment,) = issue.comments
    assert "Working on it" in comment.versions[0] and "`prepare`" in comment.versions[1]
    assert "Unverified" in comment.body and f"/pull/{pull.number}" in comment.body
    assert server.process.returncode == 0
    assert family and not any(member.is_running() for member in family)
    told = "\n".join([*server.log, pull.body, *comment.versions])
    assert not [secret for secret in (*github.state.grants, github.webhook_secret) if secret in told]


def test_a_stopped_worker_leaves_its_job_to_the_next(site, model, redis_url):
    asked, release = threading.Event(), threading.Event()
    edit, *submits = model.script.writer

    def stall(_):
        asked.set()
        release.wait()
        return edit

    model.script = Script(writer=[stall, edit, *submits])
    receiving = {"QUERYWRIGHT_REDIS_URL": redis_url, "QUERYWRIGHT_WEBHOOK_SECRET": site.github.webhook_secret}
    working = {**own_settings(), **site.github.environment, **receiving}

    with (
        running_service("serve", "--port", "0", "--no-worker", settings=receiving) as receiver,
        running_service("worker", settings=working) as first,
    ):
        assert httpx.get(receiver.webhook_url.replace("webhook", "healthz"), trust_env=False).status_code == 200
        assert site.label().send(receiver.webhook_url).status_code == 202
        first.wait_for(asked.is_set)
        (child,) = psutil.Process(first.process.pid).children()
        reach = " ".join([*child.environ().values(), *child.cmdline()])
        checkout = child.cmdline()[child.cmdline().index("--repo") + 1]
        on_disk = subprocess.run(["grep", "-rliE", "ghs_|authorization", checkout], capture_output=True).stdout
        first.process.send_signal(signal.SIGTERM)
        assert first.process.wait() == 0
    release.set()

    assert model.url in reach and not on_disk
    secrets = (*site.github.state.grants, site.github.webhook_secret, str(site.github.key_file), redis_url)
    assert not [secret for secret in secrets if secret in reach]
    assert not child.is_running()
    assert "Interrupted" in site.status and not site.repository.pulls
    with running_service("worker", settings=working) as second:
        second.wait_for_log("ended: ")
    assert len(site.repository.pulls) == 1 and "/pull/2" in site.status


@pytest.mark.parametrize(
    ("command", "missing"), [("serve", "QUERYWRIGHT_WEBHOOK_SECRET"), ("worker", "QUERYWRIGHT_REDIS_URL")]
)
def test_a_missing_setting_is_one_line_and_exit_2(github, model, command, missing):
    done = run_command(command, env={**own_settings(), **github.environment, missing: ""})

    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    assert line.startswith(f"querywright: {missing} is not ")
