"""What the two APIs, Responses and Chat Completions, have in common."""

from collections.abc import Sequence, Set
from typing import Protocol

from pydantic import JsonValue, ValidationError

from harness.core.budget import Tokens
from harness.core.records import Record
from harness.model.transcript import ModelReply, ToolSpec, Transcript

Json = dict[str, JsonValue]

CACHE_MARK: Json = {"cache_control": {"type": "ephemeral"}}


class _TokenDetails(Record):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _TokenCounts(Record):
    sent: int
    received: int
    total: int | None
    details: _TokenDetails | None


class ModelApi(Protocol):
    path: str
    output_caps: Sequence[str]
    """Names for the limit on output tokens, in the order to try them."""
    usage_names: tuple[str, str]
    """What its usage calls the tokens that were sent, and those that were received."""

    def request(self, model: str, transcript: Transcript, tools: Sequence[ToolSpec], without: Set[str]) -> Json:
        """The parameters that a call cannot do without. Its messages lack the optional fields named in `without`."""

    def optional(self, model: str, cache_key: str) -> Json:
        """Parameters that an endpoint may reject."""

    def optional_fields(self, model: str, transcript: Transcript) -> set[str]:
        """Fields of the messages that an endpoint may reject."""

    def reply(self, model: str, body: JsonValue) -> ModelReply:
        """Raises `ValidationError` if the body holds no reply."""


def caches_only_when_asked(model: str) -> bool:
    return "claude" in model.lower()


def reported_tokens(api: ModelApi, body: JsonValue) -> Tokens | None:
    """None if the usage is missing or malformed. No real call takes zero tokens, so zero counts as missing."""
    if not (isinstance(body, dict) and isinstance(usage := body.get("usage"), dict)):
        return None
    sent, received = api.usage_names
    names = {"sent": sent, "received": received, "total": "total_tokens", "details": f"{sent}_details"}
    try:
        counts = _TokenCounts.model_validate({field: usage.get(name) for field, name in names.items()})
    except ValidationError:
        return None
    # Some providers bill for thinking that only their total counts.
    output = max(counts.received, (counts.total or 0) - counts.sent)
    if counts.sent <= 0 or output < 0:
        return None
    details = counts.details or _TokenDetails()
    cached = min(max(details.cached_tokens or 0, 0), counts.sent)
    return Tokens(counts.sent, output, cached, min(max(details.cache_write_tokens or 0, 0), counts.sent - cached))
