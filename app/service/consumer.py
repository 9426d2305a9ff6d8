"""Runs the queue's jobs with arq: in turn, under a lease, and until each has had its answer."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import structlog
from arq import ArqRedis, Retry, Worker, func
from arq.constants import in_progress_key_prefix
from pydantic import ValidationError
from redis.asyncio import Redis
from redis.exceptions import RedisError

from app.service import lease
from app.service.job import Job
from app.service.queue import FUNCTION, QUEUE_NAME, Queue, done_key, encode, waiting_key
from app.service.store import REMEMBER, key, patiently

BUSY_SECONDS = 1.0
POLL_SECONDS = 0.2
_UNREADABLE_SECONDS = 60

log = structlog.get_logger()


class TryLater(Exception):
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


@dataclass(frozen=True)
class Earlier:
    """What became of a job's earlier attempts."""

    cut_off: int = 0
    postponed: int = 0


Handler = Callable[[Job, Earlier], Awaitable[bool]]
"""Returns whether a redelivery should be ignored, or raises `TryLater`."""


async def consume(queue: Queue, handle: Handler, *, at_once: int) -> None:
    """Work until cancelled. Jobs that are still running then are free for the next worker at once."""
    worker = _Worker(queue, handle, at_once)
    try:
        while True:
            try:
                await worker.main()
            except RedisError as error:  # Also from a Redis that answers, but is full or read-only.
                log.warning("redis_failed", cause=str(error))
            await patiently(queue.redis.ping)
            await lease.let_holders_renew()
    finally:
        for task in worker.tasks.values():
            task.cancel()
        await asyncio.gather(*worker.tasks.values(), return_exceptions=True)


class _Worker(Worker):
    def __init__(self, queue: Queue, handle: Handler, at_once: int) -> None:
        # arq drops a job without a word when its tries or its time run out, so both limits are the handler's.
        super().__init__(
            [func(self._run, name=FUNCTION, max_tries=2**31)],  # type: ignore[arg-type]
            queue_name=QUEUE_NAME, redis_pool=ArqRedis(queue.redis.connection_pool), job_serializer=encode,
            job_deserializer=json.loads, max_jobs=at_once, job_timeout=REMEMBER, keep_result=0,
            poll_delay=POLL_SECONDS, handle_signals=False,
        )  # fmt: skip
        self._queue = queue
        self._handle = handle

    async def start_jobs(self, job_ids: list[bytes]) -> None:
        """arq would start the oldest jobs, and mark them for so long that a killed worker's job waited for hours."""
        while job_ids and sum(not task.done() for task in self.tasks.values()) < self.max_jobs:
            # After a stall the mark of a job of our own may have run out, and arq loses one that it runs twice at once.
            entry = await self._queue.claim_next(self.tasks, lease.LEASE_SECONDS)
            if entry is None:
                return
            self.tasks[entry.id] = asyncio.create_task(self.run_job(entry.id, round(entry.due_at * 1000)))

    async def _run(self, context: dict[str, Any], stored: object) -> None:
        try:
            job = Job.model_validate(stored)
        except ValidationError:
            log.error("unreadable_job", job=context["job_id"], remedy="It is left for a newer worker.")
            raise Retry(_UNREADABLE_SECONDS) from None
        request = job.request
        structlog.contextvars.bind_contextvars(
            delivery=job.delivery, repository=request.repository.full_name, number=request.number
        )
        try:
            async with lease.lease(self.pool, request, in_progress_key_prefix + context["job_id"]):
                await _attempt(self.pool, job, self._handle)
        except TryLater as later:
            raise Retry(later.seconds) from None
        except (lease.Taken, RedisError):
            raise Retry(BUSY_SECONDS) from None


async def _attempt(redis: Redis, job: Job, handle: Handler) -> None:
    if job.request.labelling is None:
        # What happens on GitHub from here on may be missed by this round, and so needs a job of its own.
        await redis.delete(waiting_key(job.request))
    if await redis.exists(done_key(job)):
        return
    started, postponed = key("attempts", job.delivery), key("postponed", job.delivery)
    postponements = int(await redis.get(postponed) or 0)
    earlier = Earlier(cut_off=await _count(redis, started) - 1 - postponements, postponed=postponements)
    try:
        answered = await handle(job, earlier)
    except TryLater:
        await _count(redis, postponed)
        raise
    except asyncio.CancelledError:
        log.info("handed_over")
        with suppress(RedisError):  # A deployment is not the job's fault.
            await _count(redis, started, -1)
        raise
    if answered:
        await patiently(lambda: redis.set(done_key(job), 1, ex=REMEMBER))
    await redis.delete(started, postponed)


async def _count(redis: Redis, name: str, step: int = 1) -> int:
    count = await redis.incrby(name, step)
    await redis.expire(name, REMEMBER)
    return int(count)
