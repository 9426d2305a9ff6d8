"""The other tests mean little unless the stand-in refuses what GitHub refuses."""

import asyncio
import time

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from app.demo.github.auth import APP_ID, app_key
from app.github.api import GitHubError
from app.github.clone import Clone, Identity


@pytest.fixture
def api(site):
    with httpx.Client(base_url=site.github.api_url, trust_env=False) as client:
        yield client


def bearer(site, **permissions):
    return {"Authorization": f"Bearer {asyncio.run(site.credentials.mint(permissions)).token}"}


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


@pytest.mark.parametrize(("level", "refusal"), [("read", "403"), ("write", "without workflows permission")])
def test_a_push_needs_the_right_permissions(site, tmp_path, level, refusal):
    async def push_a_workflow():
        async with site.credentials.grant({"contents": level}) as token:
            clone = await Clone.create(tmp_path / "clone", f"{site.github.url}/acme/shop.git")
            base = await clone.fetch(token, "trunk")
            tree = await clone.patched_tree(base, b"--- /dev/null\n+++ b/.github/workflows/ci.yml\n@@ -0,0 +1 @@\n+a\n")
            await clone.push(token, await clone.commit(tree, base, "CI", Identity("a", "a@example.com")), "ci")

    with pytest.raises(GitHubError, match=refusal):
        asyncio.run(push_a_workflow())
