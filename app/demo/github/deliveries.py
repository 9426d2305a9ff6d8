"""Webhook deliveries, and GitHub's record of each attempt to send one."""

import functools
import hmac
import itertools
import json
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import httpx

_ATTEMPT_IDS = itertools.count(1)


@dataclass
class DeliveryAttempt:
    delivery: "WebhookDelivery"
    url: str
    status: int
    """0 if nothing answered."""
    redelivery: bool
    id: int = field(default_factory=lambda: next(_ATTEMPT_IDS))
    at: datetime = field(default_factory=lambda: datetime.now(UTC))


@dataclass(frozen=True)
class WebhookDelivery:
    event: str
    payload: dict[str, Any]
    secret: str
    guid: str = field(default_factory=lambda: str(uuid.uuid4()))
    log: list[DeliveryAttempt] = field(default_factory=list, repr=False, compare=False)

    @property
    def body(self) -> bytes:
        return json.dumps(self.payload, ensure_ascii=False).encode()

    def headers(self, body: bytes) -> dict[str, str]:
        return {
            "Content-Type": "application/json",
            "X-GitHub-Event": self.event,
            "X-GitHub-Delivery": self.guid,
            "X-Hub-Signature-256": "sha256=" + hmac.new(self.secret.encode(), body, "sha256").hexdigest(),
        }

    def send(self, webhook_url: str, *, redelivery: bool = False) -> httpx.Response:
        body, status = self.body, 0
        try:
            response = _client().post(webhook_url, content=body, headers=self.headers(body))
            status = response.status_code
            return response
        finally:
            self.log.append(DeliveryAttempt(self, webhook_url, status, redelivery))


@functools.cache
def _client() -> httpx.Client:
    """Shared, because making one takes longer than a delivery. Each delivery has a connection of its own."""
    return httpx.Client(timeout=10, trust_env=False, limits=httpx.Limits(max_keepalive_connections=0))
