"""Who Querywright is on GitHub, and the narrow, short-lived tokens that it acts with."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal, Protocol, Self, cast

import httpx
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from githubkit import AppAuthStrategy, TokenAuthStrategy
from pydantic import AliasPath, Field, JsonValue

from app.github.api import GitHubError, Value, graphql_root, parsed, retried, send
from app.github.models import App, GitHubAccount, InstallationToken
from harness.core.errors import QuerywrightError
from harness.core.records import Record
from harness.core.text import read_text

Permissions = Mapping[str, Literal["read", "write"]]

YOUNG_SECONDS = 20.0
YOUNG_PAUSES = (1.0, 2.0, 4.0, 8.0)
_ACTIONS_LOGIN = "github-actions[bot]"
_KEY_BYTES = 64_000
_RENEW_BEFORE = timedelta(minutes=5)
_REMEDIES = {
    401: "Check QUERYWRIGHT_APP_ID, QUERYWRIGHT_PRIVATE_KEY_FILE and this machine's clock.",
    404: "Check that the App is still installed on the repository.",
    422: "Let the App write contents, issues, pull requests and checks, and accept that in the installation.",
}


class AccessToken(Protocol):
    issued_at: float
    """When we got the present value, by the monotonic clock."""

    async def value(self) -> str: ...

    def forget(self) -> None:
        """GitHub refused the value, so the next one should be new."""


async def with_token(
    token: AccessToken, attempt: Callable[[str], Awaitable[Value]], refusals: Collection[int]
) -> Value:
    """Calls `attempt` with the token, and again while the token is new and is refused with one of `refusals`.

    A new token takes some seconds to reach all of GitHub's servers. Minting another would start that wait again.
    """
    secret = await token.value()
    for pause in YOUNG_PAUSES:
        is_young = time.monotonic() - token.issued_at < YOUNG_SECONDS
        try:
            return await attempt(secret)
        except GitHubError as error:
            if error.status not in refusals or not is_young:
                raise
        await asyncio.sleep(pause)
    return await attempt(secret)


class Credentials(Protocol):
    """Access to one repository."""

    async def login(self) -> str:
        """The name under which our comments and pull requests appear."""

    def grant(self, permissions: Permissions) -> AbstractAsyncContextManager[AccessToken]: ...


@dataclass(frozen=True)
class GitHubApp:
    api_url: str
    app_id: str
    private_key: RSAPrivateKey = field(repr=False)

    @classmethod
    def load(cls, api_url: str, app_id: str, key_file: Path) -> Self:
        remedy = "Set QUERYWRIGHT_PRIVATE_KEY_FILE to the .pem file from your GitHub App's settings page."
        if "PRIVATE KEY" in str(key_file):
            raise QuerywrightError(f"A key was given where its path belongs. {remedy}")
        try:
            key = load_pem_private_key(read_text(key_file.expanduser(), _KEY_BYTES).encode(), password=None)
        except QuerywrightError as error:
            raise QuerywrightError(f"{error} {remedy}") from None
        except (ValueError, TypeError):
            key = None
        if not isinstance(key, RSAPrivateKey):
            raise QuerywrightError(f"{key_file} is not an unencrypted RSA private key. {remedy}")
        return cls(api_url, app_id, key)

    async def call(self, method: str, path: str, body: JsonValue = None) -> httpx.Response:
        # githubkit hands the key to PyJWT, which would spend 60 ms a call on checking one that is given as text.
        auth = AppAuthStrategy(self.app_id, cast(str, self.private_key))
        try:
            return await send(self.api_url, auth, method, path, body=body)
        except GitHubError as error:
            if remedy := _REMEDIES.get(error.status):
                raise GitHubError(f"{error} {remedy}") from None
            raise

    async def profile(self) -> App:
        return parsed(await self.call("GET", "/app"), App)


@dataclass(frozen=True)
class AppCredentials:
    app: GitHubApp
    installation_id: int
    repository_id: int

    @retried
    async def login(self) -> str:
        # An installation token may not ask /user who it is.
        return f"{(await self.app.profile()).slug}[bot]"

    @asynccontextmanager
    async def grant(self, permissions: Permissions) -> AsyncIterator[AccessToken]:
        token = _RenewingToken(self, permissions)
        try:
            yield token
        finally:
            await token.revoke()

    async def mint(self, permissions: Permissions) -> InstallationToken:
        scope: JsonValue = {"repository_ids": [self.repository_id], "permissions": {"metadata": "read", **permissions}}
        path = f"/app/installations/{self.installation_id}/access_tokens"
        return parsed(await self.app.call("POST", path, scope), InstallationToken)


class _RenewingToken:
    def __init__(self, credentials: AppCredentials, permissions: Permissions) -> None:
        self._credentials = credentials
        self._permissions = permissions
        self._current: InstallationToken | None = None
        self._minted: list[InstallationToken] = []
        self.issued_at = 0.0

    async def value(self) -> str:
        if self._current is None or self._current.expires_at - datetime.now(UTC) < _RENEW_BEFORE:
            self._current = await self._credentials.mint(self._permissions)
            self._minted.append(self._current)
            self.issued_at = time.monotonic()
        return self._current.token

    def forget(self) -> None:
        self._current = None

    async def revoke(self) -> None:
        """Revokes every token that was minted, since one that has been replaced still works."""
        for minted in self._minted:
            auth = TokenAuthStrategy(minted.token)
            with suppress(GitHubError):  # It expires within the hour anyway.
                await send(self._credentials.app.api_url, auth, "DELETE", "/installation/token")


class _Viewer(Record):
    login: str = Field(_ACTIONS_LOGIN, validation_alias=AliasPath("data", "viewer", "login"))


@dataclass
class TokenCredentials:
    """A workflow's, an installation's or a person's token. It can be neither narrowed nor renewed."""

    api_url: str
    token: str = field(repr=False)
    issued_at: float = field(default_factory=time.monotonic)
    """The token counts as new, since the workflow's step before ours may have only just made it."""
    _login: str = ""

    async def login(self) -> str:
        self._login = self._login or await self._ask_login()
        return self._login

    @asynccontextmanager
    async def grant(self, permissions: Permissions) -> AsyncIterator[AccessToken]:
        yield self

    async def value(self) -> str:
        return self.token

    def forget(self) -> None:
        """Does nothing, since this token cannot be replaced."""

    @retried
    async def _ask_login(self) -> str:
        if user := await self._ask(self.api_url, "GET", "/user"):
            return parsed(user, GitHubAccount).login
        # An installation's token may not ask /user, but GraphQL tells it.
        viewer = await self._ask(graphql_root(self.api_url), "POST", "/graphql", {"query": "{viewer{login}}"})
        return parsed(viewer, _Viewer).login if viewer else _ACTIONS_LOGIN

    async def _ask(self, api_url: str, method: str, path: str, body: JsonValue = None) -> httpx.Response | None:
        """The response, or None if this token may not make the call."""
        try:
            return await with_token(
                self, lambda secret: send(api_url, TokenAuthStrategy(secret), method, path, body=body), [401]
            )
        except GitHubError as error:
            if error.transient or error.status not in (403, 404):
                raise
            return None
