"""The receiver: verify, queue, answer. It never calls GitHub, which gives it ten seconds."""

import hashlib
import logging
import re
from urllib.parse import parse_qs

from githubkit.webhooks import verify
from pydantic import ValidationError
from redis.exceptions import RedisError
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from app.github.models import IssueLabeled
from app.round.request import LABEL, is_our_label
from app.round.request import Request as RoundRequest
from app.service.queue import Job, Queue
from app.service.settings import ReceiverSettings
from harness.core.records import Record

# GitHub sends no larger event.
MAX_BODY_BYTES = 25 * 2**20
# githubkit would also take SHA-1, and raises on anything but ASCII.
_SIGNATURE = re.compile(r"sha256=[0-9a-f]{64}")
_DELIVERY = re.compile(r"[A-Za-z0-9-]{1,64}")

log = logging.getLogger(__name__)


class _Event(Record):
    action: str = ""


class _Ignored(Exception):
    """The delivery is sound, but asks nothing of us."""


def create_receiver(settings: ReceiverSettings, queue: Queue) -> Starlette:
    async def webhook(request: Request) -> Response:
        body = await request.body()
        signature = request.headers.get("x-hub-signature-256", "")
        if not (
            _SIGNATURE.fullmatch(signature) and verify(settings.webhook_secret.get_secret_value(), body, signature)
        ):
            log.warning("Refused a delivery whose signature does not match QUERYWRIGHT_WEBHOOK_SECRET")
            return _answer(401, "refused", "The signature is missing or does not match the webhook secret.")
        try:
            job = _job(request, body, settings)
        except _Ignored as reason:
            return _answer(200, "ignored", str(reason))
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"])) or "body"
            return _answer(400, "refused", f"This is not an issues event ({place}: {problem['msg']}).")
        if not await queue.add(job):
            return _answer(200, "duplicate", "This delivery has already been taken.")
        log.info("%s queued from delivery %s", job.request.name, job.delivery)
        return _answer(202, "queued", job.request.name)

    async def health(_: Request) -> Response:
        await queue.ping()
        return _answer(200, "ok", "The queue is reachable.")

    return Starlette(
        routes=[Route("/webhook", webhook, methods=["POST"], max_body_size=MAX_BODY_BYTES), Route("/healthz", health)],
        exception_handlers={RedisError: _queue_is_down, ClientDisconnect: _sender_left},
    )


def _job(request: Request, body: bytes, settings: ReceiverSettings) -> Job:
    if request.headers.get("x-github-event") != "issues":
        raise _Ignored("Only issues events start a round.")
    payload = _payload(body, request.headers.get("content-type", ""))
    if _Event.model_validate_json(payload).action != "labeled":
        raise _Ignored("Only adding a label starts a round.")
    event = IssueLabeled.model_validate_json(payload)
    if not is_our_label(event.label):
        raise _Ignored(f"The label is not {LABEL}.")
    if event.sender.is_bot:
        raise _Ignored("A bot's label starts no round.")
    if not settings.serves(event.repository.full_name):
        raise _Ignored("This App does not serve the repository's owner.")
    if event.installation is None:
        raise _Ignored("The event names no installation. Set the webhook on the GitHub App, not on the repository.")
    delivery = request.headers.get("x-github-delivery", "")
    if not _DELIVERY.fullmatch(delivery):
        delivery = hashlib.sha256(body).hexdigest()
    return Job(delivery=delivery, installation_id=event.installation.id, request=RoundRequest.of(event))


def _payload(body: bytes, content_type: str) -> bytes | str:
    if content_type.startswith("application/x-www-form-urlencoded") and body.startswith(b"payload="):
        return parse_qs(body.decode(errors="replace"), keep_blank_values=True)["payload"][0]
    return body


async def _queue_is_down(_: Request, error: Exception) -> Response:
    log.error("Cannot reach Redis: %s", error)
    return _answer(503, "unavailable", "The queue is unreachable. Redeliver the event when it is back.")


async def _sender_left(_: Request, error: Exception) -> Response:
    return _answer(400, "refused", "The body is incomplete.")


def _answer(code: int, status: str, detail: str) -> Response:
    return JSONResponse({"status": status, "detail": detail}, code)
