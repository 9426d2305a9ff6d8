import asyncio
import itertools
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import redis

from app.demo.github.deliveries import DeliveryAttempt
from app.demo.github.state import Refusal
from app.github.api import GitHubError
from app.service import redelivery
from app.service.store import open_redis

NOW = datetime.now(UTC)


class Deliveries:
    """GitHub's record of deliveries. A redelivery is noted, and what comes of it is for the test to say."""

    def __init__(self, site, redis_url):
        self.site, self.redis_url = site, redis_url
        self.asked, self.pages, self.answer = [], 0, Refusal(202, "Accepted")
        site.github.before.append(self._note)

    def _note(self, exchange):
        if exchange.method == "GET":
            self.pages += 1
            return None
        attempts = self.site.github.state.attempts
        self.asked += [attempt.delivery.guid for attempt in attempts if f"/{attempt.id}/" in exchange.path]
        return self.answer

    def record(self, guid, status, minutes=0, redelivery=False, event="issues"):
        delivery, at = replace(self.site.label(), guid=guid, event=event), NOW + timedelta(minutes=minutes)
        self.site.github.state.attempts.append(DeliveryAttempt(delivery, "", status, redelivery, at=at))

    def sweep(self, minutes=0):
        async def run():
            async with open_redis(self.redis_url) as redis:
                await redelivery.sweep(redis, self.site.app, NOW + timedelta(minutes=minutes))

        self.asked, self.pages = [], 0
        asyncio.run(run())
        return sorted(self.asked)


@pytest.fixture
def deliveries(site, redis_url):
    return Deliveries(site, redis_url)


def test_only_what_was_missed_and_matters_is_asked_for_again(deliveries):
    deliveries.record("too old", 503, minutes=-4 * 24 * 60)
    for status in (0, 200, 202, 400, 401, 404, 413, 502, 503):
        deliveries.record(str(status), status)
    deliveries.record("of no interest", 503, event="check_suite")
    deliveries.record("mended", 503)
    deliveries.record("mended", 202, redelivery=True)

    assert deliveries.sweep() == ["0", "404", "502", "503"]

    for guid, status in (("0", 202), ("404", 401), ("502", 502)):
        deliveries.record(guid, status, redelivery=True)
    assert deliveries.sweep(minutes=1) == ["502", "503"]


def test_a_delivery_that_keeps_failing_is_asked_for_ever_less_and_then_no_more(deliveries):
    deliveries.record("a", 500)
    asked_at = []

    for minutes in (0, 0.5, 1, 2, 3, 6, 7, 3 * 24 * 60 + 1, 4 * 24 * 60):
        if deliveries.sweep(minutes):
            asked_at.append(minutes)
        deliveries.record("a", 500, minutes, redelivery=True)

    assert asked_at == [0, 1, 3, 7]


def test_a_long_outage_is_swept_up_in_bounded_steps_and_read_once(deliveries, monkeypatch):
    for name, value in (("PAGE_SIZE", 2), ("MOST_PAGES", 2), ("MOST_REDELIVERIES", 3)):
        monkeypatch.setattr(redelivery, name, value)
    for index in range(9):
        deliveries.record(str(index), 0, minutes=10 * index - 100)

    sweeps = [(deliveries.sweep(), deliveries.pages) for _ in range(4)]

    assert [(len(asked), pages) for asked, pages in sweeps] == [(3, 2), (3, 2), (3, 1), (0, 1)]
    assert sorted(itertools.chain(*(asked for asked, _ in sweeps))) == list("012345678")


def test_a_redelivery_that_github_refuses_does_not_hold_up_the_others(deliveries):
    deliveries.record("a", 0, minutes=-1)
    deliveries.record("b", 0)
    accepted, deliveries.answer = deliveries.answer, Refusal(422, "Validation Failed")

    with pytest.raises(GitHubError):
        deliveries.sweep()
    deliveries.answer = accepted

    assert deliveries.sweep() == ["b"]


def test_several_workers_make_one_sweep(deliveries, site, redis_url, monkeypatch):
    monkeypatch.setattr(redelivery, "LOOK_SECONDS", 0.01)
    deliveries.record("a", 0)

    async def run():
        async with open_redis(redis_url) as redis:
            workers = [asyncio.create_task(redelivery.keep_sweeping(redis, site.app)) for _ in range(3)]
            while not await redis.exists("querywright:sweep"):
                await asyncio.sleep(0.1)
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)

    asyncio.run(run())

    assert (deliveries.asked, deliveries.pages) == (["a"], 1)


def test_the_progress_that_the_first_release_stored_opens_whole(deliveries, redis_url):
    released = (
        '{"version":1,"read_until":"2026-12-25T16:00:00Z","newest":"2026-12-25T17:00:00Z","cursor":"v1_12077215967",'
        '"missed":{"a1":{"attempt_id":5,"at":"2026-12-25T16:00:00Z","due_at":"2026-12-25T18:00:00Z","pause":"PT4M"}}}'
    )
    deliveries.site.github.before.insert(0, lambda _: Refusal(502, "Bad gateway"))
    with redis.from_url(redis_url) as store:
        store.set("querywright:sweep", released + " ")
        with pytest.raises(GitHubError):
            deliveries.sweep()
        written_back = store.get("querywright:sweep").decode()

    assert not written_back.endswith(" ") and json.loads(written_back) == json.loads(released)
