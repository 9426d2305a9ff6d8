"""What every kind of round has at hand."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from app.github.api import GitHubError
from app.github.client import RepositoryClient
from app.github.clone import HEADS, Clone, Commit, Identity
from app.github.credentials import Credentials, Permissions
from app.github.models import Account, Repository
from app.round.markers import Marker
from app.round.purse import Purse
from app.round.request import Request
from app.round.settings import RoundSettings
from app.round.status import StatusComment, marker_for
from app.round.writers import Writers
from harness.core.errors import QuerywrightError
from harness.core.secrets import Redactor


@dataclass(frozen=True)
class Visit:
    request: Request
    repository: Repository
    client: RepositoryClient
    """It can comment, and cannot push."""
    writers: Writers
    credentials: Credentials
    settings: RoundSettings
    purse: Purse | None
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

    def identity(self, us: Account | None) -> Identity:
        """The address by which GitHub attributes a commit to an account."""
        us = us or Account(login=self.client.login)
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
