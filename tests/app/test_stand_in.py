"""The other tests mean little unless the stand-in refuses what GitHub refuses."""

import asyncio
import time

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from app.demo.github import Refusal
from app.demo.github.auth import APP_ID, app_key
from app.github.api import GitHubError
from harness.workspace.git import GitError, git


@pytest.fixture
def api(site):
    with httpx.Client(base_url=site.github.api_url, trust_env=False, timeout=60) as client:
        yield client


def bearer(site, **permissions):
    return {"Authorization": f"Bearer {asyncio.run(site.credentials.mint(permissions)).token}"}


def git_url(site, **permissions):
    token = site.github.actions_token(site.repository, **permissions)
    return f"{site.github.url}/acme/shop.git".replace("//", f"//x-access-token:{token}@")


def test_only_a_current_jwt_of_the_apps_key_is_accepted(api):
    now = int(time.time())

    def status(key=None, **claims):
        token = jwt.encode({"iss": APP_ID, "iat": now - 60, "exp": now + 60, **claims}, key or app_key(), "RS256")
        return api.get("/app", headers={"Authorization": f"Bearer {token}"}).status_code

    assert status() == 200
    other_key = rsa.generate_private_key(65537, 2048)
    assert {status(other_key), status(iss="1"), status(exp=now - 1), status(exp=now + 900)} == {401}


def test_a_token_opens_only_what_it_was_narrowed_to(site, api):
    site.github.create_repository("acme/other", {})
    headers = bearer(site, issues="read")

    assert api.get("/repos/acme/shop/issues/1", headers=headers).status_code == 200
    assert api.get("/repos/acme/shop/issues/1").status_code == 401
    assert api.get("/repos/acme/other", headers=headers).status_code == 404
    assert api.get("/user", headers=headers).status_code == 403
    assert api.post("/repos/acme/shop/issues/1/comments", headers=headers, json={"body": "x"}).status_code == 403
    api.delete("/installation/token", headers=headers)
    assert api.get("/repos/acme/shop/issues/1", headers=headers).status_code == 401
    with pytest.raises(GitHubError, match="not granted"):
        bearer(site, workflows="write")


def test_empty_oversized_and_repeated_pull_requests_are_refused(site, api):
    headers = bearer(site, pull_requests="write")
    site.repository.commit("work", {"a": b""})
    site.repository.git("branch", "same", "trunk")

    def propose(**fields):
        proposal = {"title": "T", "head": "work", "base": "trunk", **fields}
        return api.post("/repos/acme/shop/pulls", headers=headers, json=proposal)

    assert "No commits between" in propose(head="same").text
    assert "base is invalid" in propose(base="main").text
    assert "too long" in propose(body="x" * 65_537).text
    assert propose().status_code == 201
    assert "already exists" in propose().text


@pytest.mark.parametrize(("level", "refusal"), [("read", "403"), ("write", "without `workflows` permission")])
def test_a_push_needs_the_right_permissions(site, level, refusal):
    source = site.github.fork(site.repository, "owner")
    source.commit("ci", {".github/workflows/ci.yml": b"a"})

    with pytest.raises(GitError, match=refusal):
        source.git("push", git_url(site, contents=level), "ci")


@pytest.fixture
def pull(site):
    site.repository.commit("work", {"a.sql": b"SELECT 1;\nSELECT 2;\n"})
    return site.repository.open_pull("Work", "Fixes #1", "work")


def test_notes_must_lie_in_the_diff_and_replies_go_to_a_threads_first(site, api, pull):
    api.headers.update(bearer(site, pull_requests="write"))
    url = f"/repos/acme/shop/pulls/{pull.number}"

    def review(path, line):
        notes = [{"path": path, "line": line, "body": "Why?"}]
        return api.post(f"{url}/reviews", json={"event": "COMMENT", "body": "Read.", "comments": notes}).status_code

    assert [review("a.sql", 3), review("greeting.txt", 1), review("a.sql", 2)] == [422, 422, 200]
    (first,) = api.get(f"{url}/comments").json()
    reply = api.post(f"{url}/comments/{first['id']}/replies", json={"body": "Because."}).json()
    assert reply["in_reply_to_id"] == first["id"] and reply["created_at"] > first["created_at"]
    assert api.post(f"{url}/comments/{reply['id']}/replies", json={"body": "And?"}).status_code == 422
    assert [review["body"] for review in api.get(f"{url}/reviews").json()] == ["Read.", ""]
    assert api.get(f"{url}/comments", params={"since": reply["created_at"]}).json() == [reply]
    assert api.post("/repos/acme/shop/issues/2/comments", json={"body": "x"}).status_code == 201
    assert api.post("/repos/acme/shop/issues/1/comments", json={"body": "x"}).status_code == 403


