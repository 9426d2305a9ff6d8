import asyncio
import time

import httpx
import pytest

from app.demo.github import GitHubStandIn, Refusal
from app.demo.github.state import BOT, StandInComment
from app.github import api
from app.github.api import GitHubError
from app.github.client import RepositoryClient


@pytest.fixture
def ask(site):
    async def run(question):
        async with site.credentials.grant({"issues": "write"}) as token:
            return await question(RepositoryClient(site.github.api_url, "acme/shop", token, BOT))

    return lambda question: asyncio.run(run(question))


@pytest.fixture
def fail(respx_mock):
    """Answers the first calls to a path with faults. All else reaches the stand-in."""

    def arrange(method, path, *faults):
        remaining = list(faults)

        def answer(request):
            fault = remaining.pop(0) if remaining else request
            if isinstance(fault, Exception):
                raise fault
            return fault() if callable(fault) else fault

        respx_mock.route(method=method, path__regex=path).mock(side_effect=answer)
        respx_mock.route(host="127.0.0.1").pass_through()
        return remaining

    return arrange


@pytest.fixture
def pauses(monkeypatch):
    taken, sleep = [], asyncio.sleep

    async def record(seconds):
        if seconds > 1:
            taken.append(seconds)
        await sleep(0 if seconds > 1 else seconds)

    monkeypatch.setattr(api.asyncio, "sleep", record)
    return taken


@pytest.mark.parametrize("path", ["/shop$", "/access_tokens$"])
def test_passing_faults_are_retried(ask, fail, path):
    left = fail("POST" if "token" in path else "GET", path, httpx.Response(503), httpx.ConnectError("reset"))

    assert ask(RepositoryClient.repository).default_branch == "trunk"
    assert not left


@pytest.mark.parametrize(
    ("status", "headers", "pause"),
    [(403, {"retry-after": "17"}, 17), (429, {}, 60), (403, {}, 60), (403, {"x-ratelimit-remaining": "0"}, 90)],
)
def test_rate_limits_are_waited_out(ask, fail, pauses, status, headers, pause):
    headers = {**headers, "x-ratelimit-reset": str(int(time.time()) + 90)}
    fail("GET", "/shop$", httpx.Response(status, headers=headers, json={"message": "secondary rate limit"}))

    ask(RepositoryClient.repository)

    assert pauses == [pytest.approx(pause, rel=0.2)]


def test_a_token_that_was_replaced_is_revoked_too(site, ask, fail):
    fail("GET", "/shop$", *[httpx.Response(401)] * 3)

    ask(RepositoryClient.repository)

    assert [grant.revoked for grant in site.github.state.grants.values()] == [True, True]


def test_a_lasting_refusal_is_not_retried_and_names_its_cause(ask, fail):
    refusal = {"message": "Validation Failed", "errors": [{"field": "body", "code": "invalid"}, "Try less"]}
    fail("POST", "/comments$", httpx.Response(422, json=refusal))

    with pytest.raises(GitHubError, match=r"422 \(Validation Failed: body invalid: Try less\)"):
        ask(lambda client: client.put_comment(1, "mark", "mark"))


def test_a_comment_whose_answer_was_lost_is_not_posted_twice(site, ask, fail):
    def lands_but_fails():
        site.issue.comments.append(StandInComment(1, BOT, ["mark"]))
        return httpx.Response(502)

    fail("POST", "/comments$", lands_but_fails)

    ask(lambda client: client.put_comment(1, "mark", "mark and more"))

    assert site.status == "mark and more"


def test_a_page_that_is_not_githubs_names_the_setting(ask, fail):
    fail("GET", "/shop$", httpx.Response(200, text="<html>Sign in</html>"))

    with pytest.raises(GitHubError, match="Check GITHUB_API_URL"):
        ask(RepositoryClient.repository)


def test_a_long_list_is_read_whole_although_a_later_page_fails_once(site, ask):
    site.issue.comments += [StandInComment(number, "owner", ["Hello"]) for number in range(250)]
    refusals = [Refusal(502, "Bad Gateway")]
    site.github.before.append(lambda call: refusals.pop() if refusals and call.query.get("page") == "2" else None)

    assert [comment.id for comment in ask(lambda client: client.comments(1))] == list(range(250))
    assert not refusals


def test_the_token_does_not_follow_a_list_to_another_server(ask, fail, tmp_path):
    with GitHubStandIn(tmp_path / "other") as other:
        asked = []
        other.before.append(asked.append)
        link = f'<{other.api_url}/repos/acme/shop/issues/1/comments?page=2>; rel="next"'
        fail("GET", "/comments", httpx.Response(200, json=[], headers={"Link": link}))

        assert ask(lambda client: client.comments(1)) == []

    assert not asked
