"""The solve-rate benchmark's own plumbing. `python -m benchmarks.solve --validate` tries every checker."""

import fcntl
import json
import sys

import httpx
import pytest

from app.demo.scripted_model import Raw
from benchmarks.solve.agents import Allowance, Attempt
from benchmarks.solve.catalogue import Answers, own_tasks, real_tasks, select
from benchmarks.solve.judge import Judge, open_task
from benchmarks.solve.meter import metered
from benchmarks.solve.planted import Planted
from benchmarks.solve.report import report
from benchmarks.solve.runs import run_task
from harness.core.errors import QuerywrightError
from harness.core.records import Usage
from harness.workspace.git import git
from tests.support import write_files


class Replay:
    """Vouches for one of the task's known patches."""

    name = "replay"

    def __init__(self, patch_name):
        self.patch_name = patch_name

    def attempt(self, task, prepared, folder):
        patch = task.answers().patches[self.patch_name].decode()
        usage = Usage(steps=3, input_tokens=1500, output_tokens=20, seconds=7)
        return Attempt(model="none", ending="done", claimed=True, patch=patch, usage=usage, cost_usd=0.25)


@pytest.mark.parametrize("task", own_tasks(), ids=lambda task: task.name)
def test_known_patches_apply_and_no_answer_is_in_the_repository(task, tmp_path):
    task.export(tmp_path)
    patches = task.answers().patches
    assert {"right", "wrong"} <= patches.keys()
    for patch in patches.values():
        git("apply", "--check", cwd=tmp_path, stdin=patch)
    exported = {file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    assert not exported & {(task.folder / "check.py").read_bytes(), *patches.values()}


def test_patches_are_judged_on_a_database_counted_and_not_made_twice(tmp_path, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    one, two, three = select(own_tasks(), ["campaign-totals", "mailing-audience", "trading-day"])
    assert run_task(one, Replay("right"), tmp_path).solved
    assert not run_task(two, Replay("wrong"), tmp_path).solved
    assert run_task(one, Replay("wrong"), tmp_path).solved
    with (tmp_path / "replay" / ".trading-day.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert run_task(three, Replay("right"), tmp_path) is None
    (tmp_path / "replay" / "trading-day").mkdir()

    figures = report(tmp_path)
    assert "| mailing-audience | done | no | yes | 3 | 1,500 | 0 | 20 | $0.250 | 7 s |" in figures
    assert "| All |  | 1 | 1 | 6 | 3,000 | 0 | 40 | $0.500 | 14 s |" in figures
    assert "Solved: 1 of 2 (50%)" in figures
    assert "not counted: trading-day" in figures


@pytest.mark.slow
def test_a_planted_patch_reaches_the_checks_and_only_the_writer_is_scripted(scripted, tmp_path, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    model = scripted()
    (task,) = select(own_tasks(), ["mailing-audience"])
    run = run_task(task, Planted(Allowance(1, 600, 20), "wrong"), tmp_path)
    assert "NOT EXISTS" in run.attempt.patch and not (run.solved or run.attempt.claimed)
    assert {request.stage for request in model.requests} == {"ledger", "scout", "review"}


def test_a_real_task_is_exported_without_its_fix(tmp_path):
    clone, commits = tmp_path / "clones" / "shop", []
    for files in ({"shop.py": "old\n"}, {"shop.py": "new\n", "test_shop.py": "assert True\n"}):
        write_files(clone, files)
        git("init", cwd=clone)
        git("add", ".", cwd=clone)
        git("-c", "user.name=Test", "-c", "user.email=test@localhost", "commit", "-m", "Change", cwd=clone)
        commits.append(git("rev-parse", "HEAD", cwd=clone).decode().strip())
    fix = {"id": "shop-1", "repo": "acme/shop", "base_commit": commits[0], "fix_commit": commits[1]}
    fix |= {
        "issue_statement": ["It is old."],
        "test_files_from_fix": ["test_shop.py"],
        "fail_to_pass": ["test_shop.py"],
    }
    (tmp_path / "fixes.json").write_text(json.dumps([fix, fix | {"id": "untested", "test_files_from_fix": []}]))

    (task,) = real_tasks(tmp_path / "fixes.json", clone.parent)
    (export := tmp_path / "export").mkdir()
    task.export(export)
    assert {file.name: file.read_text() for file in export.iterdir()} == {"shop.py": "old\n"}
    assert task.answers().files == {"test_shop.py": b"assert True\n"}
    with pytest.raises(QuerywrightError, match="There are: shop-1"):
        select([task], ["untested"])


def test_a_checker_judges_a_patch_and_one_that_crashes_decides_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    (task,) = select(own_tasks(), ["mailing-audience"])
    patch = b"--- /dev/null\n+++ b/answer.txt\n@@ -0,0 +1 @@\n+%d\n"
    (checker := tmp_path / "check.py").write_text("assert int(open('answer.txt').read()) == 1\n")
    with open_task(task) as prepared:
        verdicts = map(Judge(prepared, Answers({}, [], [], {}, [], checker)).verdict, [patch % 1, patch % 2, b""])
        assert [(each.passed, each.is_conclusive) for each in verdicts] == [(True, True), (False, True), (False, False)]


def test_only_the_start_that_repeats_an_earlier_request_is_priced_as_cached(scripted, tmp_path, monkeypatch):
    model = scripted(other=[Raw(200, {"usage": {"prompt_tokens": 1000, "completion_tokens": 10}})] * 4)
    monkeypatch.setenv("QUERYWRIGHT_PRICE", "10,100")

    def cached(texts, tool="look"):
        messages = [{"role": "user", "content": text * 10_000} for text in texts]
        body = {"model": "any", "tools": [{"name": tool}], "messages": messages}
        usage = httpx.post(f"{meter.url}/chat/completions", json=body).json()["usage"]
        return round(usage["prompt_tokens_details"]["cached_tokens"], -1)

    with metered(model.url, tmp_path) as meter:
        assert [cached("ab"), cached("cb"), cached("abcd"), cached("ab", tool="other")] == [0, 0, 500, 0]
    assert meter.cost == pytest.approx((3500 * 10 + 500 + 40 * 100) / 1e6, rel=0.01)
