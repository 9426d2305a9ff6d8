"""The queue of rounds. Only this module knows arq."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import Any, Literal

from arq import ArqRedis, Retry, Worker, func
from arq.constants import in_progress_key_prefix
from pydantic import ValidationError
from redis.asyncio import BlockingConnectionPool
from redis.asyncio.lock import Lock
from redis.asyncio.retry import Retry as Reconnect
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import RedisError

from app.round.request import Request
from harness.core.errors import QuerywrightError
from harness.core.records import Record
from harness.core.text import one_line

QUEUE_NAME = "querywright:queue"
LEASE_SECONDS = 30.0
BUSY_SECONDS = 5.0
_FUNCTION = "round"
# Longer than GitHub offers to redeliver.
_REMEMBER = timedelta(days=30)
_REDIS_SECONDS = 3
_POLL_SECONDS = 0.2
_UNREADABLE_SECONDS = 60

log = logging.getLogger(__name__)


class Job(Record):
    version: Literal[1] = 1
    delivery: str
    installation_id: int
    request: Request


class TryLater(Exception):
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


Handler = Callable[[Job, int], Awaitable[bool]]
"""Takes a job and the number of this attempt. Returns whether a redelivery should be ignored."""


class Queue:
    def __init__(self, redis: ArqRedis) -> None:
        self._redis = redis

    async def add(self, job: Job) -> bool:
        """False if that delivery is already waiting, running or done. Its id is recorded with the job, atomically."""
        if await self._redis.exists(_key("done", job.delivery)):
            return False
        payload = job.model_dump(mode="json")
        return await self._redis.enqueue_job(_FUNCTION, payload, _job_id=job.delivery, _expires=_REMEMBER) is not None

    async def ping(self) -> None:
        await self._redis.ping()

    async def consume(self, handle: Handler, *, at_once: int, longest_seconds: float) -> None:
        """Work until cancelled. Jobs that are cut off stay in the queue."""

        async def run(_: dict[str, Any], payload: object) -> None:
            try:
                await self._run(_read(payload), handle)
            except TryLater as later:
                raise Retry(later.seconds) from None
            except RedisError:
                raise Retry(BUSY_SECONDS) from None

        # arq would drop a job without a word once its tries ran out, so attempts are counted here instead.
        worker = _PatientWorker(
            [func(run, name=_FUNCTION, max_tries=2**31)],  # type: ignore[arg-type]
            queue_name=QUEUE_NAME, redis_pool=self._redis, job_serializer=_encode, job_deserializer=json.loads,
            max_jobs=at_once, job_timeout=longest_seconds, keep_result=0, poll_delay=_POLL_SECONDS,
            handle_signals=False,
        )  # fmt: skip
        try:
            await worker.main()
        finally:
            for task in worker.tasks.values():
                task.cancel()
            await asyncio.gather(*worker.tasks.values(), return_exceptions=True)

    async def _run(self, job: Job, handle: Handler) -> None:
        done, attempts = _key("done", job.delivery), _key("attempts", job.delivery)
        async with self._lease(job):
            if await self._redis.exists(done):
                return
            attempt = await self._redis.incr(attempts)
            await self._redis.expire(attempts, _REMEMBER)
            if await handle(job, attempt):
                await self._redis.set(done, 1, ex=_REMEMBER)
            await self._redis.delete(attempts)

    @asynccontextmanager
    async def _lease(self, job: Job) -> AsyncIterator[None]:
        """One round an issue at a time. If the worker dies, the issue and the job are free again within the lease."""
        # arq marks a job as running for its whole timeout, which is hours.
        running = in_progress_key_prefix + job.delivery
        await self._redis.pexpire(running, timedelta(seconds=LEASE_SECONDS))
        name = _key("lock", f"{job.request.repository.id}:{job.request.issue}")
        lock = Lock(self._redis, name, timeout=LEASE_SECONDS, blocking=False, thread_local=False)
        if not await lock.acquire():
            raise TryLater(BUSY_SECONDS)

        async def renew() -> None:
            while True:
                await asyncio.sleep(LEASE_SECONDS / 4)
                with suppress(RedisError):
                    await self._redis.set(running, 1, px=timedelta(seconds=LEASE_SECONDS))
                    # Taken anew if it ran out while Redis was away.
                    await (lock.reacquire() if await lock.owned() else lock.acquire())

        heartbeat = asyncio.create_task(renew())
        try:
            yield
        finally:
            heartbeat.cancel()
            with suppress(RedisError):
                await lock.release()


class _PatientWorker(Worker):
    """Outlasts a restart of Redis, which ends arq's own worker along with its running jobs."""

    async def main(self) -> None:
        while True:
            try:
                await super().main()
            except RedisError as error:
                log.warning("Waiting for Redis: %s", error)
                await asyncio.sleep(BUSY_SECONDS)

    async def start_jobs(self, job_ids: list[bytes]) -> None:
        try:
            await super().start_jobs(job_ids)
        except RedisError:
            self._release_sem_dec_counter_on_complete()  # The slot that it had taken for the job.
            raise


@asynccontextmanager
async def open_queue(url: str) -> AsyncIterator[Queue]:
    try:
        # One immediate retry replaces a connection that a restart of Redis left dead.
        pool = BlockingConnectionPool.from_url(
            url, timeout=_REDIS_SECONDS, socket_timeout=_REDIS_SECONDS, socket_connect_timeout=_REDIS_SECONDS,
            retry=Reconnect(NoBackoff(), 1), retry_on_error=[RedisConnectionError],
        )  # fmt: skip
    except ValueError:
        raise QuerywrightError(
            "QUERYWRIGHT_REDIS_URL is not a Redis URL. Write it as redis://:PASSWORD@HOST:6379/0."
        ) from None
    queue = Queue(ArqRedis(pool, job_serializer=_encode, job_deserializer=json.loads, default_queue_name=QUEUE_NAME))
    try:
        try:
            await queue.ping()
        except RedisError as error:
            raise QuerywrightError(
                f"Cannot use Redis ({one_line(str(error))}). Start it, or correct QUERYWRIGHT_REDIS_URL."
            ) from None
        yield queue
    finally:
        await pool.disconnect()


def _read(payload: object) -> Job:
    try:
        return Job.model_validate(payload)
    except ValidationError:
        log.error("A job has a format that this version cannot read. It is left for a newer worker.")
        raise TryLater(_UNREADABLE_SECONDS) from None


def _key(kind: str, name: str) -> str:
    return f"querywright:{kind}:{name}"


def _encode(value: dict[str, Any]) -> bytes:
    """JSON, because whoever can write a pickle to Redis can run code in the worker. Results may be exceptions."""
    return json.dumps(value, default=repr).encode()
