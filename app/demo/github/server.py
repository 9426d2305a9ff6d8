"""Runs the stand-in in a thread, and sends its webhooks."""

import hmac
import json
import secrets
import socket
import threading
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import httpx
import uvicorn
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount

from app.demo.github import auth, payloads
from app.demo.github.git_http import create_bare, git_route
from app.demo.github.rest import rest_routes
from app.demo.github.state import OWNER, Issue, Json, Refusal, Repository, State

# As on GitHub Enterprise Server, which lets one port serve both the API and git.
_API_PATH = "/api/v3"


@dataclass(frozen=True)
class Delivery:
    event: str
    payload: Json
    secret: str
    guid: str = field(default_factory=lambda: str(uuid.uuid4()))

    @property
    def body(self) -> bytes:
        return json.dumps(self.payload, ensure_ascii=False).encode()

    def headers(self, body: bytes) -> dict[str, str]:
        return {
            "Content-Type": "application/json",
            "X-GitHub-Event": self.event,
            "X-GitHub-Delivery": self.guid,
            "X-Hub-Signature-256": "sha256=" + hmac.new(self.secret.encode(), body, "sha256").hexdigest(),
        }

    def send(self, webhook_url: str) -> httpx.Response:
        return httpx.post(webhook_url, content=self.body, headers=self.headers(self.body), timeout=10, trust_env=False)


class GitHubStandIn:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # It listens from here on, so a caller need not wait for the thread.
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.api_url = self.url + _API_PATH
        self.state = State(self.url)
        self.webhook_secret = secrets.token_hex(20)
        self.key_file = folder / "app.pem"
        routes = [Mount(_API_PATH, routes=rest_routes(self.state)), git_route(self.state)]
        application = Starlette(routes=routes, exception_handlers={Refusal: _refuse})
        self._server = uvicorn.Server(uvicorn.Config(application, log_config=None, access_log=False, lifespan="off"))
        self._thread = threading.Thread(target=self._server.run, args=([self._listener],), daemon=True)

    def __enter__(self) -> Self:
        self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        key = auth.app_key().private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        self.key_file.write_bytes(key)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.should_exit = True
        self._thread.join()
        self._listener.close()

    @property
    def environment(self) -> dict[str, str]:
        """The settings that make Querywright this stand-in's App."""
        return {
            "GITHUB_API_URL": self.api_url,
            "GITHUB_SERVER_URL": self.url,
            "QUERYWRIGHT_APP_ID": auth.APP_ID,
            "QUERYWRIGHT_PRIVATE_KEY_FILE": str(self.key_file),
            "QUERYWRIGHT_WEBHOOK_SECRET": self.webhook_secret,
        }

    def create_repository(self, full_name: str, files: Mapping[str, bytes], default_branch: str = "main") -> Repository:
        """A private repository on which the App is installed."""
        number = next(self.state.ids)
        repository = Repository(number, full_name, self._folder / f"{number}.git", default_branch)
        create_bare(repository.folder, default_branch)
        if files:
            repository.commit(default_branch, files)
        self.state.repositories[full_name] = repository
        return repository

    def label(self, repository: Repository, issue: Issue, name: str, sender: str = OWNER) -> Delivery:
        """Add a label, and return the delivery that GitHub would send for it."""
        if name not in issue.labels:
            issue.labels.append(name)
        payload = {
            "action": "labeled",
            "label": {"name": name},
            "issue": payloads.issue(issue),
            "repository": payloads.repository(self.url, repository),
            "sender": payloads.account(sender),
            "installation": {"id": auth.INSTALLATION_ID},
        }
        return Delivery("issues", payload, self.webhook_secret)


async def _refuse(_: Request, error: Exception) -> Response:
    assert isinstance(error, Refusal)
    return JSONResponse(error.body, error.status)
