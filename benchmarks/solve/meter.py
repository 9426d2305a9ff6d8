"""Stands between an agent and the model, and prices each call in the same way for every agent.

Endpoints differ in what they cache and in whether they say so. Here, the start of a request is cached as far as its
tools and whole messages repeat an earlier request's, and costs a tenth. The agent is told so in each reply's usage.
"""

import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from app.demo.providers import Json, text_of
from harness.core.budget import Tokens
from harness.core.records import Usage
from harness.core.settings import Settings
from harness.model.endpoint import OPENAI_URL
from harness.model.prices import CAUTIOUS_PRICE, Prices

CALLS_FILE = "calls.jsonl"
_CACHED_SHARE_OF_PRICE = 0.1


@dataclass
class Meter:
    rates: tuple[float, float, float]
    """Dollars a million tokens: input, output and cached input."""
    url: str = ""
    calls: list[Tokens] = field(default_factory=list)
    _prompts: list[list[str]] = field(default_factory=list)

    @property
    def cost(self) -> float:
        return sum(Prices(self.rates).cost("", call) for call in self.calls)

    def usage(self, seconds: float) -> Usage:
        return Usage(
            steps=len(self.calls),
            input_tokens=sum(call.input for call in self.calls),
            cached_tokens=sum(call.cached for call in self.calls),
            output_tokens=sum(call.output for call in self.calls),
            seconds=seconds,
        )

    def count(self, request: Json, usage: Json) -> Json:
        """Note a call, and give its usage with our count of cached tokens in place of the endpoint's."""
        sent, received = (
            ("input_tokens", "output_tokens") if "input" in request else ("prompt_tokens", "completion_tokens")
        )
        prompt = _parts_of(request)
        repeated = max((_shared_size(prompt, earlier) for earlier in self._prompts), default=0)
        cached = usage[sent] * repeated // sum(map(len, prompt))
        self._prompts.append(prompt)
        self.calls.append(Tokens(usage[sent], usage[received], cached))
        return usage | {f"{sent}_details": {"cached_tokens": cached}}


@contextmanager
def metered(endpoint: str | None, folder: Path) -> Iterator[Meter]:
    """Passes the calls that reach the meter's `url` on to the endpoint, and keeps them in the folder."""
    sent, received, *_ = Settings.load().price or CAUTIOUS_PRICE
    meter, lock = Meter((sent, received, sent * _CACHED_SHARE_OF_PRICE)), threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            url = (endpoint or OPENAI_URL).rstrip("/") + self.path.removeprefix("/v1")
            key = {"Authorization": self.headers.get("Authorization", "")}
            answer = httpx.post(url, json=request, headers=key, timeout=None)
            content = answer.content
            if answer.is_success and (reply := answer.json()).get("usage"):
                with lock, (folder / CALLS_FILE).open("a") as log:
                    reply["usage"] = meter.count(request, reply["usage"])
                    print(json.dumps({"request": request, "reply": reply}), file=log)
                content = json.dumps(reply).encode()
            self.send_response(answer.status_code)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, format: str, *args: object) -> None:
            """Keeps the terminal for the benchmark's own progress."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        meter.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield meter
        finally:
            server.shutdown()


def _parts_of(request: Json) -> list[str]:
    """In the order in which a model reads them. A mark that asks for caching is no part of a message."""
    messages = request.get("messages") or request["input"]
    plain = ({**message, "content": text_of(message.get("content"))} for message in messages)
    return [json.dumps(part) for part in (request.get("tools", []), *plain)]


def _shared_size(ours: Sequence[str], theirs: Sequence[str]) -> int:
    size = 0
    for one, other in zip(ours, theirs, strict=False):
        if one != other:
            break
        size += len(one)
    return size
