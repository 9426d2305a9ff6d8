"""Works out, from the stored state and what has been said since, what a round has to do."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.github.models import Issue, PullRequest
from app.round.conversation import Conversation, Remark, base_asked_for
from app.round.ending import COMMENT_AGAIN, label_again
from app.round.markers import Marker
from app.round.request import LabelledText, Labelling, kinds_of
from app.round.state import Address, State
from app.round.status import WORKING
from app.round.visible import visible, visible_line
from app.round.watch import OnPull, Watch
from app.round.writers import Writers
from harness.core.rounds import Note, TaskKind

_ANY_ROUND = Marker("round")


def state_from_label(
    labelling: Labelling, kind: TaskKind, stored: State | None, conversation: Conversation, default_branch: str
) -> State:
    """A finished patch for the very same request is taken up again. Anything else starts afresh."""
    text = labelling.text
    asked = [f"/querywright base {name}" for remark in conversation.standing for name in remark.arguments("base")]
    fresh = State(
        kind=kind,
        title=text.title,
        body=text.body,
        labelled_at=text.at,
        target=base_asked_for([text.body, *(remark.note.text for remark in conversation.standing), *asked])
        or default_branch,
        seen=stored.seen if stored else [],
    )
    if stored and stored.pending and stored.pending.finished and not stored.pull:
        request = {"kind", "title", "body", "target"}
        if stored.model_dump(include=request) == fresh.model_dump(include=request):
            return stored.but(labelled_at=fresh.labelled_at)
    return fresh


def revision_in(labelling: Labelling | None, state: State) -> LabelledText | None:
    """The issue's new text, if it was labelled again with one after the state's."""
    if not labelling or labelling.kind != state.kind or labelling.text.at <= state.labelled_at:
        return None
    return None if state.text.is_that_of(labelling.title, labelling.body) else labelling.text


def state_from_github(issue: Issue, is_trusted: bool, pull: PullRequest, conversation: Conversation) -> State:
    """For a pull request without a stored state. Our comments still tell which feedback has been taken."""
    ended = [words for words in conversation.marked(_ANY_ROUND) if len(words) > 1 and words[1] != WORKING]
    taken = {id_ for _, outcome, *ids in ended if outcome not in ("failed", "capped", "withdrawn") for id_ in ids}
    before = {remark.id for remark in conversation.remarks if remark.on != pull.number}
    return State(
        kind=next((kind for kind in kinds_of(issue.labels) if kind in ("fix", "refactor", "test")), "fix"),
        # A stranger may have edited the issue since it was labelled.
        title=visible_line(issue.title if is_trusted else pull.title),
        body=visible(issue.body or "") if is_trusted else "",
        labelled_at=pull.created_at,
        target=pull.base.ref,
        seen=sorted(before | {id_ for _, _, *ids in ended for id_ in ids}),
        notes=[note for remark in conversation.remarks if remark.id in taken | before for note in remark.notes],
        unrecorded_rounds=1 + sum(outcome in ("verified", "unverified") for _, outcome, *_ in ended),
        pull=pull.number,
    )


@dataclass(frozen=True)
class Agenda:
    issue: int
    state: State
    pull: PullRequest | None
    conversation: Conversation
    is_labelling: bool
    heeds_feedback: bool = True
    """False while feedback waits for a mention."""
    revision: LabelledText | None = None
    """A new text for an issue that has its pull request. The state takes it only once the model has worked on it."""

    @property
    def text(self) -> LabelledText:
        return self.revision or self.state.text

    @property
    def target(self) -> str:
        """A person may have pointed the pull request at another branch."""
        return self.pull.base.ref if self.pull else self.state.target

    @property
    def stop(self) -> Remark | None:
        return self.conversation.stop_since(self.text.at, self.state.seen)

    @property
    def news(self) -> list[Remark]:
        """What no round has been started for yet."""
        return [remark for remark in self._heeded if remark.id not in self.state.seen]

    @property
    def notes(self) -> list[Note]:
        """The feedback that is still open, which includes what a failed round left."""
        known = {note.id for note in self.state.notes}
        notes = [note for remark in self._heeded for note in remark.notes if note.id not in known]
        answer = next((note for note in notes if not note.is_lesson), None)
        return [note.model_copy(update={"question": self.state.question}) if note is answer else note for note in notes]

    @property
    def is_addressed(self) -> bool:
        """A label needs no mention, and nor does an approval or the answer to our question."""
        return (
            self.is_labelling
            or bool(self.state.question)
            or any(r.addresses_us or r.is_approving_review for r in self.news)
        )

    @property
    def address(self) -> Address | None:
        """Where this round reports. A retry finds the same place. None if nobody asked for the round."""
        if self.state.untold and not self.revision:
            return self.state.untold
        if self.is_labelling and not self.pull:
            return Address(number=self.issue)
        if self.revision and self.pull:
            return Address(number=self.pull.number, key=f"label-{self.revision.at.timestamp():.0f}")
        causes: Sequence[Remark | Note] = self.news or ([self.stop] if self.stop else [])
        first = next(iter(causes or (self.notes if self.is_labelling else ())), None)
        return Address(number=self.pull.number if self.pull else self.issue, key=first.id) if first else None

    def would_repeat(self, outcome: str) -> bool:
        """People may go on talking after a refusal, and need not hear it again at every word."""
        last = self.conversation.marked(_ANY_ROUND)[-1:]
        return any(words[1:2] == [outcome] for words in last) and not self.is_addressed

    @property
    def again(self) -> str:
        """How a person starts another attempt."""
        takes_comments = (self.pull or self.state.question) and not self.revision
        return COMMENT_AGAIN if takes_comments else label_again(self.state.kind)

    def watch(self, writers: Writers, on_pull: OnPull | None) -> Watch:
        state, pull = self.state, self.pull.number if self.pull else None
        text = self.revision if pull else state.text
        return Watch(writers, state.kind, self.issue, self.text.at, pull, state.seen, on_pull, text)

    @property
    def _heeded(self) -> Sequence[Remark]:
        return self.conversation.standing if self.heeds_feedback else ()
