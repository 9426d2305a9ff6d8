"""Runs each queued job under a lease, counts its attempts, and records its delivery as answered."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import structlog
from pydantic import ValidationError
from redis.asyncio import Redis
from redis.exceptions import RedisError

from app.service import lease
from app.service.job import QueuedJob
from app.service.queue import Queue, QueueWorker, TryLater, done_key, waiting_key
from app.service.store import REMEMBER, key, retry_until_reachable

BUSY_SECONDS = 1.0
_UNREADABLE_SECONDS = 60

log = structlog.get_logger()


@dataclass(frozen=True)
class EarlierAttempts:
    """How many of a job's earlier attempts died with their worker, and how many were postponed."""

    cut_off: int = 0
    postponed: int = 0


JobHandler = Callable[[QueuedJob, EarlierAttempts], Awaitable[bool]]
"""Runs a job. Returns whether it was answered, so that a redelivery is ignored, or raises `TryLater`."""


async def consume(queue: Queue, handle: JobHandler, *, at_once: int) -> None:
    """Work until cancelled. Jobs that are still running then are free for the next worker at once."""
    worker = QueueWorker(queue, partial(_run, queue, handle), at_once=at_once, claim_seconds=lease.LEASE_SECONDS)
    try:
        while True:
            try:
                await worker.main()
            except RedisError as error:  # Also from a Redis that answers, but is full or read-only.
                log.warning("redis_failed", cause=str(error))
            await retry_until_reachable(queue.redis.ping)
            await lease.let_holders_renew()
    finally:
        await worker.hand_back_jobs()


async def _run(queue: Queue, handle: JobHandler, job_id: str, stored: object) -> None:
    try:
        job = QueuedJob.model_validate(stored)
    except ValidationError:
        log.error("unreadable_job", job=job_id, remedy="It is left for a newer worker.")
        raise TryLater(_UNREADABLE_SECONDS) from None
    request = job.request
    structlog.contextvars.bind_contextvars(
        delivery=job.delivery, repository=request.repository.full_name, number=request.number
    )
    try:
        async with lease.lease(queue.redis, request, partial(queue.keep_claim, job_id)):
            await _attempt(queue.redis, job, handle)
    except (lease.LeaseTaken, RedisError):
        raise TryLater(BUSY_SECONDS) from None


async def _attempt(redis: Redis, job: QueuedJob, handle: JobHandler) -> None:
    if job.request.labelling is None:
        # What happens on GitHub from here on may be missed by this round, and so needs a job of its own.
        await redis.delete(waiting_key(job.request))
    if await redis.exists(done_key(job)):
        return
    started, postponed = key("attempts", job.delivery), key("postponed", job.delivery)
    postponements = int(await redis.get(postponed) or 0)
    earlier = EarlierAttempts(cut_off=await _count(redis, started) - 1 - postponements, postponed=postponements)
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
        await retry_until_reachable(lambda: redis.set(done_key(job), 1, ex=REMEMBER))
    await redis.delete(started, postponed)


async def _count(redis: Redis, name: str, step: int = 1) -> int:
    count = await redis.incrby(name, step)
    await redis.expire(name, REMEMBER)
    return int(count)
