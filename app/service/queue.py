"""The queue of rounds, in arq's layout. Only this module and the consumer know arq."""

import json
import time
from collections.abc import Container
from typing import Any, Literal

from arq.constants import in_progress_key_prefix, job_key_prefix
from arq.jobs import serialize_job
from redis.asyncio import Redis

from app.round.request import Request
from app.service.job import Job
from app.service.store import REMEMBER, key
from app.service.turns import Entry, job_id, next_in_turn

QUEUE_NAME = key("queue")
FUNCTION = "round"
# A review arrives as one event, and another for each of its notes.
SETTLE_SECONDS = 2.0
_LAST_SERVED = key("served")

Added = Literal["queued", "joined", "duplicate"]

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


class Queue:
    def __init__(self, redis: Redis) -> None:
        self.redis = redis
        self._add = redis.register_script(_ADD)
        self._claim = redis.register_script(_CLAIM)

    async def add(self, job: Job) -> Added:
        """A wake-up joins one that waits for the same number or branch, unless that has begun to read GitHub."""
        name, now = job_id(job), time.time()
        body = serialize_job(FUNCTION, (job.model_dump(mode="json"),), {}, None, int(now * 1000), serializer=encode)
        keys, due_at = [QUEUE_NAME, job_key_prefix + name, done_key(job)], now
        if job.request.labelling is None:
            keys.append(waiting_key(job.request))
            due_at += SETTLE_SECONDS
        answer = await self._add(keys, [name, body, int(due_at * 1000), int(REMEMBER.total_seconds())])
        added: Added = answer.decode()
        return added

    async def entries(self, known_to_run: Container[str] = ()) -> list[Entry]:
        listed = await self.redis.zrange(QUEUE_NAME, 0, -1, withscores=True)
        due_at = {name.decode(): milliseconds / 1000 for name, milliseconds in listed}
        marks = await self.redis.mget([in_progress_key_prefix + name for name in due_at])
        return [
            Entry.of(name, due_at[name], running=bool(mark) or name in known_to_run)
            for name, mark in zip(due_at, marks, strict=True)
        ]

    async def claim_next(self, known_to_run: Container[str], seconds: float) -> Entry | None:
        """Marks the job whose turn it is as running for that long, and sends its repository to the back of the line."""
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


def done_key(job: Job) -> str:
    return key("done", job.delivery)


def waiting_key(request: Request) -> str:
    # A branch may be named like a number.
    return key("waiting", request.repository.id, f"push:{request.branch}" if request.branch else request.number)


def encode(value: dict[str, Any]) -> bytes:
    """JSON, because whoever can write a pickle to Redis can run code in the worker. Results may be exceptions."""
    return json.dumps(value, default=repr).encode()
