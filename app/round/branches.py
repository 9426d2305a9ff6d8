"""Finds the branch of an issue, and the commits that its next patch is written on and compared with."""

from contextlib import suppress
from dataclasses import dataclass

from app.github.api import GitHubError
from app.github.clone import HEADS, Clone, Commit
from app.github.models import PullRequest
from app.round.branch_names import free_name, issue_of_branch, patterns_for
from app.round.context import RoundContext
from app.round.state import RoundState
from harness.core.errors import QuerywrightError

RUN_TRAILER = "Querywright-Run: "
WORKFLOWS = ".github/workflows/"


@dataclass(frozen=True)
class BranchPosition:
    """The commits that one pass of a round works with."""

    branch: str | None
    """None until the first commit has been pushed."""
    head: Commit
    """The commit that editing starts from, and the parent of our next commit."""
    base: Commit
    """The merge base of the head and the target branch."""
    target: Commit
    before_merge: Commit | None = None
    """Where the branch still is on GitHub, if `head` is a merge of the target that we have not pushed yet."""

    @property
    def tip(self) -> Commit:
        """The newest commit that GitHub has."""
        return self.before_merge or self.head


@dataclass(frozen=True)
class IssueBranches:
    context: RoundContext
    clone: Clone
    issue: int

    async def open_pull(self) -> PullRequest | None:
        for branch in await self._of_issue():
            for pull in await self.context.client.pulls_from(branch):
                if pull.state == "open" and self.context.client.is_us(pull.user):
                    return pull
        return None

    async def locate(self, state: RoundState, pull: PullRequest | None, target: Commit) -> BranchPosition:
        """Where to work: on the pull request, on a branch that an interrupted round pushed, or on the target."""
        if pull:
            return await self._at(pull.head.ref, target)
        if not state.pending:
            return BranchPosition(None, target, target, target)
        for branch in await self._of_issue():
            if not await self.context.client.pulls_from(branch):
                with suppress(GitHubError):  # Someone else's branch can have any history.
                    position = await self._at(branch, target)
                    is_continued = position.head.id == state.pending.onto and position.head != position.base
                    if is_continued or await self.holds(position, state.pending.run_id):
                        return position
        # On the commit that it was written on, the patch gives the very tree that the model reviewed.
        with suppress(GitHubError):
            onto = await self.clone.fetch(self.context.client.token, state.pending.onto)
            if await self.clone.merge_base(self.context.client.token, onto, target) == onto:
                return BranchPosition(None, onto, onto, target)
        return BranchPosition(None, target, target, target)

    async def lacks_workflows_of(self, position: BranchPosition, target: Commit) -> bool:
        """Whether the target's workflows have changed since the branch left it."""
        return any(
            path.startswith(WORKFLOWS) for path in await self.clone.changed_paths(position.base.tree, target.tree)
        )

    async def caught_up(self, position: BranchPosition) -> BranchPosition:
        """The position after taking in the present target. A branch merges it, since no push is forced."""
        target = position.target
        if not position.branch:
            return BranchPosition(None, target, target, target)
        if position.base == target:
            return position
        if not (tree := await self.clone.merged_tree(position.head, target)):
            raise QuerywrightError(
                f"GitHub refuses a push to {position.branch}, which lacks its target's change to {WORKFLOWS}, and the "
                "two conflict. Merge the target into the branch."
            )
        merge = await self.clone.commit(tree, [position.head.id, target.id], "Merge the target\n")
        return BranchPosition(
            position.branch, await self.clone.read_commit(merge), target, target, before_merge=position.head
        )

    async def holds(self, position: BranchPosition, run_id: str) -> bool:
        """Whether the branch has the commit of that run."""
        return await self.clone.has_commit_with(RUN_TRAILER + run_id, position.head, position.base)

    async def changed_by_people(self, position: BranchPosition) -> list[str]:
        return (
            await self.clone.paths_changed_without(RUN_TRAILER, position.head, position.base) if position.branch else []
        )

    async def has_moved(self, position: BranchPosition) -> bool:
        return (
            bool(position.branch)
            and await self.clone.tip(self.context.client.token, f"{HEADS}{position.branch}") != position.tip.id
        )

    async def unused_name(self) -> str:
        return free_name(self.issue, await self._taken())

    async def _at(self, branch: str, target: Commit) -> BranchPosition:
        head = await self.context.fetch_branch(self.clone, branch)
        return BranchPosition(
            branch, head, await self.clone.merge_base(self.context.client.token, head, target), target
        )

    async def _taken(self) -> list[str]:
        return await self.clone.branches(self.context.client.token, *patterns_for(self.issue))

    async def _of_issue(self) -> list[str]:
        return [branch for branch in await self._taken() if issue_of_branch(branch) == self.issue]
