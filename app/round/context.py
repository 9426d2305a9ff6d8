"""What every kind of round needs: its request, its access to GitHub, its settings and its folders."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from app.github.api import GitHubError
from app.github.client import RepositoryClient
from app.github.clone import HEADS, Clone, Commit, Identity
from app.github.credentials import Credentials, Permissions
from app.github.models import GitHubAccount, GitHubRepository
from app.round.markers import Marker
from app.round.request import RoundRequest
from app.round.settings import RoundSettings
from app.round.spending_cap import SpendingCap
from app.round.status import StatusComment, marker_for
from app.round.write_access import WriteAccess
from harness.core.errors import QuerywrightError
from harness.core.secrets import Redactor


@dataclass(frozen=True)
class RoundContext:
    request: RoundRequest
    repository: GitHubRepository
    client: RepositoryClient
    """Its token can read and comment, but cannot push. `allowed_to` gives a client that can do more."""
    write_access: WriteAccess
    credentials: Credentials
    settings: RoundSettings
    spending_cap: SpendingCap | None
    redact: Redactor
    state_folder: Path
    scratch: Path

    @property
    def web_url(self) -> str:
        return f"{self.settings.server_url}/{self.repository.full_name}"

    def status(self, number: int | None, marker: Marker) -> StatusComment:
        labelling = self.request.labelling
        labelled_at = labelling.at if labelling and marker == marker_for(labelling.kind) else None
        return StatusComment(self.client, number, marker, self.redact, labelled_at)

    def identity(self, us: GitHubAccount | None) -> Identity:
        """The git author whose commits GitHub attributes to that account, by default our own."""
        us = us or GitHubAccount(login=self.client.login)
        return Identity(us.login, f"{us.id}+{us.login}@users.noreply.{urlsplit(self.settings.server_url).hostname}")

    @asynccontextmanager
    async def allowed_to(self, permissions: Permissions) -> AsyncIterator[RepositoryClient]:
        async with self.credentials.grant(permissions) as token:
            yield replace(self.client, token=token)

    async def new_clone(self) -> Clone:
        return await Clone.create(self.scratch / "checkout", f"{self.web_url}.git")

    async def fetch_branch(self, clone: Clone, branch: str) -> Commit:
        try:
            return await clone.fetch(self.client.token, HEADS + branch)
        except GitHubError as error:
            if error.transient or branch in await clone.branches(self.client.token, branch):
                raise
        if branch == self.repository.default_branch:
            raise QuerywrightError(f"The default branch, {branch}, has no commits. Push the project first.")
        raise QuerywrightError(f"There is no branch named {branch}.")
