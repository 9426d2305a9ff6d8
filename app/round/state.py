"""What outlives a round: one small commit a save, under `refs/querywright/ISSUE` in the repository itself."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import structlog
from pydantic import Field, ValidationError

from app.github.api import GitHubError
from app.github.clone import Clone, Identity
from app.github.credentials import Token
from app.round.journal import Fate, PullRecord
from app.round.markers import Marker
from app.round.request import LabelledText
from harness.core.errors import QuerywrightError
from harness.core.records import Question, Record, Usage
from harness.core.rounds import Memory, Note, Reply, TaskKind
from harness.core.secrets import Redactor

REFS = "refs/querywright/"
STATE_FILE = "state.json"
PATCH_FILE = "pending.patch"
_VERSION = 1

log = structlog.get_logger()


class Address(Record):
    """Of a round's status comment."""

    number: int
    key: str = ""
    """The remark that started the round, or nothing for the label."""

    @property
    def marker(self) -> Marker:
        return Marker("round", self.key) if self.key else Marker("status")


class Spend(Record):
    """One run of the harness."""

    run_id: str
    purpose: Literal["write", "reply", "check"]
    status: str
    model: str
    usage: Usage
    cost_usd: float


class Pending(Record):
    """Work that is not on the branch yet."""

    run_id: str
    onto: str
    """The commit that it was written on."""
    finished: bool
    """False if the model stopped to ask."""
    memory_without: Memory | None = None
    """The memory to go back to if the patch is dropped."""
    patch: bytes = Field(b"", exclude=True)


class State(Record):
    """Whoever can push can write this, so neither a verdict nor an approval is ever read from it."""

    version: Literal[1] = 1
    kind: TaskKind
    title: str
    body: str
    """With the title, the visible part of the issue as it was labelled."""
    labelled_at: datetime
    target: str
    memory: Memory | None = None
    pending: Pending | None = None
    question: Question | None = None
    seen: list[str] = []
    """Remarks that have started a round, and start no other."""
    notes: list[Note] = []
    """Those that the memory takes into account."""
    owed: list[Reply] = []
    """Replies that wait for their patch to be published."""
    untold: Address | None = None
    """Set while a round has its patch and has yet to say how it ended. Any wake-up then finishes it."""
    spends: list[Spend] = []
    unrecorded_rounds: int = 0
    pull: int | None = None
    head: str = ""
    """The commit that the pull request's body reports on."""
    files: list[str] = []
    fate: Fate = "open"

    @property
    def task(self) -> str:
        return f"{self.title}\n\n{self.body}".strip()

    @property
    def text(self) -> LabelledText:
        return LabelledText(self.title, self.body, self.labelled_at)

    def revised(self, text: LabelledText) -> "State":
        """The constraints, the cases and any waiting patch came from the earlier text, and go with it."""
        return self.but(
            title=text.title, body=text.body, labelled_at=text.at, memory=None, pending=None, question=None, owed=[]
        )

    @property
    def rounds(self) -> int:
        return self.unrecorded_rounds + sum(spend.purpose == "write" for spend in self.spends)

    def record(self, repository: str) -> PullRecord | None:
        if not self.pull:
            return None
        return PullRecord(repository=repository, pull=self.pull, kind=self.kind, fate=self.fate, rounds=self.rounds)

    def but(self, **changes: object) -> "State":
        return self.model_copy(update=changes)


class Superseded(QuerywrightError):
    """Another round saved the state since we read it. An issue's and its pull request's do not take turns."""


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

    async def load(self, token: Token) -> State | None:
        if not await self.clone.tip(token, self.name):
            return None
        commit = await self.clone.fetch(token, self.name)
        self._tip, self._tree = commit.id, commit.tree
        state = self._parsed(await self.clone.read_file(commit.id, STATE_FILE))
        if not state.pending:
            return state
        patch = await self.clone.read_file(commit.id, PATCH_FILE)
        return state.but(pending=state.pending.model_copy(update={"patch": patch}))

    async def save(self, token: Token, state: State, author: Identity) -> None:
        """Raises `Superseded`. Any other refusal is only noted, since it should not keep a patch from its readers."""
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

    def _parsed(self, content: bytes) -> State:
        try:
            return State.model_validate_json(content)
        except ValidationError as error:
            if any(problem["loc"] == ("version",) for problem in error.errors()):
                raise QuerywrightError(
                    f"{self.name} is not of version {_VERSION}, so a newer Querywright wrote it. Upgrade this one."
                ) from None
            raise QuerywrightError(
                f"{self.name} is damaged. To go on without it, run `git push origin :{self.name}`."
            ) from None
