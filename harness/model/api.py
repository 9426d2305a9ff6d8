"""What the two wire protocols have in common."""

from collections.abc import Sequence, Set
from typing import Protocol

from pydantic import JsonValue

from harness.core.budget import Tokens
from harness.core.records import Record
from harness.model.transcript import ModelReply, ToolSpec, Transcript

Json = dict[str, JsonValue]

CACHE_MARK: Json = {"cache_control": {"type": "ephemeral"}}


class TokenDetails(Record):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class ModelApi(Protocol):
    path: str
    output_caps: Sequence[str]
    """Names for the limit on output tokens, in the order to try them."""

    def request(self, model: str, transcript: Transcript, tools: Sequence[ToolSpec], without: Set[str]) -> Json:
        """The parameters that a call cannot do without. Its messages lack the optional fields named in `without`."""

    def optional(self, model: str, cache_key: str) -> Json:
        """Parameters that an endpoint may reject."""

    def optional_fields(self, model: str, transcript: Transcript) -> set[str]:
        """Fields of the messages that an endpoint may reject."""

    def tokens(self, body: JsonValue) -> Tokens | None:
        """Raises `ValidationError` if the usage is malformed."""

    def reply(self, model: str, body: JsonValue) -> ModelReply:
        """Raises `ValidationError` if the body holds no reply."""


def caches_only_when_asked(model: str) -> bool:
    return "claude" in model.lower()


def counted_tokens(sent: int, received: int, details: TokenDetails | None) -> Tokens | None:
    """No real call takes zero tokens, so zeros mean that the endpoint does not count."""
    if sent <= 0 or received < 0:
        return None
    details = details or TokenDetails()
    cached = min(max(details.cached_tokens or 0, 0), sent)
    return Tokens(sent, received, cached, min(max(details.cache_write_tokens or 0, 0), sent - cached))
