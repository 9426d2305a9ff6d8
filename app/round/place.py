"""Where an issue's work stands in git."""

from contextlib import suppress
from dataclasses import dataclass

from app.github.api import GitHubError
from app.github.clone import HEADS, Clone, Commit
from app.github.models import PullRequest
from app.round.branch_names import free_name, issue_of_branch, patterns_for
from app.round.state import State
from app.round.visit import Visit
from harness.core.errors import QuerywrightError

RUN_TRAILER = "Querywright-Run: "
WORKFLOWS = ".github/workflows/"


@dataclass(frozen=True)
class Place:
    branch: str | None
    """None until there is one."""
    head: Commit
    """Where editing starts, and the parent of our next commit."""
    base: Commit
    """Where the head parted from the target branch."""
    target: Commit
    before_merge: Commit | None = None
    """Set if the head is a merge of the target that only we have yet. The branch is then still at this commit."""

    @property
    def tip(self) -> Commit:
        """What GitHub has of the head."""
        return self.before_merge or self.head


@dataclass(frozen=True)
class Branches:
    visit: Visit
    clone: Clone
    issue: int

    async def open_pull(self) -> PullRequest | None:
        for branch in await self._of_issue():
            for pull in await self.visit.client.pulls_from(branch):
                if pull.state == "open" and self.visit.client.is_us(pull.user):
                    return pull
        return None

    async def locate(self, state: State, pull: PullRequest | None, target: Commit) -> Place:
        if pull:
            return await self._at(pull.head.ref, target)
        if not state.pending:
            return Place(None, target, target, target)
        for branch in await self._of_issue():
            if not await self.visit.client.pulls_from(branch):
                with suppress(GitHubError):  # Someone else's branch can have any history.
                    place = await self._at(branch, target)
                    is_continued = place.head.id == state.pending.onto and place.head != place.base
                    if is_continued or await self.holds(place, state.pending.run_id):
                        return place
        # On the commit that it was written on, the patch gives the very tree that the model reviewed.
        with suppress(GitHubError):
            onto = await self.clone.fetch(self.visit.client.token, state.pending.onto)
            if await self.clone.merge_base(self.visit.client.token, onto, target) == onto:
                return Place(None, onto, onto, target)
        return Place(None, target, target, target)

    async def lacks_workflows_of(self, place: Place, target: Commit) -> bool:
        """Whether the target's workflows have changed since the branch left it."""
        return any(path.startswith(WORKFLOWS) for path in await self.clone.changed_paths(place.base.tree, target.tree))

    async def caught_up(self, place: Place) -> Place:
        """The same place on top of the present target. A branch gets there by a merge, since no push is forced."""
        target = place.target
        if not place.branch:
            return Place(None, target, target, target)
        if place.base == target:
            return place
        if not (tree := await self.clone.merged_tree(place.head, target)):
            raise QuerywrightError(
                f"GitHub refuses a push to {place.branch}, which lacks its target's change to {WORKFLOWS}, and the "
                "two conflict. Merge the target into the branch."
            )
        merge = await self.clone.commit(tree, [place.head.id, target.id], "Merge the target\n")
        return Place(place.branch, await self.clone.read_commit(merge), target, target, before_merge=place.head)

    async def holds(self, place: Place, run_id: str) -> bool:
        return await self.clone.has_commit_with(RUN_TRAILER + run_id, place.head, place.base)

    async def changed_by_people(self, place: Place) -> list[str]:
        return await self.clone.paths_changed_without(RUN_TRAILER, place.head, place.base) if place.branch else []

    async def has_moved(self, place: Place) -> bool:
        return (
            bool(place.branch)
            and await self.clone.tip(self.visit.client.token, f"{HEADS}{place.branch}") != place.tip.id
        )

    async def unused_name(self) -> str:
        return free_name(self.issue, await self._taken())

    async def _at(self, branch: str, target: Commit) -> Place:
        head = await self.visit.fetch_branch(self.clone, branch)
        return Place(branch, head, await self.clone.merge_base(self.visit.client.token, head, target), target)

    async def _taken(self) -> list[str]:
        return await self.clone.branches(self.visit.client.token, *patterns_for(self.issue))

    async def _of_issue(self) -> list[str]:
        return [branch for branch in await self._taken() if issue_of_branch(branch) == self.issue]
