"""The Redis that `serve` starts for itself."""

import asyncio
import resource
import time

import psutil
import pytest
import redis
from structlog.testing import capture_logs

from app.service import private_redis as module
from app.service.private_redis import private_redis
from app.service.store import open_redis
from harness.core.errors import QuerywrightError


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(module, "RESTART_SECONDS", 0.01)


@pytest.fixture
def lines():
    with capture_logs() as captured:
        yield captured


def await_event(lines, event):
    while not any(line["event"] == event for line in lines):
        time.sleep(0.01)


def server_of(client):
    return psutil.Process(client.info()["process_id"])


def test_it_keeps_its_data_and_is_not_shared(tmp_path):
    async def add(url):
        async with open_redis(url) as connection:
            return await connection.incr("jobs")

    with private_redis(tmp_path) as url:
        assert asyncio.run(add(url)) == 1
        with pytest.raises(QuerywrightError, match="Another server"), private_redis(tmp_path):
            pass
    with pytest.raises(QuerywrightError, match="Cannot use Redis"):
        asyncio.run(add(url))
    with private_redis(tmp_path) as url:
        assert asyncio.run(add(url)) == 2


def fill_the_disk(client):
    """A limit on its files' size makes a write fail half-way, as a full disk does."""
    server_of(client).rlimit(resource.RLIMIT_CORE, (0, 0))
    server_of(client).rlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    with pytest.raises(redis.ConnectionError):
        client.set("refused", "x" * 10_000)


@pytest.mark.parametrize("death", [fill_the_disk, lambda client: server_of(client).kill()], ids=["full", "killed"])
def test_it_comes_back_with_all_that_it_confirmed(tmp_path, lines, death):
    with private_redis(tmp_path) as url, redis.from_url(url) as client:
        for number in (1, 2):
            assert client.incr("confirmed") == number
            lines.clear()
            death(client)
            await_event(lines, "redis_restarted")
            client.connection_pool.disconnect()
        assert client.mget("confirmed", "refused") == [b"2", None]
        last = server_of(client)

    assert lines[0]["event"] == "redis_ended" and not last.is_running()


def test_it_is_tried_until_it_can_start(tmp_path, lines):
    data, aside = tmp_path / "queue", tmp_path / "aside"
    with private_redis(data) as url, redis.from_url(url) as client:
        client.set("job", 1)
        data.rename(aside)
        server_of(client).kill()
        await_event(lines, "redis_not_restarted")
        aside.rename(data)
        await_event(lines, "redis_restarted")
        client.connection_pool.disconnect()

        assert client.get("job") == b"1"
