"""The queue of rounds. This is the only module that imports arq, and so the only one that relies on its internals.

arq stores, runs and retries the jobs. Its public interface lacks three things, for which we use its Redis keys and
override `Worker.start_jobs`:

- `enqueue_job` cannot check our own keys for a duplicate in the transaction that adds the job.
- Its worker starts the oldest job first, so one busy repository would hold up all others.
- It marks a job as running for the job's whole time limit, so the job of a killed worker would wait for hours.

tests/app/test_arq_contract.py fails if a release of arq changes what this relies on.
"""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Container
from datetime import timedelta
from typing import Any, Literal

from arq import ArqRedis, Retry, Worker, func
from arq.constants import in_progress_key_prefix, job_key_prefix
from arq.jobs import serialize_job
from redis.asyncio import Redis

from app.round.request import RoundRequest
from app.service.job import QueuedJob
from app.service.scheduling import QueueEntry, job_id, next_in_turn
from app.service.store import REMEMBER, key

QUEUE_NAME = key("queue")
FUNCTION = "round"
# A review arrives as one event, and another for each of its notes.
SETTLE_SECONDS = 2.0
POLL_SECONDS = 0.2
_LAST_SERVED = key("served")

Added = Literal["queued", "joined", "duplicate"]
RunJob = Callable[[str, object], Awaitable[None]]
"""Takes a job's id and its stored JSON value. The job leaves the queue unless this raises `TryLater`."""

# One script, so that a delivery is never recorded without its job. It is also a single round trip.
_ADD = """
local queue, job, done, waiting = unpack(KEYS)
local id, body, due, lifetime = unpack(ARGV)
if redis.call('EXISTS', job, done) > 0 then return 'duplicate' end
if waiting then
    local other = redis.call('GET', waiting)
    if other and redis.call('ZSCORE', queue, other) then return 'joined' end
    redis.call('SET', waiting, id, 'EX', lifetime)
end
redis.call('SET', job, body, 'EX', lifetime)
redis.call('ZADD', queue, due, id)
return 'queued'
"""
# Since the queue was read, another worker may have started, finished or postponed the job.
_CLAIM = """
local queue, running, served = unpack(KEYS)
local id, repository, lane, now, long_ago, lease = unpack(ARGV)
local due = redis.call('ZSCORE', queue, id)
if not due or due / 1000 > tonumber(now) or not redis.call('SET', running, 1, 'NX', 'PX', lease) then return 0 end
redis.call('ZADD', served, now, repository, now, lane)
redis.call('ZREMRANGEBYSCORE', served, 0, long_ago)
return 1
"""


class TryLater(Exception):
    """Puts the running job back into the queue, to be due again after that many seconds."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


class Queue:
    def __init__(self, redis: Redis) -> None:
        self.redis = redis
        self._add = redis.register_script(_ADD)
        self._claim = redis.register_script(_CLAIM)

    async def add(self, job: QueuedJob) -> Added:
        """Queues the job, unless its delivery is known already.

        A job without a label joins another for the same issue or branch, if that one has not begun to read GitHub.
        """
        name, now = job_id(job), time.time()
        body = serialize_job(FUNCTION, (job.model_dump(mode="json"),), {}, None, int(now * 1000), serializer=encode)
        keys, due_at = [QUEUE_NAME, job_key_prefix + name, done_key(job)], now
        if job.request.labelling is None:
            keys.append(waiting_key(job.request))
            due_at += SETTLE_SECONDS
        answer = await self._add(keys, [name, body, int(due_at * 1000), int(REMEMBER.total_seconds())])
        added: Added = answer.decode()
        return added

    async def entries(self, known_to_run: Container[str] = ()) -> list[QueueEntry]:
        listed = await self.redis.zrange(QUEUE_NAME, 0, -1, withscores=True)
        due_at = {name.decode(): milliseconds / 1000 for name, milliseconds in listed}
        marks = await self.redis.mget([in_progress_key_prefix + name for name in due_at])
        return [
            QueueEntry.of(name, due_at[name], running=bool(mark) or name in known_to_run)
            for name, mark in zip(due_at, marks, strict=True)
        ]

    async def claim_next(self, known_to_run: Container[str], seconds: float) -> QueueEntry | None:
        """Marks the next job as running for that long, and sends its repository to the back of the line."""
        while True:
            entries = await self.entries(known_to_run)
            served = await self.redis.zrange(_LAST_SERVED, 0, -1, withscores=True)
            now = time.time()
            entry = next_in_turn(entries, {name.decode(): at for name, at in served}, now)
            if entry is None:
                return None
            keys = [QUEUE_NAME, in_progress_key_prefix + entry.id, _LAST_SERVED]
            times = [now, now - REMEMBER.total_seconds(), int(seconds * 1000)]
            if await self._claim(keys, [entry.id, entry.repository, entry.lane, *times]):
                return entry

    async def keep_claim(self, name: str, seconds: float) -> None:
        """Marks a running job as running for that long again."""
        await self.redis.set(in_progress_key_prefix + name, 1, px=timedelta(seconds=seconds))


class QueueWorker(Worker):
    """arq's worker, with our choice of the next job. A claim ends after `claim_seconds` unless `run` keeps it."""

    def __init__(self, queue: Queue, run: RunJob, *, at_once: int, claim_seconds: float) -> None:
        async def function(context: dict[str, Any], stored: object) -> None:
            try:
                await run(context["job_id"], stored)
            except TryLater as later:
                raise Retry(later.seconds) from None

        # arq drops a job without a word when its tries or its time run out, so both limits are left to `run`.
        super().__init__(
            [func(function, name=FUNCTION, max_tries=2**31)],  # type: ignore[arg-type]
            queue_name=QUEUE_NAME, redis_pool=ArqRedis(queue.redis.connection_pool), job_serializer=encode,
            job_deserializer=json.loads, max_jobs=at_once, job_timeout=REMEMBER, keep_result=0,
            poll_delay=POLL_SECONDS, handle_signals=False,
        )  # fmt: skip
        self._queue = queue
        self._claim_seconds = claim_seconds

    async def start_jobs(self, job_ids: list[bytes]) -> None:
        """arq calls this at each poll with the jobs that are due."""
        while job_ids and sum(not task.done() for task in self.tasks.values()) < self.max_jobs:
            # After a stall our claim on a job may have run out, and arq loses a job that it runs twice at once.
            entry = await self._queue.claim_next(self.tasks, self._claim_seconds)
            if entry is None:
                return
            self.tasks[entry.id] = asyncio.create_task(self.run_job(entry.id, round(entry.due_at * 1000)))

    async def hand_back_jobs(self) -> None:
        """Cancels the running jobs, which stay in the queue and are free for the next worker at once."""
        for task in self.tasks.values():
            task.cancel()
        await asyncio.gather(*self.tasks.values(), return_exceptions=True)


def done_key(job: QueuedJob) -> str:
    return key("done", job.delivery)


def waiting_key(request: RoundRequest) -> str:
    # A branch may be named like a number.
    return key("waiting", request.repository.id, f"push:{request.branch}" if request.branch else request.number)


def encode(value: dict[str, Any]) -> bytes:
    """Serialises for arq. Its default is pickle, with which whoever can write to Redis could run code in a worker."""
    return json.dumps(value, default=repr).encode()
