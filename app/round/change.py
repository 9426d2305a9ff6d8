"""A round that changes code: find out whether there is anything to do, do it, and say how it ended."""

from contextlib import suppress
from dataclasses import replace

from app.github.api import GitHubError
from app.github.models import Issue, PullRequest
from app.round import ending
from app.round.agenda import Agenda, revision_in, state_from_github, state_from_label
from app.round.approval import may_start_ci
from app.round.casework import Casework
from app.round.conversation import Conversation, read_conversation
from app.round.ending import IDLE, Ending
from app.round.freshness import Freshness
from app.round.keeper import Keeper
from app.round.past import concluded
from app.round.place import Branches
from app.round.request import kinds_of
from app.round.state import Address, State, StateRef, Superseded
from app.round.status import StatusComment, close_cut_off, marker_for
from app.round.supervision import Supervisor, Withdrawn, read_policy
from app.round.visit import Visit
from app.round.watch import replacement_of, stopped_by, withdrawal_of
from harness.core.errors import QuerywrightError
from harness.core.rounds import TaskKind


async def change(visit: Visit, issue: Issue, pull: PullRequest | None, labelled_as: TaskKind | None) -> Ending:
    """`pull` is ours, if the round was woken on it."""
    clone = await visit.new_clone()
    branches, ref = Branches(visit, clone, issue.number), StateRef(clone, issue.number, visit.redact)
    stored = await ref.load(visit.client.token)
    if pull and pull.state != "open":
        return await _note_closing(visit, ref, stored, pull)
    pull = pull or await branches.open_pull()
    conversation = await read_conversation(visit.writers, issue.number, pull)
    state = await _starting_state(visit, issue, pull, stored, conversation, labelled_as)
    if state is None:
        if issue.state != "open" or not kinds_of(issue.labels):
            await close_cut_off(visit.client, conversation.ours, ending.withdrawn("the issue is closed or unlabelled."))
        return IDLE
    if not (pull or labelled_as) and await replacement_of(visit.client, issue, state.kind, state.text):
        return IDLE  # The newer label's round takes what has been said.
    revision = revision_in(visit.request.labelling, state) if pull else None
    agenda = Agenda(issue.number, state, pull, conversation, is_labelling=bool(labelled_as), revision=revision)
    freshness = Freshness(visit, clone, issue.number, pull, state.head) if pull else None
    # A round on the pull request may be between its push and its report, and the issue's do not wait for that.
    if freshness and visit.request.number != issue.number:
        await freshness.check()
    end = await _take_up(visit, issue, agenda, branches, Keeper(visit, ref, state), freshness)
    if labelled_as and pull:
        status = visit.status(issue.number, marker_for(labelled_as))
        if end.outcome == "idle":
            return await status.tell(ending.already_open(pull, labelled_as))
        if agenda.address != Address(number=issue.number):
            await status.tell(ending.answered_on(pull))
    return end


async def _starting_state(
    visit: Visit,
    issue: Issue,
    pull: PullRequest | None,
    stored: State | None,
    conversation: Conversation,
    labelled_as: TaskKind | None,
) -> State | None:
    if pull:
        if stored and (stored.pull == pull.number or (stored.pull is None and stored.pending)):
            return stored
        return state_from_github(issue, await visit.writers.include(issue.user), pull, conversation)
    if labelled_as and visit.request.labelling:
        default = visit.repository.default_branch
        return state_from_label(visit.request.labelling, labelled_as, stored, conversation, default)
    return stored if stored and not stored.pull and (stored.question or stored.pending) else None


async def _take_up(
    visit: Visit, issue: Issue, agenda: Agenda, branches: Branches, keeper: Keeper, freshness: Freshness | None
) -> Ending:
    if stop := agenda.stop:
        keeper.set_aside(stop.id)
        if not agenda.news:
            stopped = ending.withdrawn(stopped_by(stop.note.author, stop.id).reason)
            return await keeper.close(agenda, _status(visit, agenda), stopped)
        agenda = replace(agenda, state=keeper.state)
    if withdrawal := withdrawal_of(issue, agenda.state.kind):
        await close_cut_off(visit.client, agenda.conversation.ours, ending.withdrawn(withdrawal.reason))
        if not agenda.news or not (agenda.is_addressed or agenda.pull) or agenda.would_repeat("withdrawn"):
            return IDLE
        return await keeper.close(agenda, _status(visit, agenda), ending.withdrawn(withdrawal.reason))
    if not _is_ours_to_take(visit, agenda, freshness):
        return IDLE
    try:
        target = await visit.fetch_branch(branches.clone, agenda.target)
        policy = await read_policy(branches.clone, target)
    except GitHubError:
        raise
    except QuerywrightError as error:
        if freshness and freshness.lapse == "changed":
            await freshness.give_up(str(error))
        return await keeper.close(agenda, _status(visit, agenda), ending.failed(str(error), agenda.again))
    if (visit.settings.require_mention or policy.require_mention) and not agenda.is_addressed:
        agenda = replace(agenda, heeds_feedback=False)
    status = _status(visit, agenda)
    supervisor = Supervisor(visit, status, agenda.watch(visit.writers, freshness.follow if freshness else None))
    is_trusted = await visit.writers.include(issue.user) or may_start_ci(agenda.conversation, agenda.pull)
    end = await _ending_of(
        Casework(visit, agenda, branches, keeper, supervisor, target, policy, not is_trusted, freshness)
    )
    is_old_news = end.outcome == "capped" and agenda.would_repeat("capped")
    return await keeper.close(agenda, status, IDLE if is_old_news else end)


async def _ending_of(work: Casework) -> Ending:
    try:
        end = await work.run()
    except Withdrawn as withdrawn:
        end = ending.withdrawn(withdrawn.withdrawal.reason)
        if withdrawn.withdrawal.stop:
            work.keeper.set_aside(withdrawn.withdrawal.stop)
        else:
            end = end.adding(work.rescue)
    except Superseded:
        end = ending.superseded(work.agenda.again, work.rescue)
    except Exception as error:
        if isinstance(error, GitHubError) and error.transient and not work.supervisor.spent and not work.rescue:
            raise  # Nothing is lost if the whole round is tried again.
        end = ending.failed(ending.cause_of(error), work.agenda.again, work.rescue)
    return replace(end, cost_usd=work.supervisor.spent)


def _is_ours_to_take(visit: Visit, agenda: Agenda, freshness: Freshness | None) -> bool:
    """Rounds take turns by the number that woke them, so the issue's leave the pull request's feedback alone."""
    if agenda.is_labelling or agenda.state.untold:
        return True
    if agenda.pull and visit.request.number == agenda.issue:
        return any(remark.on == agenda.issue for remark in agenda.news)
    return bool(agenda.news) or (freshness is not None and freshness.lapse == "changed")


def _status(visit: Visit, agenda: Agenda) -> StatusComment:
    address = agenda.address
    return (
        visit.status(address.number, address.marker) if address else visit.status(None, marker_for(agenda.state.kind))
    )


async def _note_closing(visit: Visit, ref: StateRef, stored: State | None, pull: PullRequest) -> Ending:
    comments = await visit.client.comments(pull.number)
    await close_cut_off(visit.client, comments, ending.withdrawn("the pull request is closed."))
    if stored and stored.pull == pull.number:
        with suppress(Superseded):
            await Keeper(visit, ref, (await concluded(visit, stored, pull)).but(pending=None, untold=None)).save()
    return IDLE
