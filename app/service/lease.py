"""One round on an issue or pull request at a time, under a lease that a dead worker loses."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import structlog
from redis.asyncio import Redis
from redis.asyncio.lock import Lock
from redis.exceptions import RedisError

from app.round.request import RoundRequest
from app.service.store import key

# A live worker keeps it through a stall of 8 s, or through a renewal that times out.
LEASE_SECONDS = 10.0
_RENEWALS = 5

log = structlog.get_logger()


class LeaseTaken(Exception):
    """Another worker holds the lease."""


@asynccontextmanager
async def lease(
    redis: Redis, request: RoundRequest, on_renewal: Callable[[float], Awaitable[None]]
) -> AsyncIterator[None]:
    """Holds the lease while the block runs, and calls `on_renewal` with its length in seconds at each renewal.

    If another worker takes the lease over, the block is cancelled, so that only one of them pays for the round.
    """
    name = key("lock", request.repository.id, request.number)
    lock = Lock(redis, name, timeout=LEASE_SECONDS, blocking=False, thread_local=False)
    if not await lock.acquire():
        raise LeaseTaken
    tenure = asyncio.timeout(None)

    async def renew() -> None:
        held = True
        while held:
            await asyncio.sleep(LEASE_SECONDS / _RENEWALS)
            with suppress(RedisError):
                # Taken anew if it ran out while Redis was away.
                held = await (lock.reacquire() if await lock.owned() else lock.acquire())
                await on_renewal(LEASE_SECONDS)
        log.warning("lease_lost")
        tenure.reschedule(0)

    heartbeat = asyncio.create_task(renew())
    try:
        async with tenure:
            yield
    except TimeoutError:
        if tenure.expired():
            raise LeaseTaken from None
        raise
    finally:
        heartbeat.cancel()
        with suppress(RedisError):
            await lock.release()


async def let_holders_renew() -> None:
    """Waits for running rounds to take their leases again, which all run out during an outage of Redis."""
    await asyncio.sleep(2 * LEASE_SECONDS / _RENEWALS)
