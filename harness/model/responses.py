"""The Responses API, used statelessly. OpenAI's reasoning models accept tools only here."""

from collections.abc import Iterator, Sequence, Set
from typing import Literal

from pydantic import JsonValue

from harness.core.records import Record
from harness.model.api import CACHE_MARK, Json, caches_only_when_asked
from harness.model.transcript import ModelReply, ToolCall, ToolSpec, Transcript, Turn


class _FunctionCall(Record):
    call_id: str
    name: str
    arguments: str = ""


class _Part(Record):
    text: str = ""
    refusal: str = ""


class _OutputMessage(Record):
    content: list[_Part]


class _Response(Record):
    status: Literal["completed", "incomplete"] | None = None
    output: list[Json]


class Responses:
    path = "/responses"
    usage_names = ("input_tokens", "output_tokens")
    output_caps: Sequence[str] = ("max_output_tokens",)

    def request(self, model: str, transcript: Transcript, tools: Sequence[ToolSpec], without: Set[str]) -> Json:
        items: list[JsonValue] = [
            {"role": "developer", "content": transcript.instructions},
            {"role": "user", "content": transcript.opening},
            *(item for turn in transcript.history for item in _items(model, turn)),
        ]
        # Strict mode, the default here, would make every optional argument required.
        return {
            "model": model,
            "input": items,
            "tools": [{"type": "function", "strict": False, **vars(t)} for t in tools],
        }

    def optional(self, model: str, cache_key: str) -> Json:
        # This API takes no cache mark on an item. A mark on the request caches everything up to its end.
        mark = CACHE_MARK if caches_only_when_asked(model) else {}
        return {"store": False, "include": ["reasoning.encrypted_content"], "prompt_cache_key": cache_key, **mark}

    def optional_fields(self, model: str, transcript: Transcript) -> set[str]:
        return set()

    def reply(self, model: str, body: JsonValue) -> ModelReply:
        response = _Response.model_validate(body)
        calls = [_FunctionCall.model_validate(item) for item in response.output if item.get("type") == "function_call"]
        messages = [_OutputMessage.model_validate(item) for item in response.output if item.get("type") == "message"]
        cut_off = response.status == "incomplete"
        return ModelReply(
            text="\n".join(part.text or part.refusal for message in messages for part in message.content),
            calls=tuple(ToolCall(call.call_id, call.name, call.arguments) for call in calls),
            cut_off=cut_off,
            model=model,
            # A cut-off reply may end in reasoning with nothing after it, which the API does not take back.
            provider_items=() if cut_off else tuple(filter(_replayable, response.output)),
        )


def _replayable(item: Json) -> bool:
    """Without its encrypted content, reasoning refers to a stored response, and we store none."""
    return item.get("type") != "reasoning" or bool(item.get("encrypted_content"))


def _items(model: str, turn: Turn) -> Iterator[Json]:
    reply = turn.reply
    if reply.model == model and reply.provider_items:
        yield from reply.provider_items
    else:
        if reply.text:
            yield {"role": "assistant", "content": reply.text}
        for call in reply.calls:
            yield {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}
    for call, result in zip(reply.calls, turn.results, strict=True):
        yield {"type": "function_call_output", "call_id": call.id, "output": result}
    if turn.notes:
        yield {"role": "user", "content": "\n\n".join(turn.notes)}
