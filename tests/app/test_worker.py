import asyncio
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest
import redis

from app.demo.github.auth import INSTALLATION_ID
from app.github.models import RepositoryName
from app.round.request import Request
from app.round.settings import RoundSettings
from app.service import queue as queue_module
from app.service.private_redis import private_redis
from app.service.queue import QUEUE_NAME, Job, TryLater, open_queue
from app.service.worker import MAX_ATTEMPTS, RoundWorker
from harness.core.errors import QuerywrightError


def job(delivery, issue=1):
    repository = RepositoryName(id=1, full_name="acme/shop")
    request = Request(repository=repository, issue=issue, labeller="owner", title="T", body="")
    return Job(delivery=delivery, installation_id=1, request=request)


@asynccontextmanager
async def consuming(url, handle):
    async with open_queue(url) as queue:
        worker = asyncio.create_task(queue.consume(handle, at_once=4, longest_seconds=3600))
        try:
            yield queue
        finally:
            worker.cancel()
            with suppress(asyncio.CancelledError):
                await worker


async def drained(url):
    with redis.Redis.from_url(url) as client:
        while client.zcard(QUEUE_NAME):
            await asyncio.sleep(0.02)


def test_rounds_on_one_issue_take_turns_and_none_is_lost(redis_url, monkeypatch):
    monkeypatch.setattr(queue_module, "BUSY_SECONDS", 0.01)
    events, other_issue_ran = [], asyncio.Event()

    async def handle(taken, attempt):
        if taken.request.issue == 2:
            other_issue_ran.set()
        else:
            events.append(f"start {attempt}")
            await other_issue_ran.wait()
            await asyncio.sleep(0.3)
            events.append("end")
        return True

    async def run():
        async with consuming(redis_url, handle) as queue:
            for added in (job("a"), job("b"), job("c", issue=2)):
                await queue.add(added)
            await drained(redis_url)
            return await queue.add(job("a"))

    assert asyncio.run(run()) is False
    assert events == ["start 1", "end", "start 1", "end"]


def test_a_running_job_holds_only_a_short_lease_that_it_renews(redis_url, monkeypatch):
    monkeypatch.setattr(queue_module, "LEASE_SECONDS", 0.8)
    client, leases = redis.Redis.from_url(redis_url), []

    async def handle(*_):
        await asyncio.sleep(1)
        leases.extend(client.pttl(key) for key in ("arq:in-progress:a", "querywright:lock:1:1"))
        return True

    async def run():
        async with consuming(redis_url, handle) as queue:
            await queue.add(job("a"))
            await drained(redis_url)

    asyncio.run(run())

    assert len(leases) == 2 and all(0 < lease <= 800 for lease in leases)


def test_attempts_are_counted_and_an_unanswered_delivery_can_come_again(redis_url):
    attempts = []

    async def handle(_, attempt):
        attempts.append(attempt)
        if attempt == 1:
            raise TryLater(0.01)
        return False

    async def run():
        async with consuming(redis_url, handle) as queue:
            await queue.add(job("a"))
            await drained(redis_url)
        async with open_queue(redis_url) as queue:
            return await queue.add(job("a"))

    assert asyncio.run(run()) is True
    assert attempts == [1, 2]


def test_a_job_of_a_newer_format_is_left_in_the_queue(redis_url, caplog):
    async def run():
        async with consuming(redis_url, handle=None) as queue:
            await queue.add(job("a").model_copy(update={"version": 2}))
            while "left for a newer worker" not in caplog.text:
                await asyncio.sleep(0.02)

    asyncio.run(run())

    assert redis.Redis.from_url(redis_url).zcard(QUEUE_NAME) == 1


