"""Loads and saves an issue's state under `refs/querywright/ISSUE` in the repository. Each save is one small commit.

That ref starts no workflow, and `git clone` does not fetch it. If GitHub refuses it, the patch is still published, but
each later round starts without the earlier constraints and cases. An answer to a question then needs the label added
again, and a patch that needs approval has to be applied by hand.
"""

import json
from dataclasses import dataclass

import structlog
from pydantic import ValidationError

from app.github.api import GitHubError
from app.github.clone import Clone, Identity
from app.github.credentials import AccessToken
from app.round.state import RoundState
from harness.core.errors import QuerywrightError
from harness.core.secrets import Redactor

REFS = "refs/querywright/"
STATE_FILE = "state.json"
PATCH_FILE = "pending.patch"
_VERSION = 1

log = structlog.get_logger()


class Superseded(QuerywrightError):
    """Another round saved the state since we read it. An issue's round and its pull request's can run at once."""


@dataclass
class StateRef:
    clone: Clone
    issue: int
    redact: Redactor
    refused: bool = False
    """Whether GitHub has turned down a save."""
    _tip: str | None = None
    _tree: str = ""

    @property
    def name(self) -> str:
        return f"{REFS}{self.issue}"

    @property
    def exists(self) -> bool:
        return self._tip is not None

    async def load(self, token: AccessToken) -> RoundState | None:
        if not await self.clone.tip(token, self.name):
            return None
        commit = await self.clone.fetch(token, self.name)
        self._tip, self._tree = commit.id, commit.tree
        state = self._parsed(await self.clone.read_file(commit.id, STATE_FILE))
        if not state.pending:
            return state
        patch = await self.clone.read_file(commit.id, PATCH_FILE)
        return state.but(pending=state.pending.model_copy(update={"patch": patch}))

    async def save(self, token: AccessToken, state: RoundState, author: Identity) -> None:
        """Raises `Superseded`. Any other refusal only sets `refused`, since the patch should be published anyway."""
        # On one line, so that the states of many issues can be read in one go.
        files = {STATE_FILE: json.dumps(self.redact.within(state.model_dump(mode="json"))).encode() + b"\n"}
        if state.pending:
            files[PATCH_FILE] = state.pending.patch
        if (tree := await self.clone.tree_of(files)) == self._tree:
            return
        parents = [self._tip] if self._tip else []
        commit = await self.clone.commit(tree, parents, "Querywright's state\n\n[skip ci]\n", author)
        try:
            await self.clone.push(token, commit, self.name)
        except GitHubError as error:
            if not error.transient and await self.clone.tip(token, self.name) != self._tip:
                raise Superseded("Another round on this issue ended first.") from None
            log.warning("state_not_saved", cause=str(error))
            self.refused = True
        else:
            self._tip, self._tree, self.refused = commit, tree, False

    def _parsed(self, content: bytes) -> RoundState:
        try:
            return RoundState.model_validate_json(content)
        except ValidationError as error:
            if any(problem["loc"] == ("version",) for problem in error.errors()):
                raise QuerywrightError(
                    f"{self.name} is not of version {_VERSION}, so a newer Querywright wrote it. Upgrade this one."
                ) from None
            raise QuerywrightError(
                f"{self.name} is damaged. To go on without it, run `git push origin :{self.name}`."
            ) from None
