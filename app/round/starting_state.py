"""The state from which a round starts: the stored one, a new one for a label, or one rebuilt from a pull request."""

from app.github.models import Issue, PullRequest
from app.round.context import RoundContext
from app.round.conversation import IssueConversation, base_asked_for
from app.round.markers import ANY_ROUND
from app.round.request import Labelling, kinds_of
from app.round.state import RoundState
from app.round.status import WORKING
from app.round.visible import visible, visible_line
from harness.core.rounds import TaskKind


async def starting_state(
    context: RoundContext,
    issue: Issue,
    pull: PullRequest | None,
    stored: RoundState | None,
    conversation: IssueConversation,
    labelled_as: TaskKind | None,
) -> RoundState | None:
    """None if there is no work to start or to go on with."""
    if pull:
        if stored and (stored.pull == pull.number or (stored.pull is None and stored.pending)):
            return stored
        return _state_from_github(issue, await context.write_access.is_granted_to(issue.user), pull, conversation)
    if labelled_as and context.request.labelling:
        default = context.repository.default_branch
        return _state_from_label(context.request.labelling, labelled_as, stored, conversation, default)
    return stored if stored and not stored.pull and (stored.question or stored.pending) else None


def _state_from_label(
    labelling: Labelling,
    kind: TaskKind,
    stored: RoundState | None,
    conversation: IssueConversation,
    default_branch: str,
) -> RoundState:
    """A new state, unless the stored one has a finished patch for the very same request."""
    text = labelling.text
    asked = [f"/querywright base {name}" for item in conversation.since_last_stop for name in item.arguments("base")]
    fresh = RoundState(
        kind=kind,
        title=text.title,
        body=text.body,
        labelled_at=text.at,
        target=base_asked_for([text.body, *(item.note.text for item in conversation.since_last_stop), *asked])
        or default_branch,
        seen=stored.seen if stored else [],
    )
    if stored and stored.pending and stored.pending.finished and not stored.pull:
        request = {"kind", "title", "body", "target"}
        if stored.model_dump(include=request) == fresh.model_dump(include=request):
            return stored.but(labelled_at=fresh.labelled_at)
    return fresh


def _state_from_github(
    issue: Issue, is_trusted: bool, pull: PullRequest, conversation: IssueConversation
) -> RoundState:
    """Rebuilds a pull request's lost state. The markers in our comments tell which feedback has been handled."""
    ended = [words for words in conversation.marked(ANY_ROUND) if len(words) > 1 and words[1] != WORKING]
    taken = {id_ for _, outcome, *ids in ended if outcome not in ("failed", "capped", "withdrawn") for id_ in ids}
    before = {item.id for item in conversation.feedback if item.on != pull.number}
    return RoundState(
        kind=next((kind for kind in kinds_of(issue.labels) if kind in ("fix", "refactor", "test")), "fix"),
        # A stranger may have edited the issue since it was labelled.
        title=visible_line(issue.title if is_trusted else pull.title),
        body=visible(issue.body or "") if is_trusted else "",
        labelled_at=pull.created_at,
        target=pull.base.ref,
        seen=sorted(before | {id_ for _, _, *ids in ended for id_ in ids}),
        notes=[note for item in conversation.feedback if item.id in taken | before for note in item.notes],
        unrecorded_rounds=1 + sum(outcome in ("verified", "unverified") for _, outcome, *_ in ended),
        pull=pull.number,
    )
