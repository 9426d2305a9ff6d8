"""The daily cap, on a real Redis."""

import asyncio
from datetime import date

import pytest
from redis.exceptions import ConnectionError as RedisConnectionError
from structlog.testing import capture_logs

from app.service import purse, store
from app.service.purse import DailyPurse, WorkerSpend, spent_today
from app.service.store import open_redis


@pytest.fixture
def with_redis(redis_url, monkeypatch):
    monkeypatch.setattr(purse, "today", lambda: date(2026, 1, 1))
    monkeypatch.setattr(purse, "RESTATE_SECONDS", 0.01)
    monkeypatch.setattr(store, "RECONNECT_SECONDS", 0.01)

    async def run(scenario):
        async with open_redis(redis_url) as redis:
            await scenario(redis)

    return lambda scenario: asyncio.run(run(scenario))


def test_rounds_at_once_cannot_take_more_than_the_day_allows(with_redis, monkeypatch):
    async def scenario(redis):
        def new_purse(repository=1):
            return DailyPurse(redis, repository, cap=2500.25)

        purses = [new_purse() for _ in range(20)]
        given = await asyncio.gather(*(each.take(1000) for each in purses))
        assert sorted(given) == [0] * 17 + [500.25, 1000, 1000]
        purses = [each for each, dollars in zip(purses, given, strict=True) if dollars]
        assert await new_purse(repository=2).take(0.1) == 0.1

        await purses[0].give_back(0.3)
        await purses[1].give_back(-0.1)
        assert await new_purse().take(1) == 0.2
        await purses[1].give_back(-0.1)
        assert await new_purse().take(1) == 0

        monkeypatch.setattr(purse, "today", lambda: date(2026, 1, 2))
        await purses[2].give_back(5)
        assert await new_purse().take(3000) == 2500.25

    with_redis(scenario)


def test_a_round_that_ends_after_redis_was_emptied_counts_with_what_it_spent(with_redis):
    async def scenario(redis):
        running = DailyPurse(redis, 1, cap=5)
        await running.take(1)
        await redis.flushall()
        await running.give_back(0.75)
        assert await spent_today(redis) == 0.25

        await redis.delete("querywright:spend:2026-01-01")
        await running.give_back(10)
        assert await spent_today(redis) == 0
        assert all([await redis.ttl(name) > 0 for name in await redis.keys()])

    with_redis(scenario)


def test_each_worker_puts_back_what_redis_lost_and_says_so(with_redis):
    async def scenario(redis):
        busy, idle = WorkerSpend(), WorkerSpend()
        await DailyPurse(redis, 1, 5, busy).take(2)
        await DailyPurse(redis, 1, 5, idle).take(2.5)
        await redis.flushall()
        restating = asyncio.create_task(idle.keep_restating(redis))
        while not await spent_today(redis):
            await asyncio.sleep(0.01)

        assert await DailyPurse(redis, 1, 5, busy).take(1) == 0.5
        restating.cancel()

    with capture_logs() as lines:
        with_redis(scenario)

    assert sorted((line["event"], line["dollars"]) for line in lines) == [
        ("spend_restored", 2),
        ("spend_restored", 2.5),
    ]


@pytest.mark.parametrize("arrives", [True, False], ids=["answer lost", "command lost"])
def test_a_write_that_fails_is_counted_once_in_the_end(with_redis, arrives):
    async def scenario(redis):
        def fail_once():
            async def failing(*arguments):
                del redis.evalsha
                if arrives:
                    await redis.evalsha(*arguments)
                raise RedisConnectionError

            redis.evalsha = failing

        worker = WorkerSpend()
        first = DailyPurse(redis, 1, 5, worker)
        await first.take(1)
        fail_once()
        assert await first.take(2) == 2
        fail_once()
        await first.give_back(-0.5)

        assert await DailyPurse(redis, 1, 5, worker).take(5) == 1.5

    with_redis(scenario)


def test_a_sum_that_no_living_worker_remembers_stays(with_redis):
    async def scenario(redis):
        await redis.zadd("querywright:spend:2026-01-01", {"1": 999_999_998_123_456})
        assert await DailyPurse(redis, 1, cap=10**9).take(5) == 1.876544

    with_redis(scenario)
