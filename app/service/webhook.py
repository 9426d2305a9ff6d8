"""The receiver: verify, queue, answer. It never calls GitHub, which gives it ten seconds."""

import hashlib
import hmac
import re
from urllib.parse import parse_qs

import structlog
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import ValidationError
from redis.exceptions import RedisError
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from app.github.models import Installation
from app.round.events import MAX_EVENT_BYTES, Ignored, request_of
from app.service.job import QueuedJob
from app.service.metrics import exposition
from app.service.queue import Queue
from app.service.settings import ReceiverSettings, belongs_to
from harness.core.records import Record

_DELIVERY = re.compile(r"[A-Za-z0-9-]{1,64}")

log = structlog.get_logger()


class _Envelope(Record):
    installation: Installation | None = None


def create_receiver(settings: ReceiverSettings, queue: Queue) -> Starlette:
    async def webhook(request: Request) -> Response:
        body = await request.body()
        if not _is_signed(request, body, settings):
            log.warning("refused", cause="The signature does not match QUERYWRIGHT_WEBHOOK_SECRET.")
            return _answer(401, "refused", "The signature is missing or does not match the webhook secret.")
        try:
            job = _job(request, body, settings)
        except Ignored as reason:
            return _answer(200, "ignored", str(reason))
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"])) or "body"
            return _answer(400, "refused", f"This is not the event that it is sent as ({place}: {problem['msg']}).")
        added = await queue.add(job)
        if added == "duplicate":
            return _answer(200, "duplicate", "This delivery has already been taken.")
        log.info(added, delivery=job.delivery, repository=job.request.repository.full_name, number=job.request.number)
        return _answer(202, "queued", job.request.name)

    async def health(_: Request) -> Response:
        await queue.redis.ping()
        return _answer(200, "ok", "The queue is reachable.")

    async def metrics(_: Request) -> Response:
        return Response(await exposition(queue), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    routes = [
        Route("/webhook", webhook, methods=["POST"], max_body_size=MAX_EVENT_BYTES),
        Route("/healthz", health),
        Route("/metrics", metrics),
    ]
    return Starlette(routes=routes, exception_handlers={RedisError: _queue_is_down, ClientDisconnect: _sender_left})


def _is_signed(request: Request, body: bytes, settings: ReceiverSettings) -> bool:
    # githubkit's check would also take SHA-1, and raises on anything but ASCII.
    expected = "sha256=" + hmac.digest(settings.webhook_secret.get_secret_value().encode(), body, "sha256").hex()
    return hmac.compare_digest(request.headers.get("x-hub-signature-256", "").encode(), expected.encode())


def _job(request: Request, body: bytes, settings: ReceiverSettings) -> QueuedJob:
    payload = _payload(body, request.headers.get("content-type", ""))
    asked = request_of(request.headers.get("x-github-event", ""), payload)
    if settings.owners and not belongs_to(asked.repository.full_name, settings.owners):
        raise Ignored("This App does not serve the repository's owner.")
    installation = _Envelope.model_validate_json(payload).installation
    if installation is None:
        raise Ignored("The event names no installation. Set the webhook on the GitHub App, not on the repository.")
    delivery = request.headers.get("x-github-delivery", "")
    if not _DELIVERY.fullmatch(delivery):
        delivery = hashlib.sha256(body).hexdigest()
    return QueuedJob(delivery=delivery, installation_id=installation.id, request=asked)


def _payload(body: bytes, content_type: str) -> bytes | str:
    if content_type.startswith("application/x-www-form-urlencoded") and body.startswith(b"payload="):
        return parse_qs(body.decode(errors="replace"), keep_blank_values=True)["payload"][0]
    return body


async def _queue_is_down(request: Request, error: Exception) -> Response:
    log.error("redis_unreachable", cause=str(error), delivery=request.headers.get("x-github-delivery"))
    return _answer(503, "unavailable", "The queue is unreachable. A worker will ask for the event again.")


async def _sender_left(_: Request, error: Exception) -> Response:
    return _answer(400, "refused", "The body is incomplete.")


def _answer(code: int, status: str, detail: str) -> Response:
    return JSONResponse({"status": status, "detail": detail}, code)
