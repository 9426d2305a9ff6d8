"""Chat Completions, which OpenAI-compatible endpoints speak."""

import json
import secrets
from collections.abc import Iterator, Sequence

from pydantic import ConfigDict, Field, JsonValue

from harness.core.budget import Tokens
from harness.core.records import Record
from harness.model.dialect import Json, TokenDetails, counted_tokens
from harness.model.transcript import Reply, ToolCall, ToolSpec, Transcript, Turn

# DeepSeek and OpenRouter refuse a conversation that lacks these.
_REPLAYED_FIELDS = ("reasoning_content", "reasoning_details")


class _Usage(Record):
    prompt_tokens: int
    completion_tokens: int
    prompt_tokens_details: TokenDetails | None = None


class _Metered(Record):
    usage: _Usage


class _Function(Record):
    name: str
    arguments: JsonValue = None


class _Call(Record):
    id: str | None = None
    function: _Function


class _Message(Record):
    model_config = ConfigDict(extra="allow")
    content: str | None = None
    tool_calls: list[_Call] | None = None


class _Choice(Record):
    message: _Message
    finish_reason: str | None = None


class _Completion(Record):
    choices: list[_Choice] = Field(min_length=1)


class Chat:
    path = "/chat/completions"

    def __init__(self, *, by_openai: bool) -> None:
        self._by_openai = by_openai
        # Several compatible servers ignore the newer name instead of rejecting it.
        self.output_caps: Sequence[str] = ("max_completion_tokens", "max_tokens")[:: 1 if by_openai else -1]

    def request(self, model: str, transcript: Transcript, tools: Sequence[ToolSpec]) -> Json:
        messages: list[JsonValue] = [
            {"role": "system", "content": transcript.instructions},
            {"role": "user", "content": transcript.opening},
            *(message for turn in transcript.turns for message in _messages(model, turn)),
        ]
        return {
            "model": model,
            "messages": messages,
            "tools": [{"type": "function", "function": vars(t)} for t in tools],
        }

    def optional(self, cache_key: str) -> Json:
        return {"prompt_cache_key": cache_key} if self._by_openai else {}

    def tokens(self, body: JsonValue) -> Tokens | None:
        usage = _Metered.model_validate(body).usage
        return counted_tokens(usage.prompt_tokens, usage.completion_tokens, usage.prompt_tokens_details)

    def reply(self, model: str, body: JsonValue) -> Reply:
        choice = _Completion.model_validate(body).choices[0]
        extra = choice.message.model_extra or {}
        return Reply(
            text=choice.message.content or "",
            calls=tuple(map(_tool_call, choice.message.tool_calls or ())),
            cut_off=choice.finish_reason == "length",
            model=model,
            provider_items=tuple({name: extra[name]} for name in _REPLAYED_FIELDS if extra.get(name) is not None),
        )


def _tool_call(call: _Call) -> ToolCall:
    given = call.function.arguments
    arguments = given if isinstance(given, str) else json.dumps(given or {})
    return ToolCall(call.id or f"call_{secrets.token_hex(6)}", call.function.name, arguments)


def _messages(model: str, turn: Turn) -> Iterator[Json]:
    reply = turn.reply
    message: Json = {"role": "assistant", "content": reply.text or (None if reply.calls else "(no reply)")}
    if reply.calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": _replayable(call)}}
            for call in reply.calls
        ]
    for item in reply.provider_items if reply.model == model else ():
        message |= item
    yield message
    for call, result in zip(reply.calls, turn.results, strict=True):
        yield {"role": "tool", "tool_call_id": call.id, "content": result}
    if turn.notes:
        yield {"role": "user", "content": "\n\n".join(turn.notes)}


def _replayable(call: ToolCall) -> str:
    """Servers that parse earlier calls for their chat template would reject every later request otherwise."""
    try:
        return call.arguments if isinstance(json.loads(call.arguments), dict) else "{}"
    except ValueError:
        return "{}"
