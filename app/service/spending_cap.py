"""The cap on what each repository may spend in a day, shared between all workers.

Redis holds the day's sums, and each round's share of them. A worker also remembers the shares of its own rounds, and
sends them all with every write. So a repeated write counts once, a failed one is made up for by the next, and what
Redis has lost comes back.
"""

import asyncio
import json
import secrets
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, date, datetime, timedelta

import structlog
from redis.asyncio import Redis
from redis.exceptions import RedisError

from app.service.store import key, retry_until_reachable

RESTATE_SECONDS = 10.0
# Sums are kept in whole millionths of a dollar, so that what is given back cancels exactly what was taken.
_PER_DOLLAR = 10**6
_KEEP = timedelta(days=7)

# Answers with what the round `taker` was given, and with how much of what had been written was missing.
_WRITE = """
local sums, stored = unpack(KEYS)
local shares, taker, wanted, cap, lifetime = cjson.decode(ARGV[1]), unpack(ARGV, 2)
local function sum(share) return tonumber(redis.call('ZSCORE', sums, share.repository) or 0) end
local function write(name, share)
    local before = redis.call('HGET', stored, name)
    redis.call('ZADD', sums, math.max(share.units, sum(share) + share.units - (before or 0)), share.repository)
    redis.call('HSET', stored, name, share.units)
    return before
end
local given, lost = 0, 0
for name, share in pairs(shares) do
    if not write(name, share) and share.written then lost = lost + share.units end
end
if shares[taker] then
    given = math.max(0, math.min(tonumber(wanted), cap - sum(shares[taker])))
    shares[taker].units = shares[taker].units + given
    write(taker, shares[taker])
end
redis.call('EXPIRE', sums, lifetime)
redis.call('EXPIRE', stored, lifetime)
return {given, lost}
"""

log = structlog.get_logger()


def today() -> date:
    return datetime.now(UTC).date()


@dataclass
class _Share:
    """What one round counts against its repository's cap."""

    repository: str
    units: int = 0
    written: bool = False


@dataclass
class WorkerSpend:
    """The shares of one worker's rounds, by day and by a name for the round."""

    days: dict[date, dict[str, _Share]] = field(default_factory=dict)
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def write(self, redis: Redis, day: date, taker: str = "", wanted: int = 0, cap: int = 0) -> int:
        """Sends the day's shares to Redis. Reserves for the round `taker` as much of `wanted` as the cap leaves."""
        async with self._turn:  # Or one write could undo another with a share from before it.
            shares = dict(self.days.get(day, {}))
            stated = json.dumps({name: asdict(share) for name, share in shares.items()})
            keys = [key("spend", day), key("spend", day, "rounds")]
            given, lost = await redis.register_script(_WRITE)(
                keys, [stated, taker, wanted, cap, int(_KEEP.total_seconds())]
            )
            for name, share in shares.items():
                share.written = True
                share.units += given if name == taker else 0
        if lost:
            log.warning("spend_restored", dollars=lost / _PER_DOLLAR, cause="Redis had lost the day's spend.")
        return int(given)

    async def keep_restating(self, redis: Redis) -> None:
        """Sends the shares at intervals, so that they return after Redis has lost them even if no new round starts."""
        while True:
            await asyncio.sleep(RESTATE_SECONDS)
            self.days = {day: shares for day, shares in self.days.items() if day > today() - _KEEP}
            with suppress(RedisError):  # The consumer reports it.
                await self.write(redis, today())


@dataclass
class DailySpendingCap:
    """One round's use of the cap. A round that runs past midnight counts towards the day of its first reservation."""

    redis: Redis
    repository_id: int
    cap: float
    worker: WorkerSpend = field(default_factory=WorkerSpend)
    day: date | None = None
    _name: str = field(default_factory=secrets.token_hex)

    async def reserve(self, dollars: float) -> float:
        day = self.day = self.day or today()
        self.worker.days.setdefault(day, {}).setdefault(self._name, _Share(str(self.repository_id)))
        wanted, cap = _units(dollars), _units(self.cap)
        return (
            await retry_until_reachable(lambda: self.worker.write(self.redis, day, self._name, wanted, cap))
            / _PER_DOLLAR
        )

    async def release(self, dollars: float) -> None:
        assert self.day, "nothing was taken"
        share = self.worker.days[self.day][self._name]
        share.units = max(0, share.units - _units(dollars))
        try:
            await self.worker.write(self.redis, self.day)
        except RedisError as error:
            # A finished patch must not wait for this. The worker's next write makes up for it.
            log.warning("redis_unreachable", cause=str(error))


async def spent_today(redis: Redis) -> float:
    """Today's spend of all repositories in dollars, with what running rounds have reserved."""
    sums = await redis.zrange(key("spend", today()), 0, -1, withscores=True)
    return float(sum(units for _, units in sums)) / _PER_DOLLAR


def _units(dollars: float) -> int:
    return round(dollars * _PER_DOLLAR)
