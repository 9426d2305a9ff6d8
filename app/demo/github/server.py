"""Runs the stand-in in a thread."""

import functools
import secrets
import socket
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount

from app.demo.github import auth
from app.demo.github.git_http import create_bare, git_route
from app.demo.github.hooks import API_PATH, Hook, pass_through, refusal_response
from app.demo.github.people import UserActions
from app.demo.github.rest import other_routes, rest_routes
from app.demo.github.state import ACTIONS_BOT, WRITE_ALL, Refusal, StandInRepository, StandInState


class GitHubStandIn(UserActions):
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # It listens from here on, so a caller need not wait for the thread.
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.api_url = self.url + API_PATH
        self.webhook_secret = secrets.token_hex(20)
        self.key_file = folder / "app.pem"
        self.before: list[Hook] = []
        self.after: list[Hook] = []
        super().__init__(StandInState(self.url, self.webhook_secret))
        application = Starlette(
            routes=[Mount(API_PATH, routes=rest_routes()), *other_routes(), git_route(self.state)],
            middleware=[Middleware(BaseHTTPMiddleware, functools.partial(pass_through, self.before, self.after))],
            exception_handlers={Refusal: _refuse},
        )
        application.state.github = self.state
        config = uvicorn.Config(
            application, log_config=None, access_log=False, lifespan="off", timeout_graceful_shutdown=1
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._listener],), daemon=True)

    def __enter__(self) -> Self:
        self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.key_file.write_text(auth.app_pem())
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

    def create_repository(
        self, full_name: str, files: Mapping[str, bytes], default_branch: str = "main"
    ) -> StandInRepository:
        """A private repository on which the App is installed."""
        repository = self._empty_repository(full_name, default_branch)
        if files:
            repository.commit(default_branch, files)
        self.state.repositories[full_name] = repository
        return repository

    def fork(self, repository: StandInRepository, owner: str) -> StandInRepository:
        """A fork of the repository, on which the App is not installed."""
        fork = self._empty_repository(f"{owner}/{repository.full_name.partition('/')[2]}", repository.default_branch)
        fork.git("fetch", "--quiet", repository.folder, "refs/heads/*:refs/heads/*")
        return fork

    def actions_token(self, repository: StandInRepository, **permissions: str) -> str:
        """A workflow's GITHUB_TOKEN. With no permissions named, it has those that the App has by default."""
        return auth.issue_token(self.state, [repository.id], permissions or WRITE_ALL, ACTIONS_BOT)

    def personal_token(self, login: str) -> str:
        """A person's token, which opens the repositories in which they have a role."""
        ids = [repository.id for repository in self.state.repositories.values() if login in repository.roles]
        return auth.issue_token(self.state, ids, WRITE_ALL, login)

    def _empty_repository(self, full_name: str, default_branch: str) -> StandInRepository:
        number = next(self.state.ids)
        repository = StandInRepository(number, full_name, self._folder / f"{number}.git", default_branch)
        create_bare(repository.folder, default_branch)
        return repository


async def _refuse(_: Request, error: Exception) -> Response:
    assert isinstance(error, Refusal)
    return refusal_response(error)
