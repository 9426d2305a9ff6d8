"""The state from which a round starts: the stored one, a new one for a label, or one rebuilt from a pull request."""

from app.github.models import Issue, PullRequest
from app.round.conversation import Conversation, base_asked_for
from app.round.markers import ANY_ROUND
from app.round.request import Labelling, kinds_of
from app.round.state import State
from app.round.status import WORKING
from app.round.visible import visible, visible_line
from app.round.visit import Visit
from harness.core.rounds import TaskKind


async def starting_state(
    visit: Visit,
    issue: Issue,
    pull: PullRequest | None,
    stored: State | None,
    conversation: Conversation,
    labelled_as: TaskKind | None,
) -> State | None:
    """None if there is no work to start or to go on with."""
    if pull:
        if stored and (stored.pull == pull.number or (stored.pull is None and stored.pending)):
            return stored
        return _state_from_github(issue, await visit.writers.include(issue.user), pull, conversation)
    if labelled_as and visit.request.labelling:
        default = visit.repository.default_branch
        return _state_from_label(visit.request.labelling, labelled_as, stored, conversation, default)
    return stored if stored and not stored.pull and (stored.question or stored.pending) else None


def _state_from_label(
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


def _state_from_github(issue: Issue, is_trusted: bool, pull: PullRequest, conversation: Conversation) -> State:
    """For a pull request without a stored state. Our comments still tell which feedback has been taken."""
    ended = [words for words in conversation.marked(ANY_ROUND) if len(words) > 1 and words[1] != WORKING]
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
