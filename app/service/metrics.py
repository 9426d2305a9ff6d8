"""Prometheus metrics. Workers count in Redis, so any receiver reports the whole service, across restarts."""

import itertools
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString
from redis.asyncio import Redis
from redis.exceptions import RedisError

from app.service.queue import Queue
from app.service.scheduling import QueueEntry
from app.service.spending_cap import spent_today
from app.service.store import key

# Each member is OUTCOME:dollars, OUTCOME:seconds, or OUTCOME:BOUND for the rounds that fell into that bucket.
_TOTALS = key("totals")
_BOUNDS = [1, 5, 15, 60, 180, 600, 1500, 3600, math.inf]


async def count_round(redis: Redis, outcome: str, seconds: float, dollars: float) -> None:
    bucket = next(bound for bound in _BOUNDS if seconds <= bound)
    pipeline = redis.pipeline()
    for part, amount in ((bucket, 1), ("seconds", seconds), ("dollars", dollars)):
        pipeline.zincrby(_TOTALS, amount, f"{outcome}:{part}")
    with suppress(RedisError):
        await pipeline.execute()


async def exposition(queue: Queue) -> bytes:
    """The text of `/metrics`. It names no repository, since it is served on the webhook's public port."""
    totals: dict[str, dict[str, float]] = defaultdict(dict)
    for member, amount in await queue.redis.zrange(_TOTALS, 0, -1, withscores=True):
        outcome, _, part = member.decode().partition(":")
        totals[outcome][part] = amount
    return generate_latest(_Snapshot(await queue.entries(), totals, await spent_today(queue.redis)))


@dataclass(frozen=True)
class _Snapshot:
    entries: Sequence[QueueEntry]
    totals: dict[str, dict[str, float]]
    spent_today: float

    def collect(self) -> Iterator[Metric]:
        yield from self._queue()
        yield from self._rounds()
        spent = sum(parts["dollars"] for parts in self.totals.values())
        yield CounterMetricFamily("querywright_spend_dollars", "What ended rounds paid for the model.", spent)
        yield GaugeMetricFamily(
            "querywright_spend_today_dollars", "What counts against today's caps, in all.", self.spent_today
        )

    def _queue(self) -> Iterator[Metric]:
        now = time.time()
        running = sum(entry.running for entry in self.entries)
        waits = [now - entry.due_at for entry in self.entries if not entry.running and entry.due_at <= now]
        depth = GaugeMetricFamily("querywright_queue_jobs", "Jobs in the queue.", labels=["state"])
        depth.add_metric(["running"], running)
        depth.add_metric(["waiting"], len(waits))
        depth.add_metric(["postponed"], len(self.entries) - running - len(waits))
        yield depth
        yield GaugeMetricFamily("querywright_queue_age_seconds", "The longest wait of a job.", max(waits, default=0))

    def _rounds(self) -> Iterator[Metric]:
        rounds = CounterMetricFamily("querywright_rounds", "Attempts that have ended.", labels=["outcome"])
        durations = HistogramMetricFamily("querywright_round_seconds", "How long they took.", labels=["outcome"])
        for outcome, parts in sorted(self.totals.items()):
            counts = list(itertools.accumulate(parts.get(str(bound), 0) for bound in _BOUNDS))
            rounds.add_metric([outcome], counts[-1])
            buckets = list(zip(map(floatToGoString, _BOUNDS), counts, strict=True))
            durations.add_metric([outcome], buckets, parts["seconds"])
        yield rounds
        yield durations
