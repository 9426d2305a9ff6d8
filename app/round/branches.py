"""Which branch belongs to an issue. A name proves nothing, since anyone with write access can take it."""

import itertools
import re
from dataclasses import dataclass

from app.github.client import RepositoryClient
from app.github.clone import Clone, Commit, Identity
from app.github.models import PullRequest

_FOLDER = "querywright"


@dataclass(frozen=True)
class Destination:
    branch: str
    parent: Commit


def base_trailer(base: Commit) -> str:
    return f"Querywright-Base: {base.id}"


@dataclass(frozen=True)
class IssueBranches:
    client: RepositoryClient
    clone: Clone
    issue: int

    async def open_pull(self) -> PullRequest | None:
        for branch in self._of_issue(await self._taken()):
            for pull in await self.client.pulls_from(branch):
                if pull.state == "open" and self.client.is_us(pull.user):
                    return pull
        return None

    async def destination(self, base: Commit, author: Identity) -> Destination:
        """The branch that an unfinished round left on this base, or else the first free name."""
        taken = await self._taken()
        for branch in self._of_issue(taken):
            pulls = await self.client.pulls_from(branch)
            if all(pull.state == "open" and self.client.is_us(pull.user) for pull in pulls):
                tip = await self.clone.fetch(self.client.token, branch)
                if tip.committer_email == author.email and base_trailer(base) in tip.message.splitlines():
                    return Destination(branch, tip)
        # Git cannot hold a branch and a folder of branches under one name.
        stem = f"{_FOLDER}{'-' if _FOLDER in taken else '/'}issue-{self.issue}"
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        free = (name for name in names if not any(f"{other}/".startswith(f"{name}/") for other in taken))
        return Destination(next(free), base)

    async def _taken(self) -> list[str]:
        return sorted(await self.clone.branches(self.client.token, _FOLDER, f"{_FOLDER}[/-]issue-{self.issue}*"))

    def _of_issue(self, branches: list[str]) -> list[str]:
        return [name for name in branches if re.fullmatch(rf"{_FOLDER}[/-]issue-{self.issue}(-\d+)?", name)]
