"""GitHub's manifest flow: a local page posts the manifest, and GitHub sends the browser back with a code."""

import asyncio
import secrets
import socket
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from app.round.settings import RoundSettings
from app.setup.registration import Registration, SecretFiles, redeem
from harness.core.errors import QuerywrightError

_PAGE = Path(__file__).with_name("page.html")


@dataclass
class ManifestFlow:
    github: RoundSettings
    manifest: dict[str, Any]
    files: SecretFiles
    organization: str | None = None
    _state: str = field(default_factory=lambda: secrets.token_urlsafe(24))

    def __post_init__(self) -> None:
        if self.github.api_url == "https://api.github.com" and self.github.server_url != "https://github.com":
            raise QuerywrightError(
                f"GITHUB_API_URL is not set. For Enterprise Server, use {self.github.server_url}/api/v3."
            )

    async def run(self, port: int, on_ready: Callable[[str], None]) -> Registration:
        """Serves the page until the App is registered. `on_ready` is called with the address to open."""
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise QuerywrightError(f"Cannot listen on port {port} ({error.strerror}). Choose another --port.") from None
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        result: asyncio.Future[Registration] = asyncio.get_running_loop().create_future()
        config = uvicorn.Config(self._site(address, result), log_config=None, access_log=False, lifespan="off")
        server = uvicorn.Server(config)
        result.add_done_callback(lambda _: setattr(server, "should_exit", True))
        on_ready(f"{address}/?state={self._state}")
        await server.serve([listener])
        return await result

    def _site(self, address: str, result: asyncio.Future[Registration]) -> Starlette:
        # The first page needs the state too, or any user of this machine could read it there.
        async def start(request: Request) -> Response:
            return self._refusal(request) or HTMLResponse(self._page(f"{address}/registered"))

        async def finish(request: Request) -> Response:
            if refusal := self._refusal(request):
                return refusal
            try:
                app = await redeem(self.github.api_url, request.query_params.get("code", ""))
            except QuerywrightError as error:
                result.set_exception(QuerywrightError(f"{error} Delete the App if GitHub made one, and start again."))
                return PlainTextResponse(str(error), 502)
            self.files.save(app, self.github)
            result.set_result(app)
            return RedirectResponse(app.install_url, 303)

        return Starlette(routes=[Route("/", start), Route("/registered", finish)])

    def _refusal(self, request: Request) -> Response | None:
        if secrets.compare_digest(request.query_params.get("state", "").encode(), self._state.encode()):
            return None
        return PlainTextResponse("This is not the registration that was started. Use the address in the terminal.", 403)

    def _page(self, redirect_url: str) -> str:
        account = f"/organizations/{quote(self.organization, safe='')}" if self.organization else ""
        templates = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
        return templates.from_string(_PAGE.read_text(encoding="utf-8")).render(
            manifest={**self.manifest, "redirect_url": redirect_url},
            form_url=f"{self.github.server_url}{account}/settings/apps/new?state={self._state}",
        )
