"""Lets a test watch, stall or spoil any request to the stand-in."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import anyio.to_thread
from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from app.demo.github.state import Refusal

# As on GitHub Enterprise Server, which lets one port serve both the API and git.
API_PATH = "/api/v3"

_REF_CALL = re.compile(r"/repos/[^/]+/[^/]+/git/(?P<ref>refs(?:/.+)?)")
_PUSH_COMMAND = re.compile(rb"[0-9a-f]{40} [0-9a-f]{40} (refs/[^\s\0]+?)(?=\0|\n|[0-9a-f]{44} |0000$)")


@dataclass(frozen=True)
class Exchange:
    method: str
    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str]
    body: bytes
    status: int = 0
    """This and `answer` are set only for hooks that run after the request."""
    answer: bytes = b""

    @property
    def pushed_refs(self) -> list[str]:
        """The refs that this request writes, by a git push or through the API."""
        if self.method in ("POST", "PATCH") and (written := _REF_CALL.fullmatch(self.path)):
            return [written["ref"] if self.method == "PATCH" else json.loads(self.body)["ref"]]
        commands = self.body.partition(b"PACK")[0] if self.path.endswith("/git-receive-pack") else b""
        return [ref.decode() for ref in _PUSH_COMMAND.findall(commands)]


Hook = Callable[[Exchange], Refusal | None]
"""It runs in a thread, so it may block. A refusal that it returns replaces the answer."""


def refusal_response(refusal: Refusal) -> Response:
    return JSONResponse(refusal.body, refusal.status, refusal.headers)


async def pass_through(
    before: Sequence[Hook], after: Sequence[Hook], request: Request, serve: RequestResponseEndpoint
) -> Response:
    path = request.url.path.removeprefix(API_PATH)
    exchange = Exchange(request.method, path, dict(request.query_params), request.headers, await request.body())
    if refusal := await _consult(before, exchange):
        return refusal_response(refusal)
    response = await serve(request)
    answer = b"".join([chunk async for chunk in response.body_iterator])  # type: ignore[attr-defined]
    if refusal := await _consult(after, replace(exchange, status=response.status_code, answer=answer)):
        return refusal_response(refusal)
    return Response(answer, response.status_code, response.headers)


async def _consult(hooks: Sequence[Hook], exchange: Exchange) -> Refusal | None:
    for hook in list(hooks):
        if isinstance(refusal := await anyio.to_thread.run_sync(hook, exchange, abandon_on_cancel=True), Refusal):
            return refusal
    return None
