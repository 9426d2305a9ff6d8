"""Takes a checked result to GitHub. The patch is stored first, so that nothing after that can cost it."""

from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from urllib.parse import quote

import structlog

from app.github.api import GitHubError
from app.github.client import RepositoryClient
from app.github.credentials import Permissions
from app.github.models import PullRequest
from app.round import ending
from app.round.answers import answer
from app.round.approval import approved_patches, fingerprint, request_marker, request_text
from app.round.ending import Ending
from app.round.files import remove, write_whole
from app.round.freshness import Freshness
from app.round.place import Branches, Place
from app.round.plan import RoundPlan
from app.round.publish import Publication, deliverable_patch
from app.round.state_store import StateStore
from app.round.supervision import Supervisor
from app.round.visit import Visit
from harness.core.records import AgentResult

_TO_PUBLISH: Permissions = {"contents": "write", "pull_requests": "write"}

log = structlog.get_logger()


class Recheck(Enum):
    """Why nothing was pushed, and the patch has to be checked again on another commit."""

    HEAD_MOVED = auto()
    BEHIND_ON_WORKFLOWS = auto()
    """A token without the `workflows` permission may not push a branch whose workflows differ from the target's."""


@dataclass
class Publisher:
    visit: Visit
    plan: RoundPlan
    branches: Branches
    store: StateStore
    supervisor: Supervisor
    place: Place
    result: AgentResult
    holds_back_ci: bool
    rescue: str = ""
    """Markdown that tells where the patch is by now."""

    async def run(self) -> Ending | Recheck:
        patch = await deliverable_patch(self.branches.clone, self.place, self.result, self.visit.redact)
        await self._keep(patch)
        await self.supervisor.confirm_wanted()
        if await self.branches.has_moved(self.place):
            return Recheck.HEAD_MOVED
        if patch and self.result.needs_approval and fingerprint(patch) not in approved_patches(self.plan.conversation):
            return await self._ask_for_approval(patch)
        publication = Publication(
            self.plan.issue, self.store.state, self.result, self.place, self.holds_back_ci,
            is_remembered=not self.store.ref.refused, earlier_title=self.plan.earlier_title,
        )  # fmt: skip
        branch = self.place.branch or await self.branches.unused_name()
        async with self.visit.allowed_to(_TO_PUBLISH) as client:
            commit = await self._push(client, publication, branch)
            if isinstance(commit, Recheck):
                return commit
            pull = await self._describe(client, publication, branch, commit)
        return await self._announce(pull, commit)

    async def _keep(self, patch: bytes) -> None:
        if patch:
            on_disk = f"in Querywright's state folder, as `unpublished/{self._copy.name}`"
            self.rescue = ending.unpushed_patch(patch, on_disk if write_whole(self._copy, patch) else None)
        if self.store.state.pending:
            self.store.update(self.store.state.before_push(patch, self.place.tip.id, self.plan.address))
            await self.store.save(self.supervisor.status.author)
        if patch and not self.store.ref.refused:
            remove(self._copy)
            self.rescue = ending.unpushed_patch(patch, f"under `{self.store.ref.name}`, and will not be paid for again")

    @property
    def _copy(self) -> Path:
        return self.visit.state_folder / "unpublished" / f"{self.result.run_id}.patch"

    async def _ask_for_approval(self, patch: bytes) -> Ending:
        address, pull = self.plan.address, self.plan.pull
        marker = request_marker(patch, address.key if address else "")
        text = request_text(patch, self.result.needs_approval, self.store.ref.name, is_kept=not self.store.ref.refused)
        number = pull.number if pull else self.plan.issue
        comment = await self.visit.client.put_comment(number, marker.prefix, marker.mark(self.visit.redact(text)))
        return ending.needs_approval(self.result, comment.html_url)

    async def _push(self, client: RepositoryClient, publication: Publication, branch: str) -> str | Recheck:
        author = self.visit.identity(self.supervisor.status.author)
        try:
            commit = await publication.push(client, self.branches.clone, branch, author)
        except GitHubError:
            if await self.branches.has_moved(self.place):
                return Recheck.HEAD_MOVED
            target = await self.visit.fetch_branch(self.branches.clone, self.plan.target)
            # The API does not say that workflows are why it refuses, so the branch itself has to tell.
            if await self.branches.lacks_workflows_of(self.place, target):
                return Recheck.BEHIND_ON_WORKFLOWS
            raise
        remove(self._copy)
        log.info("progress", stage="publish", message=f"{branch} is at {commit[:12]}")
        return commit

    async def _describe(
        self, client: RepositoryClient, publication: Publication, branch: str, commit: str
    ) -> PullRequest:
        if self.plan.pull:
            self.rescue = "The patch is pushed, but the description does not report on it yet."
            return await publication.rewrite(client, self.plan.pull.number, commit)
        compare = f"{self.visit.web_url}/compare/{quote(self.store.state.target)}...{branch}?expand=1"
        self.rescue = ending.pushed_branch(branch, compare, self.result)
        return await publication.propose(client, branch, commit)

    async def _announce(self, pull: PullRequest, commit: str) -> Ending:
        state, result = self.store.state, self.result
        self.rescue = f"The patch is in {pull.html_url}."
        is_ours = commit != self.place.tip.id or (
            state.pending is not None and await self.branches.holds(self.place, state.pending.run_id)
        )
        end = ending.updated(result, pull, commit if is_ours else None) if state.pull else ending.opened(result, pull)
        freshness = Freshness(self.visit, self.branches.clone, self.plan.issue, pull)
        end = await freshness.renew(result, commit, end, tells_pull=self.supervisor.status.number == pull.number)
        facts = f"{'Changed in' if is_ours else 'No commit was added to'} {commit}, which is {end.outcome}."
        replies = await answer(self.visit, self.plan.conversation, state.owed, facts)
        self.store.update(state.after_publishing(pull.number, commit, result.files))
        return end.adding(replies)