def test_a_worker_waits_for_redis_to_come_back(redis_url, monkeypatch, caplog):
    monkeypatch.setattr(queue_module, "BUSY_SECONDS", 0.01)
    socket, handled = Path(redis_url.removeprefix("unix://")), []

    async def handle(taken, _):
        handled.append(taken.delivery)
        return True

    async def run():
        async with consuming(redis_url, handle) as queue:
            for delivery in ("after an outage at the start", "after one while idle"):
                caplog.clear()
                with redis.Redis.from_url(redis_url) as client:
                    client.ping()
                    hidden = socket.rename(socket.with_name("hidden"))
                    client.client_kill_filter(_type="normal", skipme=True)
                while "Waiting for Redis" not in caplog.text:
                    await asyncio.sleep(0.02)
                hidden.rename(socket)
                await queue.add(job(delivery))
                await drained(redis_url)

    asyncio.run(run())

    assert len(handled) == 2


def test_the_private_redis_keeps_its_queue_and_is_not_shared(tmp_path):
    async def add(url):
        async with open_queue(url) as queue:
            return await queue.add(job("a"))

    with private_redis(tmp_path) as url:
        assert asyncio.run(add(url))
        with pytest.raises(QuerywrightError, match="Another server"), private_redis(tmp_path):
            pass
    with pytest.raises(QuerywrightError, match="Cannot use Redis"):
        asyncio.run(add(url))
    with private_redis(tmp_path) as url:
        assert not asyncio.run(add(url))


@pytest.fixture
def handle(site, model, monkeypatch):
    for name, value in site.github.environment.items():
        monkeypatch.setenv(name, value)
    queued = Job(delivery="a", installation_id=INSTALLATION_ID, request=site.request())
    return lambda attempt=1: asyncio.run(RoundWorker.load().handle(queued, attempt))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("OPENAI_API_KEY", "", "OPENAI_API_KEY is not set"),
        ("QUERYWRIGHT_MODEL", "", "QUERYWRIGHT_MODEL is not set"),
        ("QUERYWRIGHT_APP_ID", "", "QUERYWRIGHT_APP_ID is not"),
        ("QUERYWRIGHT_PRIVATE_KEY_FILE", "missing.pem", "Cannot read missing.pem"),
        ("QUERYWRIGHT_PRIVATE_KEY_FILE", __file__, "not an unencrypted RSA private key"),
        ("QUERYWRIGHT_PRIVATE_KEY_FILE", "-----BEGIN RSA PRIVATE KEY-----", "^A key was given where its path belongs"),
        ("QUERYWRIGHT_MAX_COST", "$1", "QUERYWRIGHT_MAX_COST is not usable"),
        ("GITHUB_API_URL", "ghe.example.com", "GITHUB_API_URL is not usable"),
    ],
)
def test_a_worker_with_a_bad_setting_does_not_start(handle, monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)

    with pytest.raises(QuerywrightError, match=message):
        RoundWorker.load()


@pytest.mark.parametrize(
    ("api_url", "server_url"),
    [
        ("", "https://github.com"),
        ("https://git.example.com/api/v3/", "https://git.example.com"),
        ("https://api.acme.ghe.com", "https://acme.ghe.com"),
    ],
)
def test_git_goes_to_the_same_github_as_the_api(monkeypatch, api_url, server_url):
    monkeypatch.setenv("GITHUB_API_URL", api_url)

    assert RoundSettings.load().server_url == server_url


def test_a_worker_serves_only_its_owners(site, handle, monkeypatch):
    monkeypatch.setenv("QUERYWRIGHT_OWNERS", "other, another")

    assert handle() is False
    assert not site.github.state.grants


def test_an_outage_puts_the_job_back_and_the_last_attempt_says_why(site, handle, respx_mock):
    respx_mock.get(path__regex="/shop$").respond(503)
    respx_mock.route(host="127.0.0.1").pass_through()

    with pytest.raises(TryLater):
        handle()
    assert not site.issue.comments
    assert handle(MAX_ATTEMPTS) is False
    assert "503" in site.status


def test_a_job_that_keeps_being_cut_off_ends_in_a_comment(site, handle, model):
    handle(MAX_ATTEMPTS + 1)

    assert "cut off 5 times" in site.status and not model.requests


def test_a_missing_permission_is_told_on_the_issue(site, handle, model):
    del site.github.state.app_permissions["contents"]

    handle()

    assert "Give the App write access to contents" in site.status and not model.requests
