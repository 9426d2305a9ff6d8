"""One HTTP call to the model's endpoint, under a deadline of our own, with its failures sorted by remedy."""

import json
import re
import socket
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit

from pydantic import JsonValue

from harness.core.text import one_line
from harness.model.api import Json

if TYPE_CHECKING:
    import httpx2

OPENAI_URL = "https://api.openai.com/v1"

FailureKind = Literal["unreachable", "timeout", "busy", "limited", "overflow", "billing", "key", "model", "rejected"]

_AZURE_HOSTS = (".openai.azure.com", ".services.ai.azure.com", ".cognitiveservices.azure.com")
# A reply can take longer than a router keeps a silent connection, which on hosted runners is a few minutes.
_KEEP_ALIVE = (
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 15),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 8),
)

_RATE_LIMIT = re.compile(r"rate[ _]?limit|throttl|please wait", re.IGNORECASE)
_LIMIT_AND_SIZE = re.compile(r"Limit (\d{1,12}), Requested (\d{1,12})")
_OVERFLOW = re.compile(
    r"context[ _](?:window|length|size)|prompt is too long|input is too long|too many (?:input )?tokens"
    r"|maximum (?:prompt length|number of tokens)|reduce the length|request[ _]too[ _]large",
    re.IGNORECASE,
)
_BILLING = re.compile(
    r"insufficient_quota|credit_balance|spend_limit|billing_hard_limit|insufficient (?:credits|balance)", re.I
)
_NO_MODEL = re.compile(r"model_not_found|not a valid model|model\b.{0,80}(?:not found|does not exist)", re.IGNORECASE)


class EndpointError(Exception):
    def __init__(self, kind: FailureKind, detail: str, retry_after: float | None = None) -> None:
        super().__init__(one_line(detail))
        self.kind = kind
        self.detail = detail
        self.retry_after = retry_after


class ModelEndpoint:
    def __init__(self, url: str, api_key: str) -> None:
        import openai  # a second of work, which a run that needs no model is spared

        parts = urlsplit(url)
        self.name = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
        host = parts.hostname or ""
        self.on_azure = host.endswith(_AZURE_HOSTS) and parts.path.startswith("/openai")
        self.by_openai = self.on_azure or host.endswith("api.openai.com")
        http = openai.DefaultHttpxClient(event_hooks={"request": [_keep_alive]})
        # The SDK's own retries could stretch one call to half an hour.
        self._client = openai.OpenAI(base_url=url, api_key=api_key, max_retries=0, http_client=http)

    def post(self, path: str, request: Json, seconds: float) -> JsonValue:
        # The SDK's timeout is for each read, so an endpoint that trickles bytes would never meet it.
        answer: Future[JsonValue] = Future()

        def call() -> None:
            try:
                answer.set_result(self._post(path, request, seconds))
            except Exception as error:
                answer.set_exception(error)

        threading.Thread(target=call, daemon=True).start()
        try:
            return answer.result(seconds)
        except TimeoutError:
            raise EndpointError("timeout", f"no answer within {seconds:.0f} s") from None

    def _post(self, path: str, request: Json, seconds: float) -> JsonValue:
        import openai

        # ASCII JSON, because a lone surrogate in a file name or a model's reply cannot be encoded as UTF-8.
        content = json.dumps(request).encode()
        timeout = openai.Timeout(seconds + 1, connect=min(seconds, 10))
        try:
            text = self._client.post(path, cast_to=str, content=content, options={"timeout": timeout})
        except openai.APIStatusError as error:
            raise _classified(
                error.status_code, error.response.text, error.response.headers.get("retry-after")
            ) from error
        except openai.APIConnectionError as error:
            raise EndpointError("unreachable", str(error.__cause__ or error)) from error
        try:
            body: JsonValue = json.loads(text)
        except ValueError:
            raise EndpointError("busy", f"the reply is not JSON: {text[:200]}") from None
        return body


def _keep_alive(request: "httpx2.Request") -> None:
    """A transport of our own could set these options too, but would lose the proxies that the environment names."""

    def on_step(step: str, facts: dict[str, Any]) -> None:
        if step.endswith("connect_tcp.complete"):
            for option in _KEEP_ALIVE:
                facts["return_value"].get_extra_info("socket").setsockopt(*option)

    request.extensions["trace"] = on_step


def failure_in(body: JsonValue) -> EndpointError:
    """The error for a response with status 200 that holds no reply. Gateways put their upstream's error there."""
    error = body.get("error") if isinstance(body, dict) else None
    code = error.get("code") if isinstance(error, dict) else None
    return _classified(code if isinstance(code, int) else 502, json.dumps(error or body), None)


def _classified(status: int, text: str, retry_after: str | None) -> EndpointError:
    detail = f"HTTP {status}: {text[:2000]}"
    if status == 402 or _BILLING.search(text):
        return EndpointError("billing", detail)
    if status == 413 or _exceeds_whole_limit(text):
        return EndpointError("overflow", detail)
    # Before the words of an overflow, since a limit for each minute also speaks of too many tokens.
    if status == 429 or _RATE_LIMIT.search(text):
        return EndpointError("limited", detail, _seconds(retry_after))
    if _OVERFLOW.search(text):
        return EndpointError("overflow", detail)
    if status == 404 or _NO_MODEL.search(text):
        return EndpointError("model", detail)
    if status in (401, 403):
        return EndpointError("key", detail)
    if status in (408, 409) or status >= 500:
        return EndpointError("busy", detail, _seconds(retry_after))
    return EndpointError("rejected", detail)


def _exceeds_whole_limit(text: str) -> bool:
    """Whether this one request is more than a minute's limit holds, so that no wait would help."""
    match = _LIMIT_AND_SIZE.search(text)
    return match is not None and int(match[2]) > int(match[1])


def _seconds(header: str | None) -> float | None:
    with suppress(ValueError):
        return float(header or "")
    return None
