"""Turns a result into a branch and a pull request. Doing it twice gives one of each."""

import textwrap
from dataclasses import dataclass, replace

from app.github.api import GitHubError
from app.github.client import Proposal, RepositoryClient
from app.github.clone import Clone, Commit, Identity
from app.github.models import PullRequest
from app.round.branches import IssueBranches, base_trailer
from app.round.request import Request
from harness.core.errors import QuerywrightError
from harness.core.records import AgentResult
from harness.core.text import listed, one_line
from harness.report import inert
from harness.report.markdown import render_markdown

_WORKFLOWS = ".github/workflows/"
_TITLE_CHARACTERS = 200


@dataclass(frozen=True)
class Publication:
    request: Request
    result: AgentResult
    clone: Clone
    base: Commit
    base_branch: str
    author: Identity

    async def push(self, client: RepositoryClient) -> str:
        """Push exactly the tree that was checked, and return its branch."""
        tree = await self._checked_tree()
        target = await IssueBranches(client, self.clone, self.request.issue).destination(self.base, self.author)
        if target.parent.tree != tree:
            commit = await self.clone.commit(tree, target.parent, self._commit_message(), self.author)
            await self.clone.push(client.token, commit, target.branch)
        return target.branch

    async def propose(self, client: RepositoryClient, branch: str) -> PullRequest:
        title = self._title() if self.result.status == "verified" else f"[unverified] {self._title()}"
        context = f"Fixes #{self.request.issue}. Checked against {inert.code(self.base_branch)} at {self.base.id[:12]}."
        try:
            body = render_markdown(self.result, context=context)
            return await client.put_pull(draft := Proposal(branch, self.base_branch, title, body))
        except GitHubError as error:
            if error.status != 422 or "draft pull requests are not supported" not in str(error).lower():
                raise
        context += " **Treat this as a draft:** GitHub does not allow draft pull requests in this repository."
        body = render_markdown(self.result, context=context)
        return await client.put_pull(replace(draft, title=f"[draft] {title}", body=body, draft=False))

    async def _checked_tree(self) -> str:
        tree = await self.clone.patched_tree(self.base, self.result.patch.encode())
        if tree != self.result.tree:
            raise QuerywrightError("The patch does not give the tree that was checked, so it was not pushed.")
        paths = await self.clone.changed_paths(self.base, tree)
        if workflows := [path for path in paths if path.startswith(_WORKFLOWS)]:
            raise QuerywrightError(
                f"The patch changes {listed(workflows)}, and Querywright does not push workflow files. "
                "Make that change by hand."
            )
        return tree

    def _title(self) -> str:
        return one_line(inert.plain(self.request.title), _TITLE_CHARACTERS) or f"Issue {self.request.issue}"

    def _commit_message(self) -> str:
        # Indented, so that no line of the model's can be taken for a trailer.
        summary = textwrap.indent(textwrap.fill(inert.plain(one_line(self.result.summary, 2000)), 70), "  ")
        paragraphs = (
            self._title(),
            summary and f"In the model's words:\n{summary}",
            f"Refs: #{self.request.issue}\nQuerywright-Status: {self.result.status}\n"
            f"Querywright-Run: {self.result.run_id}\n{base_trailer(self.base)}",
        )
        return "\n\n".join(filter(None, paragraphs)) + "\n"
