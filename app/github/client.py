"""The REST calls on one repository. Each write is safe to repeat."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import quote

import httpx
from githubkit import TokenAuthStrategy
from pydantic import JsonValue

from app.github.api import GitHubError, parsed, retried, send
from app.github.credentials import Token
from app.github.models import Account, Comment, Issue, Permission, PullRequest, Repository

Item = TypeVar("Item")
Query = Mapping[str, str | int]


@dataclass(frozen=True)
class Proposal:
    branch: str
    base: str
    title: str
    body: str
    draft: bool = True


@dataclass(frozen=True)
class RepositoryClient:
    api_url: str
    full_name: str
    token: Token
    login: str

    def is_us(self, account: Account | None) -> bool:
        return account is not None and account.login == self.login

    @retried
    async def repository(self) -> Repository:
        return parsed(await self._call("GET", ""), Repository)

    @retried
    async def issue(self, number: int) -> Issue | None:
        response = await self._get_if_present(f"/issues/{number}")
        return parsed(response, Issue) if response else None

    @retried
    async def may_write(self, login: str) -> bool:
        # A payload's author_association neither proves write access nor rules it out.
        response = await self._get_if_present(f"/collaborators/{quote(login, safe='')}/permission")
        return response is not None and parsed(response, Permission).permission in ("admin", "write")

    @retried
    async def own_comment(self, issue: int, marker: str) -> Comment | None:
        return await self._own_comment(issue, marker)

    @retried
    async def put_comment(self, issue: int, marker: str, body: str) -> Comment:
        """Rewrite our comment that starts with `marker`, or post it if there is none."""
        if comment := await self._own_comment(issue, marker):
            return await self.edit_comment(comment.id, body)
        return parsed(await self._call("POST", f"/issues/{issue}/comments", body={"body": body}), Comment)

    async def edit_comment(self, comment_id: int, body: str) -> Comment:
        """A single attempt."""
        return parsed(await self._call("PATCH", f"/issues/comments/{comment_id}", body={"body": body}), Comment)

    @retried
    async def pulls_from(self, branch: str) -> list[PullRequest]:
        return await self._pulls_from(branch, "all")

    @retried
    async def put_pull(self, proposal: Proposal) -> PullRequest:
        """Open the pull request, or rewrite ours if the branch has one."""
        words: dict[str, JsonValue] = {"title": proposal.title, "body": proposal.body}
        for pull in await self._pulls_from(proposal.branch, "open"):
            if self.is_us(pull.user):
                return parsed(await self._call("PATCH", f"/pulls/{pull.number}", body=words), PullRequest)
        request = {**words, "head": proposal.branch, "base": proposal.base, "draft": proposal.draft}
        try:
            return parsed(await self._call("POST", "/pulls", body=request), PullRequest)
        except GitHubError as error:
            # The list can lag behind a pull request that was just opened.
            error.transient |= "already exists" in str(error)
            raise

    async def _own_comment(self, issue: int, marker: str) -> Comment | None:
        comments = await self._list(f"/issues/{issue}/comments", list[Comment], {})
        return next((item for item in comments if self.is_us(item.user) and item.body.startswith(marker)), None)

    async def _pulls_from(self, branch: str, state: str) -> list[PullRequest]:
        owner = self.full_name.partition("/")[0]
        return await self._list("/pulls", list[PullRequest], {"head": f"{owner}:{branch}", "state": state})

    async def _list(self, path: str, shape: type[list[Item]], query: Query) -> list[Item]:
        items: list[Item] = []
        for page in itertools.count(1):
            response = await self._call("GET", path, query={**query, "per_page": 100, "page": page})
            items += parsed(response, shape)
            if "next" not in response.links:
                break
        return items

    async def _get_if_present(self, path: str) -> httpx.Response | None:
        try:
            return await self._call("GET", path)
        except GitHubError as error:
            if error.status in (404, 410):
                return None
            raise

    async def _call(
        self, method: str, path: str, *, query: Query | None = None, body: JsonValue = None
    ) -> httpx.Response:
        auth = TokenAuthStrategy(await self.token.value())
        try:
            return await send(self.api_url, auth, method, f"/repos/{self.full_name}{path}", query=query, body=body)
        except GitHubError as error:
            if error.status == 401:
                self.token.forget()
                error.transient = True
            raise
