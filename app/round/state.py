"""What one round on an issue leaves for the next. It is stored in users' repositories, so no field may be renamed.

The records are immutable. Each method that describes a change returns the new state.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal, Self

from pydantic import Field

from app.round.journal import Fate, PullRecord
from app.round.markers import Marker
from app.round.request import LabelledText
from harness.core.records import Question, Record, Usage
from harness.core.rounds import Memory, Note, Reply, TaskKind, Work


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

    @property
    def rounds(self) -> int:
        return self.unrecorded_rounds + sum(spend.purpose == "write" for spend in self.spends)

    def record(self, repository: str) -> PullRecord | None:
        if not self.pull:
            return None
        return PullRecord(repository=repository, pull=self.pull, kind=self.kind, fate=self.fate, rounds=self.rounds)

    @property
    def pending_notes(self) -> list[Note]:
        """The feedback that the pending patch answers."""
        owed = {reply.note for reply in self.owed}
        return [note for note in self.notes if note.id in owed]

    def revised(self, text: LabelledText | None) -> Self:
        """With the issue's new text, if there is one. The constraints, cases and patch of the old text are dropped."""
        if text is None:
            return self
        return self.but(
            title=text.title, body=text.body, labelled_at=text.at, memory=None, pending=None, question=None, owed=[]
        )

    def after_run(self, spend: Spend) -> Self:
        return self.but(spends=[*self.spends, spend])

    def after_writing(self, notes: Sequence[Note], work: Work, onto: str, patch: bytes | None) -> Self:
        """After the model has worked on `notes`. A `patch`, written on the commit `onto`, becomes the pending one."""
        said = {reply.note: reply.text for reply in work.replies}
        owed = [] if work.only_replied else [Reply(note=note.id, text=said.get(note.id, "")) for note in notes]
        pending = self.pending
        if patch is not None:
            pending = Pending(
                run_id=work.result.run_id,
                onto=onto,
                finished=not work.result.question,
                memory_without=self._published_memory,
                patch=patch,
            )
        return self.but(
            memory=work.memory or self.memory,
            notes=[*self.notes, *notes],
            owed=[*self.owed, *owed],
            question=work.result.question,
            pending=pending,
        )

    def before_push(self, patch: bytes, onto: str, status: Address | None) -> Self:
        """With the pending patch as it was last checked, so that any later round can finish publishing it."""
        assert self.pending
        return self.but(pending=self.pending.model_copy(update={"onto": onto, "patch": patch}), untold=status)

    def after_publishing(self, pull: int, head: str, files: list[str]) -> Self:
        return self.but(pull=pull, head=head, files=files, pending=None, owed=[], fate="open")

    def without_pending(self) -> Self:
        """Forgets the pending patch, the feedback that it answers, and what it added to the memory."""
        dropped = {note.id for note in self.pending_notes}
        notes = [note for note in self.notes if note.id not in dropped]
        return self.but(pending=None, owed=[], memory=self._published_memory, notes=notes)

    def after_stop(self, stop: str) -> Self:
        """After the stop command with that id, which drops all unpublished work. The ref's history still has it."""
        return self.without_pending().but(seen=[*self.seen, stop], question=None)

    def after_reporting(self, feedback: Iterable[str]) -> Self:
        """After a round has said how it ended. The feedback with those ids starts no further round."""
        return self.but(seen=list(dict.fromkeys([*self.seen, *feedback])), untold=None)

    def but(self, **changes: object) -> Self:
        """A copy with those fields changed."""
        return self.model_copy(update=changes)

    @property
    def _published_memory(self) -> Memory | None:
        return self.pending.memory_without if self.pending else self.memory
