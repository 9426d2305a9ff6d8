"""What a conversation's requests cost, in the characters that the model reads."""

import itertools
import json
from collections.abc import Sequence

from app.demo.scripted_model import ModelRequest

_CACHED_SHARE_OF_PRICE = 0.1


def only_extends(requests: Sequence[ModelRequest]) -> bool:
    return all(later.startswith(earlier) for earlier, later in itertools.pairwise(map(_prompt, requests)))


def billed_characters(requests: Sequence[ModelRequest]) -> float:
    """A request's start is cached if it is the whole request before."""
    billed = 0.0
    for earlier, later in itertools.pairwise(["", *map(_prompt, requests)]):
        cached = len(earlier) if later.startswith(earlier) else 0
        billed += len(later) - cached * (1 - _CACHED_SHARE_OF_PRICE)
    return billed


def _prompt(request: ModelRequest) -> str:
    parts = [json.dumps(request.body["tools"])]
    for message in request.messages:
        calls = (call["function"] for call in message.get("tool_calls") or ())
        parts += [message["role"], message.get("content") or "", *(call["name"] + call["arguments"] for call in calls)]
    return "\n".join(parts)
