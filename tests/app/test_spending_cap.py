"""The daily cap, on a real Redis."""

import asyncio
from datetime import date

import pytest
from redis.exceptions import ConnectionError as RedisConnectionError
from structlog.testing import capture_logs

from app.service import spending_cap, store
from app.service.spending_cap import DailySpendingCap, WorkerSpend, spent_today
from app.service.store import open_redis


@pytest.fixture
def with_redis(redis_url, monkeypatch):
    monkeypatch.setattr(spending_cap, "today", lambda: date(2026, 1, 1))
    monkeypatch.setattr(spending_cap, "RESTATE_SECONDS", 0.01)
    monkeypatch.setattr(store, "RECONNECT_SECONDS", 0.01)

    async def run(scenario):
        async with open_redis(redis_url) as redis:
            await scenario(redis)

    return lambda scenario: asyncio.run(run(scenario))


def test_rounds_at_once_cannot_take_more_than_the_day_allows(with_redis, monkeypatch):
    async def scenario(redis):
        def new_cap(repository=1):
            return DailySpendingCap(redis, repository, cap=2500.25)

        caps = [new_cap() for _ in range(20)]
        given = await asyncio.gather(*(each.reserve(1000) for each in caps))
        assert sorted(given) == [0] * 17 + [500.25, 1000, 1000]
        caps = [each for each, dollars in zip(caps, given, strict=True) if dollars]
        assert await new_cap(repository=2).reserve(0.1) == 0.1

        await caps[0].release(0.3)
        await caps[1].release(-0.1)
        assert await new_cap().reserve(1) == 0.2
        await caps[1].release(-0.1)
        assert await new_cap().reserve(1) == 0

        monkeypatch.setattr(spending_cap, "today", lambda: date(2026, 1, 2))
        await caps[2].release(5)
        assert await new_cap().reserve(3000) == 2500.25

    with_redis(scenario)


def test_a_round_that_ends_after_redis_was_emptied_counts_with_what_it_spent(with_redis):
    async def scenario(redis):
        running = DailySpendingCap(redis, 1, cap=5)
        await running.reserve(1)
        await redis.flushall()
        await running.release(0.75)
        assert await spent_today(redis) == 0.25

        await redis.delete("querywright:spend:2026-01-01")
        await running.release(10)
        assert await spent_today(redis) == 0
        assert all([await redis.ttl(name) > 0 for name in await redis.keys()])

    with_redis(scenario)


def test_each_worker_puts_back_what_redis_lost_and_says_so(with_redis):
    async def scenario(redis):
        busy, idle = WorkerSpend(), WorkerSpend()
        await DailySpendingCap(redis, 1, 5, busy).reserve(2)
        await DailySpendingCap(redis, 1, 5, idle).reserve(2.5)
        await redis.flushall()
        restating = asyncio.create_task(idle.keep_restating(redis))
        while not await spent_today(redis):
            await asyncio.sleep(0.01)

        assert await DailySpendingCap(redis, 1, 5, busy).reserve(1) == 0.5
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
        first = DailySpendingCap(redis, 1, 5, worker)
        await first.reserve(1)
        fail_once()
        assert await first.reserve(2) == 2
        fail_once()
        await first.release(-0.5)

        assert await DailySpendingCap(redis, 1, 5, worker).reserve(5) == 1.5

    with_redis(scenario)


def test_a_sum_that_no_living_worker_remembers_stays(with_redis):
    async def scenario(redis):
        await redis.zadd("querywright:spend:2026-01-01", {"1": 999_999_998_123_456})
        assert await DailySpendingCap(redis, 1, cap=10**9).reserve(5) == 1.876544

    with_redis(scenario)
