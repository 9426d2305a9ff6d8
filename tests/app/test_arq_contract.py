"""What app/service/queue.py assumes of arq's internals, each held against arq's own public behaviour."""

import asyncio
import json
import re
from pathlib import Path

import pytest
from arq import ArqRedis, Worker, func
from arq.jobs import Job, JobStatus

import app
from app.service import queue as queue_module
from app.service.queue import FUNCTION, QUEUE_NAME, Queue, QueueWorker, TryLater, encode
from app.service.scheduling import job_id
from app.service.store import REMEMBER, open_redis
from tests.app.test_queue import drained, label

JOB = label("a")
ID, STORED = job_id(JOB), JOB.model_dump(mode="json")


@pytest.fixture
def with_arq(redis_url, monkeypatch):
    """Runs a scenario with our queue and with arq's own client, on one Redis."""
    monkeypatch.setattr(queue_module, "POLL_SECONDS", 0.01)

    async def run(scenario):
        async with open_redis(redis_url) as redis:
            arq = ArqRedis(redis.connection_pool, job_serializer=encode, default_queue_name=QUEUE_NAME)
            await scenario(Queue(redis), arq)

    return lambda scenario: asyncio.run(run(scenario))


async def status(arq):
    return await Job(ID, arq, QUEUE_NAME).status()


def test_only_the_queue_imports_arq():
    root = Path(app.__file__).parent
    users = [file for file in root.rglob("*.py") if re.search(r"^\s*(from|import) arq\b", file.read_text(), re.M)]

    assert users == [root / "service/queue.py"]


def test_a_job_is_stored_as_arq_would_store_it(with_arq):
    async def take_contents(redis):
        (body,) = [name for name in await redis.keys() if name != QUEUE_NAME.encode()]
        fields = json.loads(await redis.get(body))
        listed = [(name, due - fields["et"]) for name, due in await redis.zrange(QUEUE_NAME, 0, -1, withscores=True)]
        await redis.flushdb()
        return body, {**fields, "et": None}, listed

    async def scenario(queue, arq):
        await queue.add(JOB)
        ours = await take_contents(queue.redis)
        await arq.enqueue_job(FUNCTION, STORED, _job_id=ID, _expires=REMEMBER)

        assert ours == await take_contents(queue.redis)

    with_arq(scenario)


def test_arq_takes_our_claim_for_a_running_job_and_we_take_its_claim_for_one(with_arq):
    async def scenario(queue, arq):
        await queue.add(JOB)
        assert await status(arq) == JobStatus.queued
        await queue.claim_next((), 3600)
        assert await status(arq) == JobStatus.in_progress
        await queue.redis.flushdb()
        await queue.keep_claim(ID, 3600)
        assert await status(arq) == JobStatus.in_progress
        await queue.redis.flushdb()

        seen = []

        async def function(_, stored):
            seen.append((stored, [entry.running for entry in await queue.entries()], await queue.claim_next((), 1)))

        await queue.add(JOB)
        await Worker(
            [func(function, name=FUNCTION)], redis_pool=arq, queue_name=QUEUE_NAME, job_serializer=encode,
            job_deserializer=json.loads, burst=True, poll_delay=0.01, handle_signals=False,
        ).main()  # fmt: skip
        assert seen == [(STORED, [True], None)]

    with_arq(scenario)


def test_arq_lets_us_claim_each_attempt_and_clears_the_claim_after_it(with_arq):
    claim_seconds, attempts = 3600, []

    async def scenario(queue, arq):
        async def run(name, stored):
            # arq's own claim would last for the job's time limit, which is many days.
            lifetimes = [await queue.redis.ttl(claim) for claim in await queue.redis.keys("arq:in-progress:*")]
            attempts.append((name, stored, [0 < seconds <= claim_seconds for seconds in lifetimes]))
            if len(attempts) == 1:
                raise TryLater(0.01)

        await queue.add(JOB)
        worker = QueueWorker(queue, run, at_once=1, claim_seconds=claim_seconds)
        tasks = [asyncio.create_task(worker.main()), asyncio.create_task(drained(queue))]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        await worker.hand_back_jobs()
        assert await queue.redis.keys("arq:*") == []

    with_arq(scenario)

    assert attempts == [(ID, STORED, [True])] * 2
