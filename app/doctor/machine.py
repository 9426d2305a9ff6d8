"""The programs that a run needs, and a tool call on the model with the turn after it."""

import functools
import time
from collections.abc import Callable, Iterator

from harness.core.budget import Budget, Stop
from harness.core.diagnosis import Item, State
from harness.core.errors import QuerywrightError
from harness.core.secrets import Redactor
from harness.core.settings import Settings
from harness.core.trace import open_trace
from harness.dialects.registry import dialects
from harness.model.client import ModelClient
from harness.model.transcript import ToolSpec, Transcript, Turn
from harness.workspace.sandbox import Sandbox, require_program

_MACHINE = "This machine"
_TOOL = ToolSpec(
    "report_ready",
    "Report that you can call tools.",
    {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"], "additionalProperties": False},
)
_MOST_DOLLARS = 0.25
_MOST_SECONDS = 90


def attempt(section: str, name: str, look: Callable[[], str], failure: State = "missing") -> Item:
    try:
        return Item(section=section, name=name, state="ok", detail=look())
    except QuerywrightError as error:
        return Item(section=section, name=name, state=failure, detail=str(error))


def examine_machine(settings: Settings) -> Iterator[Item]:
    if settings.sandbox == "off":
        detail = "Off, so a repository's code and the model's commands can reach all that you can."
        yield Item(section=_MACHINE, name="sandbox", state="note", detail=detail)
    else:
        yield attempt(_MACHINE, "sandbox", lambda: "bubblewrap works" if Sandbox.required(settings) else "")
    for program in ("git", "rg", "socat"):
        yield attempt(_MACHINE, program, functools.partial(require_program, program))
    for each in dialects():
        yield attempt(
            _MACHINE, each.title, each.version, "note" if each.is_optional or each.fetches_servers else "missing"
        )
    yield attempt(_MACHINE, "Redis", lambda: require_program("redis-server"), "note")


def examine_model(settings: Settings) -> Item:
    started = time.monotonic()
    item = attempt("Model", "tool call", lambda: _call_a_tool(settings))
    return item.model_copy(update={"seconds": time.monotonic() - started}) if item.state == "ok" else item


def _call_a_tool(settings: Settings) -> str:
    budget = Budget(_MOST_DOLLARS, _MOST_SECONDS, max_steps=2)
    transcript = Transcript("You answer only by calling a tool.", f'Call {_TOOL.name} with the word "ready".')
    with open_trace(None, Redactor.of(settings)) as trace:
        client = ModelClient(settings, trace)
        try:
            reply = client.ask(transcript, [_TOOL], budget)
        except Stop as stop:
            raise QuerywrightError(str(stop)) from stop
        if not any(call.name == _TOOL.name for call in reply.calls):
            raise QuerywrightError(
                f"{client.name} answered without calling the tool. Set QUERYWRIGHT_MODEL to a model that can call "
                "tools, or switch on tool calls in its server."
            )
        # Many endpoints fail only when they are sent a reply of their own.
        transcript.turns.append(Turn(reply, ["Received. Call it once more."] * len(reply.calls)))
        try:
            client.ask(transcript, [_TOOL], budget)
        except Stop as stop:
            raise QuerywrightError(f"{client.name} called the tool, but the second turn failed. {stop}") from stop
    return "\n".join([f"{client.name} called the tool and took its result, for ${budget.cost:.4f}", *client.gaps])
