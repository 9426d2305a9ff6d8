"""The Redis that receivers and workers share."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import TypeVar

import structlog
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.connection import AbstractConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import RedisError

from harness.core.errors import QuerywrightError
from harness.core.text import one_line

Value = TypeVar("Value")

# Longer than GitHub offers to redeliver.
REMEMBER = timedelta(days=30)
RECONNECT_SECONDS = 1.0
_TIMEOUT_SECONDS = 3

log = structlog.get_logger()


def key(*parts: object) -> str:
    return ":".join(map(str, ("querywright", *parts)))


class _Cancellable(AbstractConnection):
    """Works round two faults that redis-py meets in Python 3.11."""

    async def can_read_destructive(self) -> bool:
        """Skips the read in a cancelled task. Before Python 3.11.3 its timeout of 0 would cancel that task again."""
        task = asyncio.current_task()
        assert task
        return not task.cancelling() and bool(await super().can_read_destructive())  # type: ignore[no-untyped-call]

    async def send_packed_command(self, command: bytes | str | Iterable[bytes], check_health: bool = True) -> None:
        """Raises a cancellation that redis-py drops as a send ends. A worker would otherwise ignore SIGTERM."""
        task = asyncio.current_task()
        assert task
        before = task.cancelling()
        await super().send_packed_command(command, check_health)
        if task.cancelling() > before:
            await self.disconnect(nowait=True)
            raise asyncio.CancelledError


@asynccontextmanager
async def open_redis(url: str) -> AsyncIterator[Redis]:
    try:
        # One immediate retry replaces a connection that a restart of Redis left dead.
        pool = BlockingConnectionPool.from_url(
            url, timeout=_TIMEOUT_SECONDS, socket_timeout=_TIMEOUT_SECONDS, socket_connect_timeout=_TIMEOUT_SECONDS,
            retry=Retry(NoBackoff(), 1), retry_on_error=[RedisConnectionError],
        )  # fmt: skip
    except ValueError:
        raise QuerywrightError(
            "QUERYWRIGHT_REDIS_URL is not a Redis URL. Write it as redis://:PASSWORD@HOST:6379/0."
        ) from None
    pool.connection_class = type("Connection", (_Cancellable, pool.connection_class), {})
    async with Redis.from_pool(pool) as redis:
        try:
            await redis.ping()
        except RedisError as error:
            raise QuerywrightError(
                f"Cannot use Redis ({one_line(str(error))}). Start it, or correct QUERYWRIGHT_REDIS_URL."
            ) from None
        yield redis


async def retry_until_reachable(command: Callable[[], Awaitable[Value]]) -> Value:
    """Repeats the command until Redis answers. It is for commands whose failure would lose a round's work."""
    warned = False
    while True:
        try:
            return await command()
        except RedisError as error:
            if not warned:
                log.warning("redis_unreachable", cause=str(error))
                warned = True
            await asyncio.sleep(RECONNECT_SECONDS)
