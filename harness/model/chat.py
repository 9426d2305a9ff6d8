"""Chat Completions, which OpenAI-compatible endpoints speak."""

import json
import secrets
from collections.abc import Iterator, Sequence, Set

from pydantic import ConfigDict, Field, JsonValue

from harness.core.records import Record
from harness.model.api import CACHE_MARK, Json, caches_only_when_asked
from harness.model.transcript import ModelReply, ToolCall, ToolSpec, Transcript, Turn

# Gemini refuses a call that lacks its signature. This is Google's placeholder for one that another model made.
_UNSIGNED: Json = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


class _Function(Record):
    name: str
    arguments: JsonValue = None


class _Extensible(Record):
    model_config = ConfigDict(extra="allow")

    @property
    def added(self) -> Json:
        """The provider's own fields, such as reasoning and signatures, which it may demand back."""
        return {name: value for name, value in (self.model_extra or {}).items() if value is not None}


class _ChatCall(_Extensible):
    id: str | None = None
    type: str | None = None
    function: _Function


class _ChatMessage(_Extensible):
    role: str | None = None
    content: str | list[Json] | None = None
    tool_calls: list[_ChatCall] | None = None


class _Choice(Record):
    message: _ChatMessage
    finish_reason: str | None = None


class _Completion(Record):
    choices: list[_Choice] = Field(min_length=1)


class Chat:
    path = "/chat/completions"
    usage_names = ("prompt_tokens", "completion_tokens")

    def __init__(self, *, by_openai: bool) -> None:
        self._by_openai = by_openai
        # Several compatible servers ignore the newer name instead of rejecting it.
        self.output_caps: Sequence[str] = ("max_completion_tokens", "max_tokens")[:: 1 if by_openai else -1]

    def request(self, model: str, transcript: Transcript, tools: Sequence[ToolSpec], without: Set[str]) -> Json:
        groups: list[list[Json]] = [
            [{"role": "system", "content": transcript.instructions}],
            [{"role": "user", "content": transcript.opening}],
            *(list(_messages(model, turn, without)) for turn in transcript.history),
        ]
        if caches_only_when_asked(model) and without.isdisjoint(CACHE_MARK):
            # The instructions serve other conversations too. The end of the last request is marked again, because
            # the cache is searched only a little way back from each mark.
            for at in {0, len(groups) - 2, len(groups) - 1}:
                groups[at] = _marked_for_cache(groups[at])
        return {
            "model": model,
            "messages": [message for group in groups for message in group],
            "tools": [{"type": "function", "function": vars(t)} for t in tools],
        }

    def optional(self, model: str, cache_key: str) -> Json:
        return {"prompt_cache_key": cache_key} if self._by_openai else {}

    def optional_fields(self, model: str, transcript: Transcript) -> set[str]:
        added = {name for turn in transcript.history for item in _added(model, turn.reply) for name in item}
        return added | set(CACHE_MARK if caches_only_when_asked(model) else ())

    def reply(self, model: str, body: JsonValue) -> ModelReply:
        choice = _Completion.model_validate(body).choices[0]
        message, calls = choice.message, choice.message.tool_calls or ()
        parts: Json = {"content": [*message.content]} if message.content and isinstance(message.content, list) else {}
        return ModelReply(
            text=_text(message.content),
            calls=tuple(map(_tool_call, calls)),
            cut_off=choice.finish_reason == "length",
            model=model,
            provider_items=(message.added | parts, *(call.added for call in calls)),
        )


def _text(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "".join(str(part.get("text", "")) for part in content if part.get("type") == "text")
    return content or ""


def _tool_call(call: _ChatCall) -> ToolCall:
    given = call.function.arguments
    arguments = given if isinstance(given, str) else json.dumps(given or {})
    return ToolCall(call.id or f"call_{secrets.token_hex(6)}", call.function.name, arguments)


def _messages(model: str, turn: Turn, without: Set[str]) -> Iterator[Json]:
    reply = turn.reply
    own, *of_calls = ({name: item[name] for name in item if name not in without} for item in _added(model, reply))
    message: Json = {"role": "assistant", "content": reply.text or (None if reply.calls else "(no reply)"), **own}
    if reply.calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": _replayable(call)}, **more}
            for call, more in zip(reply.calls, of_calls, strict=True)
        ]
    yield message
    for call, result in zip(reply.calls, turn.results, strict=True):
        yield {"role": "tool", "tool_call_id": call.id, "content": result}
    if turn.notes:
        yield {"role": "user", "content": "\n\n".join(turn.notes)}


def _added(model: str, reply: ModelReply) -> Sequence[Json]:
    """The provider's own fields for the message, and then for each of its calls. They mean nothing to another model."""
    if reply.model == model and len(reply.provider_items) == 1 + len(reply.calls):
        return reply.provider_items
    return [{}, *[_UNSIGNED if "gemini" in model.lower() else {}] * len(reply.calls)]


def _marked_for_cache(group: list[Json]) -> list[Json]:
    """The messages, with a request to cache all up to the last of them that can carry one."""
    for at, message in reversed(list(enumerate(group))):
        if message["role"] != "assistant" and str(message["content"]).strip():
            marked: Json = {**message, "content": [{"type": "text", "text": message["content"], **CACHE_MARK}]}
            return [*group[:at], marked, *group[at + 1 :]]
    return group


def _replayable(call: ToolCall) -> str:
    """Servers that parse earlier calls for their chat template would reject every later request otherwise."""
    try:
        return call.arguments if isinstance(json.loads(call.arguments), dict) else "{}"
    except ValueError:
        return "{}"
