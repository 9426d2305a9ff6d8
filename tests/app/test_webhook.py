import asyncio
import hmac
import json
from dataclasses import replace
from urllib.parse import urlencode

import httpx
import pytest
import redis

from app.round.events import MAX_EVENT_BYTES
from app.service.queue import QUEUE_NAME, Queue
from app.service.settings import ReceiverSettings
from app.service.store import open_redis
from app.service.webhook import create_receiver


class Receiver:
    def __init__(self, secret, redis_url):
        self.settings = ReceiverSettings(webhook_secret=secret, owners=["Acme"])
        self.redis_url = redis_url
        self.redis = redis.Redis.from_url(redis_url)

    def talk(self, conversation):
        async def run():
            async with open_redis(self.redis_url) as store:
                transport = httpx.ASGITransport(create_receiver(self.settings, Queue(store)))
                async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
                    return await conversation(client)

        return asyncio.run(run())

    def post(self, body, headers):
        return self.talk(lambda client: client.post("/webhook", content=body, headers=headers))

    def deliver(self, delivery):
        return self.post(delivery.body, delivery.headers(delivery.body))

    @property
    def jobs(self):
        return [json.loads(self.redis.get(b"arq:job:" + name))["a"][0] for name in self.redis.zrange(QUEUE_NAME, 0, -1)]


@pytest.fixture
def receiver(github, redis_url):
    return Receiver(github.webhook_secret, redis_url)


def test_a_label_becomes_a_versioned_json_job(site, receiver):
    site.issue.title, site.issue.body = "Umsätze 💶", None
    delivery = site.label(name="Agent:Fix")

    assert receiver.deliver(delivery).status_code == 202

    repository = {"id": site.repository.id, "full_name": "acme/shop"}
    at = delivery.payload["issue"]["updated_at"]
    labelling = {"label": "agent:fix", "labeller": "owner", "title": "Umsätze 💶", "body": "", "at": at}
    request = {"repository": repository, "number": 1, "labelling": labelling}
    assert receiver.jobs == [{"version": 2, "delivery": delivery.guid, "installation_id": 7, "request": request}]


def test_a_form_encoded_delivery_is_read_too(site, receiver):
    delivery = site.label()
    body = urlencode({"payload": delivery.body}).encode()

    receiver.post(body, {**delivery.headers(body), "Content-Type": "application/x-www-form-urlencoded"})

    assert [job["request"]["labelling"]["title"] for job in receiver.jobs] == ["Say goodbye"]


def test_a_wrong_or_missing_signature_queues_nothing(site, receiver):
    delivery = site.label()
    unsigned = delivery.headers(delivery.body)
    right = unsigned.pop("X-Hub-Signature-256")
    signatures = [
        replace(delivery, secret="another").headers(delivery.body)["X-Hub-Signature-256"],
        delivery.headers(delivery.body + b" ")["X-Hub-Signature-256"],
        "sha1=" + hmac.new(delivery.secret.encode(), delivery.body, "sha1").hexdigest(),
        right.removeprefix("sha256="),
        "sha256=é".encode(),
        "",
    ]

    attempts = [unsigned, *({**unsigned, "X-Hub-Signature-256": signature} for signature in signatures)]

    assert {receiver.post(delivery.body, headers).status_code for headers in attempts} == {401}
    assert receiver.jobs == []


def test_the_body_limit_holds_with_or_without_a_declared_length(site, receiver):
    delivery = site.label()
    largest = delivery.body.ljust(MAX_EVENT_BYTES)

    async def in_chunks():
        yield largest
        yield b" "

    assert receiver.post(largest + b" ", delivery.headers(largest + b" ")).status_code == 413
    assert receiver.post(in_chunks(), delivery.headers(largest + b" ")).status_code == 413
    assert receiver.jobs == []
    assert receiver.post(largest, delivery.headers(largest)).status_code == 202


def test_what_asks_nothing_of_us_is_ignored(site, receiver):
    asked = site.label()
    deliveries = [
        replace(asked, event="ping", payload={"zen": "Keep it simple."}),
        replace(asked, event="discussion"),
        replace(asked, payload={**asked.payload, "action": "opened"}),
        replace(asked, payload={**asked.payload, "installation": None}),
        replace(asked, payload={**asked.payload, "repository": {"id": 1, "full_name": "acme-fans/shop"}}),
        site.label(name="bug"),
        site.label(sender="querywright[bot]"),
        site.label(sender="triage[bot]"),
    ]

    answers = [receiver.deliver(delivery) for delivery in deliveries]

    assert {(answer.status_code, answer.json()["status"]) for answer in answers} == {(200, "ignored")}
    assert receiver.jobs == []


@pytest.mark.parametrize("owners", [["*"], []])
def test_another_owner_is_queued_if_anyone_is_served_or_the_worker_decides(site, receiver, owners):
    receiver.settings.owners = owners
    asked = site.label()
    foreign = replace(asked, payload={**asked.payload, "repository": {"id": 1, "full_name": "other/shop"}})

    assert receiver.deliver(foreign).status_code == 202


def test_every_kind_of_feedback_on_a_pull_request_is_one_wake_up(site, receiver):
    github, repository = site.github, site.repository
    repository.git("branch", "querywright/issue-1", "trunk")
    repository.commit("querywright/issue-1", {"new.txt": b"one\n"})
    pull = repository.open_pull("Say goodbye", "", "querywright/issue-1")
    deliveries = [
        *github.review(repository, pull, "See the notes.", [("new.txt", 1, "Why?")] * 10),
        github.comment(repository, pull, "And this."),
        github.push(repository, pull, {"new.txt": b"two\n"}),
        github.close(repository, pull),
    ]

    assert {receiver.deliver(delivery).status_code for delivery in deliveries} == {202}
    assert [(job["request"]["number"], job["request"]["labelling"]) for job in receiver.jobs] == [(pull.number, None)]


def test_a_signed_body_that_is_no_event_gets_400(site, receiver):
    delivery = site.label()
    for body in (b"", b"\xff", b"[]", b"[" * 5000, b'{"action": "labeled"}', delivery.body[:-1]):
        assert receiver.post(body, delivery.headers(body)).status_code == 400
    assert receiver.jobs == []


def test_simultaneous_copies_of_a_delivery_are_one_job(site, receiver):
    delivery = site.label()

    def send_copies(client):
        headers = delivery.headers(delivery.body)
        return asyncio.gather(*(client.post("/webhook", content=delivery.body, headers=headers) for _ in range(80)))

    assert sorted(answer.status_code for answer in receiver.talk(send_copies)) == [200] * 79 + [202]
    assert len(receiver.jobs) == 1


def test_without_redis_a_delivery_is_not_acknowledged(site, receiver):
    delivery = site.label()

    async def after_redis_stopped(client):
        receiver.redis.shutdown()
        posted = await client.post("/webhook", content=delivery.body, headers=delivery.headers(delivery.body))
        return [answer.status_code for answer in (posted, await client.get("/healthz"), await client.get("/metrics"))]

    assert receiver.talk(after_redis_stopped) == [503] * 3
