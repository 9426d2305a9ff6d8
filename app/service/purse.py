"""What each repository may spend in a day, shared between all workers."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import structlog
from redis.asyncio import Redis
from redis.exceptions import RedisError

from app.service.store import key, patiently

# Sums are kept in whole millionths of a dollar, so that what is given back cancels exactly what was taken.
_PER_DOLLAR = 10**6
_KEEP = timedelta(days=7)

_TAKE = """
local repository, wanted, cap, lifetime = unpack(ARGV)
local left = cap - (redis.call('ZSCORE', KEYS[1], repository) or 0)
local given = math.max(0, math.min(tonumber(wanted), left))
redis.call('ZINCRBY', KEYS[1], given, repository)
redis.call('EXPIRE', KEYS[1], lifetime)
return given
"""

log = structlog.get_logger()


def today() -> date:
    return datetime.now(UTC).date()


@dataclass
class DailyPurse:
    """One round's hand in it. A round that runs past midnight settles with the day on which it took the money."""

    redis: Redis
    repository_id: int
    cap: float
    day: date | None = None

    async def take(self, dollars: float) -> float:
        self.day = self.day or today()
        script = self.redis.register_script(_TAKE)
        arguments = [self.repository_id, _units(dollars), _units(self.cap), int(_KEEP.total_seconds())]
        return int(await patiently(lambda: script([key("spend", self.day)], arguments))) / _PER_DOLLAR

    async def give_back(self, dollars: float) -> None:
        try:
            await self.redis.zincrby(key("spend", self.day), -_units(dollars), self.repository_id)
        except RedisError as error:
            # A finished patch must not wait for this. The round's whole limit stays counted.
            log.warning("redis_unreachable", cause=str(error))


async def spent_today(redis: Redis) -> float:
    """By all repositories, with what running rounds have taken."""
    sums = await redis.zrange(key("spend", today()), 0, -1, withscores=True)
    return float(sum(units for _, units in sums)) / _PER_DOLLAR


def _units(dollars: float) -> int:
    return round(dollars * _PER_DOLLAR)
