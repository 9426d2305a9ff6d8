"""A loopback OpenAI endpoint that replays scripted replies, over Chat Completions or Responses."""

import json
import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from app.demo.providers import Provider, ProviderRefusal, text_of

MODEL_NAME = "scripted"

Json = dict[str, Any]

# The scout and the writer list the same tools, and are told their roles. Any other stage is known by its closing tool.
_ROLE = re.compile(r"^You are now the (scout|writer)\b", re.MULTILINE)
_STAGE_TOOLS = {
    "record_constraints": "ledger",
    "report_review": "review",
    "record_feedback": "feedback",
}


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str


@dataclass(frozen=True)
class Say:
    text: str = ""
    calls: Sequence[Call] = ()
    cut_off: bool = False
    with_usage: bool = True


@dataclass(frozen=True)
class Raw:
    """An HTTP answer as given, for an endpoint that misbehaves."""

    status: int
    body: Json
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ModelRequest:
    path: str
    body: Json

    @property
    def stage(self) -> str:
        offered = [tool.get("function", tool)["name"] for tool in self.body.get("tools", [])]
        if "submit" in offered:
            return str(_ROLE.findall(text_of(self._since_role[0]["content"]))[-1])
        return next((_STAGE_TOOLS[name] for name in offered if name in _STAGE_TOOLS), "other")

    @property
    def messages(self) -> list[Json]:
        return list(self.body.get("messages") or self.body["input"])

    @property
    def results(self) -> list[str]:
        """What the tools have answered in this stage."""
        answers = [m for m in self._since_role if m.get("role") == "tool" or m.get("type") == "function_call_output"]
        return [text_of(answer.get("content", answer.get("output"))) for answer in answers]

    @property
    def text(self) -> str:
        return "\n".join(text_of(message.get("content") or message.get("output")) for message in self.messages)

    @property
    def _since_role(self) -> list[Json]:
        messages = self.messages
        told = (at for at, m in enumerate(messages) if m.get("role") == "user" and _ROLE.search(text_of(m["content"])))
        return messages[max(told, default=0) :]


Step = Say | Raw | Callable[[ModelRequest], Say | Raw]


@dataclass(frozen=True)
class Script:
    """Each stage's replies, in order. A stage that runs out of them answers in prose.

    With no `review` replies at all, the reviewer finds every constraint kept.
    """

    writer: Sequence[Step] = ()
    scout: Sequence[Step] = ()
    ledger: Sequence[Step] = ()
    review: Sequence[Step] = ()
    feedback: Sequence[Step] = ()
    other: Sequence[Step] = ()


def call(name: str, /, **arguments: object) -> Say:
    return Say(calls=[Call(name, json.dumps(arguments))])


def all_kept(request: ModelRequest) -> list[Json]:
    """A reviewer's rulings that every constraint in its brief is kept."""
    constraints = request.text.partition("\nConstraints:\n")[2].partition("\nChecks:\n")[0]
    numbers = re.findall(r"^(\d+)\. ", constraints, re.MULTILINE)
    return [{"number": int(number), "kept": True, "reason": "Nothing in the diff breaks it."} for number in numbers]


class ScriptedModel:
    def __init__(self, script: Script, on_request: Callable[[ModelRequest], None] = lambda _: None) -> None:
        self.script = script
        self.requests: list[ModelRequest] = []
        self.provider = Provider(time.monotonic)
        self._asked: Counter[str] = Counter()
        self._lock = threading.Lock()
        model = self

        class ScriptHandler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                on_request(request := ModelRequest(self.path, body))
                answer = model._answer(request)
                content = json.dumps(answer.body).encode()
                self.send_response(answer.status)
                for name, value in {"Content-Type": "application/json", **answer.headers}.items():
                    self.send_header(name, value)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

            def log_message(self, format: str, *args: object) -> None:
                """Keeps the terminal for the demo's own progress."""

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), ScriptHandler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    @property
    def environment(self) -> dict[str, str]:
        """The settings that point a run at this endpoint."""
        return {
            "OPENAI_API_KEY": "scripted-key-that-opens-nothing",
            "OPENAI_BASE_URL": self.url,
            "QUERYWRIGHT_MODEL": MODEL_NAME,
            "QUERYWRIGHT_PRICE": "0,0",
        }

    def requests_of(self, stage: str) -> list[ModelRequest]:
        return [request for request in self.requests if request.stage == stage]

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, request: ModelRequest) -> Raw:
        with self._lock:
            self.requests.append(request)
            try:
                self.provider.check(request.body)
            except ProviderRefusal as refusal:
                return Raw(refusal.status, {"error": {"message": str(refusal)}})
            number, turn = len(self.requests), self._asked[request.stage]
            self._asked[request.stage] += 1
        steps: Sequence[Step] = getattr(self.script, request.stage)
        step = steps[turn] if turn < len(steps) else Say("The script has no more replies.")
        if request.stage == "review" and not steps:
            step = call("report_review", constraints=all_kept(request))
        reply = step(request) if callable(step) else step
        if isinstance(reply, Raw):
            return reply
        render = _as_response if request.path.endswith("/responses") else _as_completion
        body = render(reply, number, len(json.dumps(request.body)) // 4, len(repr(reply)) // 4)
        if render is _as_completion:
            self.provider.complete(request.body, body)
        return Raw(200, body if reply.with_usage else {**body, "usage": None})


def _as_completion(reply: Say, number: int, sent: int, received: int) -> Json:
    calls = [
        {"id": f"call_{number}_{index}", "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
        for index, c in enumerate(reply.calls)
    ]
    message = {"role": "assistant", "content": reply.text or None, "tool_calls": calls or None}
    ending = "length" if reply.cut_off else "tool_calls" if calls else "stop"
    return {
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": ending}],
        "usage": {"prompt_tokens": sent, "completion_tokens": received},
    }


def _as_response(reply: Say, number: int, sent: int, received: int) -> Json:
    output: list[Json] = [{"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": f"e{number}"}]
    if reply.text:
        output.append(
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply.text}]}
        )
    output += [
        {"type": "function_call", "call_id": f"call_{number}_{index}", "name": c.name, "arguments": c.arguments}
        for index, c in enumerate(reply.calls)
    ]
    return {
        "object": "response",
        "status": "incomplete" if reply.cut_off else "completed",
        "output": output,
        "usage": {"input_tokens": sent, "output_tokens": received},
    }