def test_only_an_app_with_the_permission_writes_checks_within_the_limits(site, api, pull):
    note = {"path": "a.sql", "start_line": 1, "end_line": 1, "annotation_level": "warning", "message": "Look"}

    def create(headers, notes):
        output = {"title": "T", "summary": "S", "annotations": notes}
        run = {"name": "N", "head_sha": site.repository.head_of(pull), "conclusion": "success", "output": output}
        return api.post("/repos/acme/shop/check-runs", headers=headers, json=run).status_code

    person, app = {"Authorization": f"Bearer {site.github.personal_token('owner')}"}, bearer(site, checks="write")
    assert [create(person, []), create(bearer(site, contents="write"), [])] == [403, 403]
    assert [create(app, [note] * 51), create(app, [{**note, "title": "x" * 256}])] == [422, 422]
    assert create(app, [note] * 50) == 201


def test_a_forks_head_can_be_fetched_by_id_and_a_merge_closes_the_issue(site, pull, tmp_path):
    github, repository = site.github, site.repository
    github.open_pull(repository, "Theirs", None, "trunk", fork=github.fork(repository, "stranger"))
    older = github.push(repository, repository.pulls[-1], {"b": b"1"}).payload["pull_request"]["head"]
    github.push(repository, repository.pulls[-1], {"b": b"2"})
    assert older["repo"]["full_name"] == "stranger/shop"
    url = git_url(site)
    git("init", "--quiet", "copy", cwd=tmp_path)
    git("fetch", "--depth=1", url, older["sha"], cwd=tmp_path / "copy")
    assert git("show", "FETCH_HEAD:b", cwd=tmp_path / "copy") == b"1"

    assert github.merge(repository, pull).payload["pull_request"]["merged"]
    assert site.issue.state == "closed" and repository.git("show", "trunk:a.sql")


def test_hooks_see_a_push_and_can_spoil_an_answer_after_the_write(site, api):
    github, pushed = site.github, []
    token = github.actions_token(site.repository)
    github.before.append(lambda exchange: pushed.extend(exchange.pushed_refs))
    github.after.append(lambda exchange: Refusal(502, "Bad Gateway") if exchange.status == 201 else None)
    url = git_url(site)
    site.repository.git("push", url, "trunk:refs/heads/a", "trunk:refs/state/1")
    site.repository.allows_custom_refs = False

    with pytest.raises(GitError, match="declined"):
        site.repository.git("push", url, "trunk:refs/state/2")
    assert pushed == ["refs/heads/a", "refs/state/1", "refs/state/2"]
    answer = api.post(
        "/repos/acme/shop/issues/1/comments", headers={"Authorization": f"token {token}"}, json={"body": "x"}
    )
    assert (answer.status_code, site.issue.comments[0].author) == (502, "github-actions[bot]")


def test_a_push_is_refused_without_a_signature_and_when_it_is_behind_on_workflows(site):
    repository, workflow = site.repository, ".github/workflows/ci.yml"
    repository.commit("trunk", {workflow: b"1"})
    source, url = site.github.fork(repository, "owner"), git_url(site)
    source.commit("work", {"a": b""})

    repository.requires_signed_commits = True
    with pytest.raises(GitError, match="must have verified signatures"):
        source.git("push", url, "work")
    repository.requires_signed_commits = False
    repository.commit("trunk", {workflow: b"2"})
    with pytest.raises(GitError, match="without `workflows` permission"):
        source.git("push", url, "work")


def test_only_an_apps_commit_under_its_own_name_is_signed(site, api):
    tree, someone = site.repository.git("rev-parse", "trunk^{tree}"), {"name": "A", "email": "a@example.com"}
    app, person = bearer(site, contents="write"), {"Authorization": f"Bearer {site.github.personal_token('owner')}"}

    def is_signed(headers, **fields):
        made = api.post("/repos/acme/shop/git/commits", headers=headers, json={"tree": tree, "message": "M", **fields})
        return made.json()["verification"]["verified"]

    assert is_signed(app)
    assert not (is_signed(app, author=someone) or is_signed(app, committer=someone) or is_signed(person))
