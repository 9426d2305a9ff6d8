import asyncio
import hmac
import json
from dataclasses import replace
from urllib.parse import urlencode

import httpx
import pytest
import redis

from app.service.queue import QUEUE_NAME, open_queue
from app.service.settings import ReceiverSettings
from app.service.webhook import MAX_BODY_BYTES, create_receiver


class Receiver:
    def __init__(self, secret, redis_url):
        self.settings = ReceiverSettings(webhook_secret=secret, owners=["Acme"])
        self.redis_url = redis_url
        self.redis = redis.Redis.from_url(redis_url)

    def talk(self, conversation):
        async def run():
            async with open_queue(self.redis_url) as queue:
                transport = httpx.ASGITransport(create_receiver(self.settings, queue))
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
    request = {"repository": repository, "issue": 1, "labeller": "owner", "title": "Umsätze 💶", "body": ""}
    assert receiver.jobs == [{"version": 1, "delivery": delivery.guid, "installation_id": 7, "request": request}]


def test_a_form_encoded_delivery_is_read_too(site, receiver):
    delivery = site.label()
    body = urlencode({"payload": delivery.body}).encode()

    receiver.post(body, {**delivery.headers(body), "Content-Type": "application/x-www-form-urlencoded"})

    assert [job["request"]["title"] for job in receiver.jobs] == ["Say goodbye"]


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
    largest = delivery.body.ljust(MAX_BODY_BYTES)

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
        replace(asked, event="pull_request"),
        replace(asked, payload={**asked.payload, "action": "opened"}),
        replace(asked, payload={**asked.payload, "action": "unlabeled"}),
        replace(asked, payload={**asked.payload, "installation": None}),
        replace(asked, payload={**asked.payload, "repository": {"id": 1, "full_name": "acme-fans/shop"}}),
        site.label(name="bug"),
        site.label(sender="querywright[bot]"),
        site.label(sender="triage[bot]"),
    ]

    answers = [receiver.deliver(delivery) for delivery in deliveries]

    assert {(answer.status_code, answer.json()["status"]) for answer in answers} == {(200, "ignored")}
    assert receiver.jobs == []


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
        return posted.status_code, (await client.get("/healthz")).status_code

    assert receiver.talk(after_redis_stopped) == (503, 503)
