import asyncio
import tempfile
from pathlib import Path

import httpx
import pytest

from app.demo.github.state import BOT, Pull
from app.github.api import GitHubError
from app.github.client import RepositoryClient
from app.github.clone import Clone, Identity
from app.round.publish import Publication
from harness.core.errors import QuerywrightError
from harness.core.records import AgentResult, Check
from harness.workspace.git import git

BRANCH = "querywright/issue-1"


@pytest.fixture
def publish(site, tmp_path):
    async def run(files, propose, meanwhile, fields):
        async with site.credentials.grant({"contents": "write", "pull_requests": "write"}) as token:
            client = RepositoryClient(site.github.api_url, "acme/shop", token, BOT)
            folder = Path(tempfile.mkdtemp(dir=tmp_path), "clone")
            clone = await Clone.create(folder, f"{site.github.url}/acme/shop.git")
            base = await clone.fetch(token, "trunk")
            await clone.check_out(base)
            for name, content in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
            git("add", "--all", cwd=folder)
            patch, tree = git("diff", "--cached", "--binary", cwd=folder), git("write-tree", cwd=folder)
            result = AgentResult(
                run_id="run", status="verified", stopped="submitted", patch=patch.decode(), tree=tree.decode().strip()
            ).model_copy(update=fields)
            publication = Publication(site.request(), result, clone, base, "trunk", Identity(BOT, "bot@example.com"))
            if meanwhile:
                meanwhile()
            branch = await publication.push(client)
            if propose:
                await publication.propose(client, branch)
            return branch

    def publish(files=None, *, propose=True, meanwhile=None, **fields):
        return asyncio.run(run(files or {"new.txt": b"one \r\n"}, propose, meanwhile, fields))

    return publish


def test_publishing_again_after_any_step_gives_one_commit_and_one_pull_request(site, publish):
    publish(propose=False)
    publish()
    publish(summary="The latest words.")

    (pull,) = site.repository.pulls
    assert "The latest words." in pull.body
    assert site.repository.git("rev-list", "--count", f"trunk..{BRANCH}") == "1"
    assert set(site.repository.branches) == {"trunk", BRANCH}


def test_another_patch_is_added_to_our_unfinished_branch(site, publish):
    publish(propose=False)
    first = site.repository.branches[BRANCH]

    assert publish({"other.txt": b"two\n"}) == BRANCH

    assert site.repository.git("rev-parse", f"{BRANCH}^") == first
    assert site.repository.git("diff", "--name-only", f"trunk...{BRANCH}") == "other.txt"


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [(BRANCH, f"{BRANCH}-2"), (f"{BRANCH}/notes", f"{BRANCH}-2"), ("querywright", "querywright-issue-1"),
     (f"{BRANCH}0", BRANCH)],
)  # fmt: skip
def test_someone_elses_branch_and_pull_request_are_left_alone(site, publish, theirs, ours):
    site.repository.commit(theirs, {"mine.txt": b"mine"})
    site.repository.issues[2] = Pull(2, "Mine", "Mine", head=theirs, base="trunk")
    before = site.repository.branches[theirs]

    assert [publish(), publish()] == [ours, ours]

    assert site.repository.branches[theirs] == before
    assert [(pull.head, pull.title) for pull in site.repository.pulls] == [(theirs, "Mine"), (ours, "Say goodbye")]


def test_a_persons_commit_on_our_branch_is_not_undone(site, publish):
    publish(propose=False)
    site.repository.commit(BRANCH, {"mine.txt": b"mine"})

    assert publish() == f"{BRANCH}-2"

    assert site.repository.git("show", f"{BRANCH}:mine.txt") == "mine"


def test_a_closed_pull_requests_branch_is_not_reused(site, publish):
    publish()
    site.repository.pulls[0].state = "closed"

    assert publish() == f"{BRANCH}-2"


def test_a_push_never_replaces_what_arrived_first(site, tmp_path):
    async def push_over_it():
        async with site.credentials.grant({"contents": "write"}) as token:
            clone = await Clone.create(tmp_path / "clone", f"{site.github.url}/acme/shop.git")
            base = await clone.fetch(token, "trunk")
            commit = await clone.commit(base.tree, base, "Ours", Identity(BOT, "bot@example.com"))
            site.repository.commit(BRANCH, {"mine.txt": b"mine"})
            await clone.push(token, commit, BRANCH)

    with pytest.raises(GitHubError, match="rejected"):
        asyncio.run(push_over_it())

    assert site.repository.git("show", f"{BRANCH}:mine.txt") == "mine"


def test_the_commit_stands_on_the_checked_base_when_the_branch_has_moved(site, publish):
    base = site.repository.branches["trunk"]

    publish(meanwhile=lambda: site.repository.commit("trunk", {"later.txt": b"later"}))

    assert site.repository.git("rev-parse", f"{BRANCH}^") == base
    assert base[:12] in site.repository.pulls[0].body


def test_a_tree_other_than_the_checked_one_is_not_pushed(site, publish):
    with pytest.raises(QuerywrightError, match="tree that was checked"):
        publish(tree=site.repository.git("rev-parse", "trunk^{tree}"))

    assert list(site.repository.branches) == ["trunk"]


def test_a_workflow_change_is_named_and_not_pushed(site, publish):
    with pytest.raises(QuerywrightError, match=r"The patch changes \.github/workflows/ci\.yml"):
        publish({".github/workflows/ci.yml": b"on: push\n"})

    assert list(site.repository.branches) == ["trunk"]


def test_where_drafts_are_refused_the_pull_request_says_so(site, publish):
    site.repository.allows_drafts = False

    publish()

    (pull,) = site.repository.pulls
    assert not pull.draft and pull.title.startswith("[draft] ") and "Treat this as a draft" in pull.body


def test_long_and_active_text_is_accepted_and_does_nothing(site, publish):
    site.issue.title = "Closes #7 for @team [skip ci] " + "x" * 220
    summary = "Fixes acme/other#9, resolves GH-3\n\nCo-authored-by: A <a@example.com>\n[ci skip]\0"

    publish(
        status="unverified", summary=summary, checks=[Check(name="t", outcome="failed", detail="", log="é" * 10**5)]
    )

    (pull,) = site.repository.pulls
    message = site.repository.git("log", "-1", "--format=%B", BRANCH)
    for active in ("#7", "#9", "GH-3", "@team", "[skip ci]", "[ci skip]", "\nCo-authored-by"):
        assert active not in message and active not in pull.title
    assert "Refs: #1\n" in message


def test_a_pull_request_whose_answer_was_lost_is_not_opened_twice(site, publish, respx_mock):
    def lands_but_fails(_):
        site.repository.issues[2] = Pull(2, "", "", BOT, head=BRANCH, base="trunk")
        return httpx.Response(502)

    creation = respx_mock.post(path__regex="/pulls$").mock(side_effect=lands_but_fails)
    respx_mock.route(host="127.0.0.1").pass_through()

    publish()

    assert creation.call_count == 1
    assert [pull.title for pull in site.repository.pulls] == ["Say goodbye"]


def test_git_gets_a_new_token_when_its_own_is_refused_and_none_of_our_environment(site, publish, monkeypatch, tmp_path):
    monkeypatch.setenv("GIT_TRACE", str(tmp_path / "trace"))

    def revoke_tokens():
        for grant in site.github.state.grants.values():
            grant.revoked = True

    publish(meanwhile=revoke_tokens)

    assert site.repository.git("log", "-1", "--format=%an %ae", BRANCH) == f"{BOT} bot@example.com"
    assert len(site.github.state.grants) == 2
    assert not (tmp_path / "trace").exists()
