"""Who Querywright is on GitHub, and the narrow, short-lived tokens that it acts with."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal, Protocol, Self

import httpx
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from githubkit import AppAuthStrategy, TokenAuthStrategy
from pydantic import JsonValue

from app.github.api import GitHubError, parsed, retried, send
from app.github.models import App, InstallationToken
from harness.core.errors import QuerywrightError
from harness.core.text import read_text

Permissions = Mapping[str, Literal["read", "write"]]

_KEY_BYTES = 64_000
_RENEW_BEFORE = timedelta(minutes=5)
_REMEDIES = {
    401: "Check QUERYWRIGHT_APP_ID, QUERYWRIGHT_PRIVATE_KEY_FILE and this machine's clock.",
    404: "Check that the App is still installed on the repository.",
    422: "Give the App write access to contents, issues and pull requests, and accept that in the installation.",
}


class Token(Protocol):
    async def value(self) -> str: ...

    def forget(self) -> None:
        """GitHub refused the value, so the next one should be new."""


class Credentials(Protocol):
    """Access to one repository."""

    async def login(self) -> str:
        """The name under which our comments and pull requests appear."""

    def grant(self, permissions: Permissions) -> AbstractAsyncContextManager[Token]: ...


@dataclass(frozen=True)
class GitHubApp:
    api_url: str
    app_id: str
    private_key: str = field(repr=False)

    @classmethod
    def load(cls, api_url: str, app_id: str, key_file: Path) -> Self:
        remedy = "Set QUERYWRIGHT_PRIVATE_KEY_FILE to the .pem file from your GitHub App's settings page."
        if "PRIVATE KEY" in str(key_file):
            raise QuerywrightError(f"A key was given where its path belongs. {remedy}")
        try:
            pem = read_text(key_file.expanduser(), _KEY_BYTES)
            key = load_pem_private_key(pem.encode(), password=None)
        except QuerywrightError as error:
            raise QuerywrightError(f"{error} {remedy}") from None
        except (ValueError, TypeError):
            key = None
        if not isinstance(key, RSAPrivateKey):
            raise QuerywrightError(f"{key_file} is not an unencrypted RSA private key. {remedy}")
        return cls(api_url, app_id, pem)

    async def call(self, method: str, path: str, body: JsonValue = None) -> httpx.Response:
        try:
            return await send(self.api_url, AppAuthStrategy(self.app_id, self.private_key), method, path, body=body)
        except GitHubError as error:
            if remedy := _REMEDIES.get(error.status):
                raise GitHubError(f"{error} {remedy}") from None
            raise


@dataclass(frozen=True)
class AppCredentials:
    app: GitHubApp
    installation_id: int
    repository_id: int

    @retried
    async def login(self) -> str:
        # An installation token may not ask /user who it is.
        return f"{parsed(await self.app.call('GET', '/app'), App).slug}[bot]"

    @asynccontextmanager
    async def grant(self, permissions: Permissions) -> AsyncIterator[Token]:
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

    async def value(self) -> str:
        if self._current is None or self._current.expires_at - datetime.now(UTC) < _RENEW_BEFORE:
            self._current = await self._credentials.mint(self._permissions)
        return self._current.token

    def forget(self) -> None:
        self._current = None

    async def revoke(self) -> None:
        if self._current:
            auth = TokenAuthStrategy(self._current.token)
            with suppress(GitHubError):  # It expires within the hour anyway.
                await send(self._credentials.app.api_url, auth, "DELETE", "/installation/token")
