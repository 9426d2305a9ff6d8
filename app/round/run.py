"""The round: authorise, check out, run the harness, publish, and say how it ended."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote, urlsplit

from app.github.api import GitHubError
from app.github.client import RepositoryClient
from app.github.clone import Clone, Identity
from app.github.credentials import Credentials, Permissions
from app.github.models import Account, Comment, Repository
from app.round import ending
from app.round.branches import IssueBranches
from app.round.child import run_harness
from app.round.ending import Ending
from app.round.publish import Publication
from app.round.request import Request, is_our_label
from app.round.settings import RoundSettings
from app.round.status import WORKING, StatusComment
from harness.core.errors import QuerywrightError
from harness.core.records import AgentResult, Progress
from harness.core.secrets import Redactor
from harness.core.settings import Settings
from harness.workspace.scratch import scratch_folder

# No token that can write code exists while the model works.
_TO_WORK: Permissions = {"contents": "read", "pull_requests": "read", "issues": "write"}
_TO_PUBLISH: Permissions = {"contents": "write", "pull_requests": "write"}
_LAST_WORDS_SECONDS = 5

log = logging.getLogger(__name__)


async def run_round(request: Request, credentials: Credentials, settings: RoundSettings) -> Ending:
    """Raises only if the ending could not be told on the issue."""
    async with credentials.grant(_TO_WORK) as token:
        client = RepositoryClient(settings.api_url, request.repository.full_name, token, await credentials.login())
        repository = await client.repository()
        if repository.id != request.repository.id:
            raise GitHubError(f"{repository.full_name} is no longer the repository in which the label was set.")
        client = replace(client, full_name=repository.full_name)
        status = _status_comment(client, request)
        return await _Round(request, repository, credentials, settings, client, status).run()


async def report_failure(request: Request, credentials: Credentials, settings: RoundSettings, cause: str) -> None:
    """For a round that will not be tried again."""
    async with credentials.grant({"issues": "write"}) as token:
        client = RepositoryClient(settings.api_url, request.repository.full_name, token, await credentials.login())
        await _status_comment(client, request).say(ending.failed(cause).comment, "failed")


def _status_comment(client: RepositoryClient, request: Request) -> StatusComment:
    return StatusComment(client, request.issue, Redactor.of(Settings.load()))


@dataclass(frozen=True)
class _Round:
    request: Request
    repository: Repository
    credentials: Credentials
    settings: RoundSettings
    client: RepositoryClient
    status: StatusComment

    async def run(self) -> Ending:
        issue = await self.client.issue(self.request.issue)
        if issue is None:
            return ending.withdrawn()
        if issue.state != "open" or not any(map(is_our_label, issue.labels)):
            # Only a round that was cut off has a comment to close.
            return await self._tell(ending.withdrawn(), when=await self.status.state() == WORKING)
        if not await self.client.may_write(self.request.labeller):
            # Someone without write access must not be able to wipe out the report of an earlier round.
            return await self._tell(ending.refused(self.request.labeller), when=await self.status.state() is None)
        return await self._tell(await self._attempt())

    async def _tell(self, end: Ending, *, when: bool = True) -> Ending:
        if when:
            await self.status.say(end.comment, end.outcome)
        return end

    async def _attempt(self) -> Ending:
        comment = await self.status.say("**Working on it.**")
        try:
            with scratch_folder() as folder:
                return await self._work(folder, comment)
        except QuerywrightError as error:
            return self._failed(error)
        except asyncio.CancelledError:
            with suppress(GitHubError, TimeoutError):
                notice = "**Interrupted:** the worker was stopped. The run starts again when one is back."
                await asyncio.wait_for(self.status.say(notice), _LAST_WORDS_SECONDS)
            raise
        except Exception as error:
            log.exception("%s hit an internal error", self.request.name)
            return ending.failed(f"Querywright hit an internal error ({type(error).__name__}). See the worker's log.")

    async def _work(self, folder: Path, comment: Comment) -> Ending:
        clone = await Clone.create(folder / "checkout", f"{self._web_url}.git")
        if pull := await IssueBranches(self.client, clone, self.request.issue).open_pull():
            return ending.already_open(pull)
        branch = self.repository.default_branch
        if not await clone.branches(self.client.token, branch):
            raise QuerywrightError(f"The default branch, {branch}, has no commits. Push the project first.")
        base = await clone.fetch(self.client.token, branch)
        await clone.check_out(base)
        result = await self._run_harness(folder / "task.md", clone, comment)
        if not result.patch or result.status in ("no_patch", "needs_answer"):
            return ending.without_patch(result)
        author = self._identity(comment.user or Account(login=self.client.login))
        return await self._publish(Publication(self.request, result, clone, base, branch, author))

    async def _run_harness(self, task_file: Path, clone: Clone, comment: Comment) -> AgentResult:
        task_file.write_text(self.request.task, encoding="utf-8")
        async with self.status.following(comment) as show:

            def on_progress(progress: Progress) -> None:
                log.info("%s [%s] %s", self.request.name, progress.stage, progress.message)
                show(progress)

            return await run_harness(task_file, clone.folder, self.settings, on_progress)

    async def _publish(self, publication: Publication) -> Ending:
        result = publication.result
        # Saved first: from here on, whatever goes wrong must not cost the patch.
        saved = Settings.load().state_dir.expanduser() / "unpublished" / f"{result.run_id}.patch"
        saved.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        saved.write_bytes(result.patch.encode())
        async with self.credentials.grant(_TO_PUBLISH) as token:
            client = replace(self.client, token=token)
            try:
                branch = await publication.push(client)
            except QuerywrightError as error:
                return self._failed(error, ending.unpushed_patch(result))
            saved.unlink()
            log.info("%s [publish] Pushed %s", self.request.name, branch)
            try:
                return ending.published(result, await publication.propose(client, branch))
            except GitHubError as error:
                compare = f"{self._web_url}/compare/{quote(publication.base_branch)}...{branch}?expand=1"
                return self._failed(error, ending.pushed_branch(branch, compare, result))

    def _failed(self, error: QuerywrightError, rescue: str = "") -> Ending:
        log.error("%s failed: %s", self.request.name, error)
        return ending.failed(self.status.redact(str(error)), rescue)

    def _identity(self, us: Account) -> Identity:
        """The address by which GitHub attributes a commit to an account."""
        return Identity(us.login, f"{us.id}+{us.login}@users.noreply.{urlsplit(self.settings.server_url).hostname}")

    @property
    def _web_url(self) -> str:
        return f"{self.settings.server_url}/{self.repository.full_name}"
