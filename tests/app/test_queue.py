"""The queue and what else lives in Redis, with a handler in place of the round."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from datetime import date
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from structlog.testing import capture_logs

from app.github.models import RepositoryName
from app.round.request import Labelling, RoundRequest
from app.service import consumer, lease, spending_cap
from app.service import queue as queue_module
from app.service import store as store_module
from app.service.consumer import EarlierAttempts, consume
from app.service.job import QueuedJob
from app.service.metrics import count_round, exposition
from app.service.queue import QUEUE_NAME, Queue, TryLater
from app.service.spending_cap import DailySpendingCap
from app.service.store import open_redis

# A label and a wake-up, as the first release wrote them.
RELEASED_JOBS = {
    "1000:4:label:a1": '{"t": null, "f": "round", "a": [{"version": 2, "delivery": "a1", "installation_id": 7, '
    '"request": {"repository": {"id": 1000, "full_name": "acme/shop"}, "number": 4, "labelling": {"label": '
    r'"agent:refactor", "labeller": "owner", "title": "Tidy \u00e9", "body": "One\r\nTwo", '
    '"at": "2026-12-25T16:00:00Z"}}}], "k": {}, "et": 1798548275677}',
    "1000:4:wake:b2": '{"t": null, "f": "round", "a": [{"version": 2, "delivery": "b2", "installation_id": 7, '
    '"request": {"repository": {"id": 1000, "full_name": "acme/shop"}, "number": 4, "labelling": null}}], '
    '"k": {}, "et": 1798548275679}',
}


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(consumer, "BUSY_SECONDS", 0.01)
    monkeypatch.setattr(queue_module, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(store_module, "RECONNECT_SECONDS", 0.01)
    monkeypatch.setattr(queue_module, "SETTLE_SECONDS", 0)


@pytest.fixture
def with_queue(redis_url):
    async def run(scenario):
        async with open_redis(redis_url) as redis:
            return await scenario(Queue(redis))

    return lambda scenario: asyncio.run(run(scenario))


def wake_up(delivery, number=1, repository=1, labelling=None):
    home = RepositoryName(id=repository, full_name="acme/shop")
    return QueuedJob(
        delivery=delivery, installation_id=7, request=RoundRequest(repository=home, number=number, labelling=labelling)
    )


def label(delivery, number=1, repository=1):
    return wake_up(delivery, number, repository, Labelling(labeller="owner", title="T", body="B"))


@asynccontextmanager
async def consuming(queue, handle, workers=1, at_once=4):
    tasks = [asyncio.create_task(consume(queue, handle, at_once=at_once)) for _ in range(workers)]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


async def drained(queue):
    while await queue.entries():
        await asyncio.sleep(0.01)


async def work_off(queue, handle, **options):
    async with consuming(queue, handle, **options):
        await drained(queue)


def test_rounds_on_one_number_take_turns_and_none_is_lost(with_queue):
    events, other_ran = [], asyncio.Event()

    async def handle(job, _):
        if job.request.number == 2:
            other_ran.set()
        else:
            events.append("start")
            await other_ran.wait()
            await asyncio.sleep(0.1)
            events.append("end")
        return True

    async def scenario(queue):
        for job in (label("a"), label("b"), wake_up("c"), label("d", number=2)):
            await queue.add(job)
        await work_off(queue, handle, workers=3)
        return await queue.add(label("a"))

    assert with_queue(scenario) == "duplicate"
    assert events == ["start", "end"] * 3


def test_a_burst_of_wake_ups_is_one_round_and_a_burst_during_it_one_more(with_queue):
    handled, answers = [], []

    async def scenario(queue):
        async def burst(name):
            answers.append([await queue.add(wake_up(f"{name}-{index}")) for index in range(3)])

        async def handle(job, _):
            handled.append(job.delivery)
            if len(handled) == 1:
                await burst("during")
            return True

        await burst("before")
        await work_off(queue, handle, workers=2)
        await burst("after")

    with_queue(scenario)

    assert handled == ["before-0", "during-0"]
    assert answers == [["queued", "joined", "joined"]] * 3


def test_pushes_join_only_those_to_the_same_branch(with_queue):
    def push(delivery, branch):
        job = wake_up(delivery, number=0)
        return job.model_copy(update={"request": job.request.model_copy(update={"branch": branch})})

    async def scenario(queue):
        return [await queue.add(job) for job in (wake_up("a", 7), push("b", "7"), push("c", "main"), push("d", "main"))]

    assert with_queue(scenario) == ["queued", "queued", "queued", "joined"]


def test_a_backlog_holds_up_neither_other_repositories_nor_its_own_wake_ups(with_queue):
    started = []

    async def handle(job, _):
        started.append(job.delivery)
        return True

    async def scenario(queue):
        for number in range(150):
            await queue.add(label(f"busy-{number}", number))
        for job in (wake_up("wake", 999), label("quiet-1", 1, repository=2), label("quiet-2", 2, repository=2)):
            await queue.add(job)
        async with consuming(queue, handle, at_once=1):
            await until(lambda: len(started) >= 5)

    with_queue(scenario)

    assert [name.partition("-")[0] for name in started[:5]] == ["busy", "quiet", "wake", "quiet", "busy"]


def test_a_free_slot_of_any_worker_goes_to_the_repository_that_holds_fewest(with_queue):
    started, release = [], asyncio.Semaphore(0)

    async def handle(job, _):
        started.append(job.request.repository.id)
        if job.request.repository.id == 1:
            await release.acquire()
        return True

    async def scenario(queue):
        for number in range(10):
            await queue.add(label(f"long-{number}", number))
        async with consuming(queue, handle, workers=3, at_once=1):
            await until(lambda: len(started) == 3)
            for number in range(3):
                await queue.add(label(f"short-{number}", number, repository=2))
            release.release()
            await until(lambda: len(started) == 7)

    with_queue(scenario)

    assert started == [1, 1, 1, 2, 2, 2, 1]


def test_a_lease_is_renewed_and_its_round_stops_if_another_worker_takes_it(with_queue, monkeypatch):
    monkeypatch.setattr(lease, "_RENEWALS", 1000)
    lock, attempts = "querywright:lock:1:1", []

    async def scenario(queue):
        async def handle(_, earlier):
            attempts.append(earlier)
            if len(attempts) == 1:
                for name in ("arq:in-progress:1:1:label:a", lock):
                    await queue.redis.expire(name, 3600)
                    while not 0 < await queue.redis.ttl(name) <= lease.LEASE_SECONDS:
                        await asyncio.sleep(0.01)
                try:
                    await queue.redis.set(lock, "another worker")
                    await asyncio.Event().wait()
                finally:
                    await queue.redis.delete(lock)
            return True

        await queue.add(label("a"))
        await work_off(queue, handle)

    with_queue(scenario)

    assert attempts == [EarlierAttempts(), EarlierAttempts()]


def test_postponements_are_counted_and_hand_overs_are_not(with_queue):
    attempts = []

    async def handle(_, earlier):
        attempts.append(earlier)
        if len(attempts) == 1:
            raise TryLater(0.01)
        if len(attempts) == 2:
            await asyncio.Event().wait()
        return False

    async def scenario(queue):
        await queue.add(label("a"))
        async with consuming(queue, handle):
            await until(lambda: len(attempts) == 2)
        assert [entry.running for entry in await queue.entries()] == [False]
        await work_off(queue, handle)
        return await queue.add(label("a"))

    assert with_queue(scenario) == "queued", "a delivery that got no answer may come again"
    assert attempts == [EarlierAttempts(), EarlierAttempts(postponed=1), EarlierAttempts(postponed=1)]


def test_a_job_of_the_released_format_runs_once_and_one_of_a_newer_format_is_left(with_queue):
    handled = []

    async def handle(job, _):
        handled.append(job)
        return True

    async def scenario(queue):
        for order, (name, stored) in enumerate(RELEASED_JOBS.items(), 1):
            await queue.redis.set(f"arq:job:{name}", stored)
            await queue.redis.zadd(QUEUE_NAME, {name: order})
        await work_off(queue, handle)
        assert await queue.add(label("a1", 4, 1000)) == "duplicate"
        await queue.add(label("new").model_copy(update={"version": 3}))
        with capture_logs() as lines:
            async with consuming(queue, handle):
                await until(lambda: any(line["event"] == "unreadable_job" for line in lines))
        return await queue.entries()

    assert len(with_queue(scenario)) == 1
    released = [json.loads(stored)["a"][0] for stored in RELEASED_JOBS.values()]
    assert [job.model_dump(mode="json", exclude_unset=True) for job in handled] == released


def test_a_worker_outlasts_redis_and_does_not_repeat_a_round_that_ended_meanwhile(with_queue, redis_url, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.5)
    socket, handled = Path(redis_url.removeprefix("unix://")), []
    hidden = socket.with_name("hidden")

    async def scenario(queue):
        async def handle(job, _):
            handled.append(job.delivery)
            if job.delivery == "during":
                async with open_redis(redis_url) as other:
                    socket.rename(hidden)
                    await other.client_kill_filter(_type="normal", skipme=True)
            return True

        with capture_logs() as lines:
            async with consuming(queue, handle):
                await queue.add(label("during"))
                await until(lambda: sum(line["event"] == "redis_unreachable" for line in lines) >= 2)
                hidden.rename(socket)
                await queue.add(label("after", number=2))
                await drained(queue)

    with_queue(scenario)

    assert handled == ["during", "after"]


def test_a_call_to_redis_can_be_cancelled_at_any_moment(with_queue):
    async def scenario(queue):
        for steps in range(30):
            call = asyncio.create_task(queue.redis.echo("first"))
            for _ in range(steps):
                await asyncio.sleep(0)
            was_running = call.cancel()
            await asyncio.wait([call])
            assert call.cancelled() == was_running
            assert await queue.redis.echo("second") == b"second"

    with_queue(scenario)


def test_the_metrics_add_up_what_all_workers_did(with_queue, monkeypatch):
    async def scenario(queue):
        for ended in (("verified", 50, 0.25), ("verified", 9000, 0.5), ("idle", 1, 0)):
            await count_round(queue.redis, *ended)
        monkeypatch.setattr(spending_cap, "today", lambda: date(2026, 1, 1))
        await DailySpendingCap(queue.redis, 1, cap=5).reserve(1)
        monkeypatch.setattr(queue_module, "SETTLE_SECONDS", 600)
        for job in (label("running"), label("old", 2), label("new", 3), wake_up("settling", 4)):
            await queue.add(job)
        await queue.redis.set("arq:in-progress:1:1:label:running", 1)
        await queue.redis.zincrby(QUEUE_NAME, -9000_000, "1:1:label:running")
        await queue.redis.zincrby(QUEUE_NAME, -1000_000, "1:2:label:old")
        return (await exposition(queue)).decode()

    values = {
        (sample.name.removeprefix("querywright_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(with_queue(scenario))
        for sample in family.samples
    }

    assert [values["queue_jobs", state] for state in ("running", "waiting", "postponed")] == [1, 2, 1]
    assert 1000 <= values["queue_age_seconds",] < 1200
    assert (values["rounds_total", "verified"], values["rounds_total", "idle"]) == (2, 1)
    buckets = [values["round_seconds_bucket", bound, "verified"] for bound in ("15.0", "60.0", "3600.0", "+Inf")]
    assert buckets == [0, 1, 1, 2] and values["round_seconds_sum", "verified"] == 9050
    assert (values["spend_dollars_total",], values["spend_today_dollars",]) == (0.75, 1)
