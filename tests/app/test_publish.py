"""From a finished patch to a pull request, whatever goes wrong on the way."""

import json

import pytest

from app.demo.github import Refusal
from app.demo.github.state import BOT
from app.demo.scripted_model import Script, call
from app.round.branch_names import free_name
from app.round.state import RoundState

pytestmark = pytest.mark.usefixtures("in_process")

BRANCH = "querywright/issue-1"
STATE = "refs/querywright/1"


def test_after_each_refusal_the_patch_is_kept_and_never_paid_for_again(site, model):
    def refuse_the_branch(exchange):
        return Refusal(403, "Protected") if f"refs/heads/{BRANCH}" in exchange.pushed_refs else None

    def refuse_the_pull(exchange):
        is_opening = exchange.method == "POST" and exchange.path.endswith("/pulls")
        return Refusal(403, "Not permitted to create pull requests") if is_opening else None

    site.github.before[:] = [refuse_the_branch]
    assert site.run().outcome == "failed"
    calls, base = len(model.requests), site.repository.branches["trunk"]
    assert "403" in site.status and "+goodbye" in site.status and list(site.repository.branches) == ["trunk"]
    assert "+goodbye" in site.repository.git("show", f"{STATE}:pending.patch")

    site.repository.commit("trunk", {"later.txt": b"later"})
    site.github.before[:] = [refuse_the_pull]
    assert site.run().outcome == "failed"
    assert "Not permitted" in site.status and f"/compare/trunk...{BRANCH}" in site.status
    assert site.repository.git("rev-parse", f"{BRANCH}^") == base

    site.repository.commit(BRANCH, {"mine.txt": b"mine"})
    site.github.before.clear()
    site.repository.allows_drafts = False
    assert site.run().outcome == "unverified"

    assert len(model.requests) == calls
    assert (site.pull.head, len(site.commits()), site.file("mine.txt")) == (BRANCH, 2, "mine")
    assert site.pull.title.startswith("[draft] [unverified] ") and "Treat this as a draft" in site.pull.body
    assert site.repository.git("rev-parse", f"{BRANCH}^{{tree}}") in site.pull.body
    assert site.repository.git("ls-tree", "--name-only", STATE) == "state.json"


def test_where_every_push_is_rejected_the_patch_is_in_the_comment_and_on_disk(site, model, tmp_path):
    site.repository.push_rule = "Commits must have verified signatures."

    assert site.run().outcome == "failed"

    assert "verified signatures" in site.status and "+goodbye" in site.status
    assert not site.repository.pulls and list(site.repository.refs) == ["refs/heads/trunk"]
    (saved,) = (tmp_path / "state/unpublished").iterdir()
    assert b"+goodbye\r\n" in saved.read_bytes()


def test_lost_answers_refused_tokens_and_a_taken_name_still_give_one_pull_request(site, model, monkeypatch, tmp_path):
    monkeypatch.setenv("GIT_TRACE", str(tmp_path / "trace"))
    del site.github.state.app_permissions["checks"]
    site.repository.commit(BRANCH, {"mine.txt": b"mine"})
    theirs, before = site.repository.open_pull("Mine", "Mine", BRANCH), site.repository.branches[BRANCH]
    site.issue.title = "Closes #7 for @team [skip ci] " + "x" * 220
    summary = "Fixes acme/other#9, resolves GH-3\n\nCo-authored-by: A <a@example.com>\n[ci skip]\0"
    model.script = Script(writer=[model.script.writer[0], *[call("submit", summary=summary)] * 3])
    failed = set()

    def lose_each_first_answer(exchange):
        write = (exchange.path, *exchange.pushed_refs)
        if exchange.method == "POST" and (exchange.pushed_refs or "/repos/" in exchange.path) and write not in failed:
            failed.add(write)
            for grant in site.github.state.grants.values():
                grant.revoked = True
            return Refusal(502, "Bad gateway")
        return None

    site.github.after.append(lose_each_first_answer)

    assert site.run().outcome == "unverified"

    _, ours = site.repository.pulls
    assert len(failed) == 7 and len(site.issue.comments) == 1
    assert (ours.head, theirs.title, site.repository.branches[BRANCH]) == (f"{BRANCH}-2", "Mine", before)
    author, message = site.repository.git("log", "--format=%an%x00%B", f"trunk..{ours.head}").split("\0")
    for active in ("#7", "#9", "GH-3", "@team", "[skip ci]", "[ci skip]", "\nCo-authored-by"):
        assert active not in message and active not in ours.title
    assert author == BOT and "Refs: #1\n" in message
    assert not (tmp_path / "trace").exists()


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [(BRANCH, f"{BRANCH}-2"), (f"{BRANCH}/notes", f"{BRANCH}-2"), ("querywright", "querywright-issue-1"),
     (f"{BRANCH}0", BRANCH)],
)  # fmt: skip
def test_a_new_branch_is_in_nobodys_way(theirs, ours):
    assert free_name(1, [theirs]) == ours


def test_a_workflow_change_is_held_with_its_path_and_goes_nowhere(site, model):
    edit = call("create_file", path=".github/workflows/ci.yml", content="on: push\n")
    model.script = Script(writer=[edit, *model.script.writer[1:]])

    assert site.run().outcome == "failed"

    assert ".github/workflows/ci.yml" in model.requests_of("writer")[2].results[-1]
    assert "The patch changes .github/workflows/ci.yml" in site.status
    assert list(site.repository.refs) == ["refs/heads/trunk"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [('{"version": 2}', "a newer Querywright"), ("<<<<<<<", "git push origin :refs/querywright/1")],
)
def test_a_state_that_cannot_be_read_is_left_alone_and_explained(site, model, content, cause):
    site.repository.commit("scratch", {"state.json": content.encode()})
    site.repository.git("update-ref", STATE, "scratch")

    assert site.run().outcome == "failed"

    assert cause in site.status and not model.requests
    assert site.repository.refs[STATE] == site.repository.branches["scratch"]


def test_a_state_of_version_1_opens_whole():
    note = {
        "id": "inline-5", "author": "owner", "text": "Sort it.", "path": "a.sql", "line": 3, "hunk": "+x",
        "question": None, "is_lesson": False,
    }  # fmt: skip
    usage = {"steps": 3, "input_tokens": 900, "cached_tokens": 500, "output_tokens": 40, "seconds": 1.5}
    spend = {"run_id": "r", "purpose": "write", "status": "verified", "model": "m", "usage": usage, "cost_usd": 0.25}
    stored = {
        "version": 1, "kind": "fix", "title": "T", "body": "B", "labelled_at": "2026-12-25T10:00:00Z",
        "target": "main", "memory": None,
        "pending": {"run_id": "r", "onto": "a" * 40, "finished": False, "memory_without": None},
        "question": {"text": "Which?", "options": ["A"]}, "seen": ["inline-5"], "notes": [note],
        "owed": [{"note": "inline-5", "text": "Sorted."}], "untold": {"number": 2, "key": "inline-5"},
        "spends": [spend], "unrecorded_rounds": 0,
        "pull": 2, "head": "b" * 40, "files": ["a.sql"], "fate": "open",
    }  # fmt: skip

    assert RoundState.model_validate_json(json.dumps(stored)).model_dump(mode="json") == stored
