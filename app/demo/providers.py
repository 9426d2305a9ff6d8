"""What real providers demand of a conversation and add to a reply, which the scripted model does too.

As at a gateway, the model's name decides: one with `gemini` in it signs its tool calls, and one with `claude` caches
only where it is asked to.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

_UNSIGNED = "skip_thought_signature_validator"
_MOST_CACHE_MARKS = 4
_CACHE_LOOK_BACK = 20
_LEAST_CACHED_TOKENS = 1024


class ProviderRefusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class Provider:
    clock: Callable[[], float]
    limited_until: float = 0.0
    """Until the clock shows this, the limit on tokens a minute is used up."""
    _cache: set[str] = field(default_factory=set)

    def check(self, request: Json) -> None:
        """Raises `ProviderRefusal` for a request that the real provider would refuse."""
        if self.clock() < self.limited_until:
            raise ProviderRefusal(429, "Too many tokens, please wait before trying again.")
        messages = request.get("messages", [])
        calls = [call for message in messages for call in message.get("tool_calls") or ()]
        if sorted(call["id"] for call in calls) != sorted(m["tool_call_id"] for m in messages if m["role"] == "tool"):
            raise ProviderRefusal(400, "Each tool call must be followed by its result.")
        # Of the calls in one reply, only the first is signed.
        for call in (message["tool_calls"][0] for message in messages if message.get("tool_calls")):
            signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
            if "gemini" in request["model"] and signature not in (_signature_of(call), _UNSIGNED):
                raise ProviderRefusal(400, "Function call is missing a thought_signature in functionCall parts.")
        marked = [part for message in messages for part in _parts(message) if "cache_control" in part]
        if len(marked) > _MOST_CACHE_MARKS or not all(part["text"] for part in marked):
            raise ProviderRefusal(400, f"At most {_MOST_CACHE_MARKS} blocks may be cached, and no empty one.")

    def complete(self, request: Json, completion: Json) -> None:
        """Add to a chat completion what the model's provider would."""
        calls = completion["choices"][0]["message"]["tool_calls"]
        if "gemini" in request["model"] and calls:
            calls[0]["extra_content"] = {"google": {"thought_signature": _signature_of(calls[0])}}
        if "claude" in request["model"]:
            completion["usage"]["prompt_tokens_details"] = self._use_cache(request)

    def _use_cache(self, request: Json) -> Json:
        """Imitates Claude's prompt cache, which stores the prefix before a mark, and finds it near later marks."""
        prefix, prefixes, stored, read = json.dumps(request.get("tools")), [], {}, 0
        for message in request["messages"]:
            prefix += json.dumps([[part.get("text") for part in _parts(message)], message.get("tool_calls")])
            prefixes.append((digest := hashlib.sha256(prefix.encode()).hexdigest(), tokens := len(prefix) // 4))
            if tokens >= _LEAST_CACHED_TOKENS and any("cache_control" in part for part in _parts(message)):
                read = max([read, *(size for key, size in prefixes[-_CACHE_LOOK_BACK:] if key in self._cache)])
                stored[digest] = tokens
        self._cache.update(stored)
        return {"cached_tokens": read, "cache_write_tokens": max(stored.values(), default=0) - read}


def text_of(content: object) -> str:
    """A message's content is a text, or a list of parts."""
    return "".join(part.get("text", "") for part in content) if isinstance(content, list) else str(content or "")


def _parts(message: Json) -> list[Json]:
    content = message.get("content")
    return content if isinstance(content, list) else [{"text": content}]


def _signature_of(call: Json) -> str:
    return hashlib.sha256(call["id"].encode()).hexdigest()
