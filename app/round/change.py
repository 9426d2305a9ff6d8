"""A round that changes code: find out whether there is anything to do, do it, and say how it ended."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import structlog

from app.github.api import GitHubError
from app.github.models import Issue, PullRequest
from app.round import ending
from app.round.approval import may_start_ci
from app.round.conversation import read_conversation
from app.round.ending import IDLE, Ending
from app.round.freshness import Freshness
from app.round.past import concluded
from app.round.patch_loop import PatchLoop
from app.round.place import Branches
from app.round.plan import RoundPlan, plan_round
from app.round.request import kinds_of
from app.round.starting_state import starting_state
from app.round.state import Address, State
from app.round.state_ref import StateRef, Superseded
from app.round.state_store import StateStore
from app.round.status import StatusComment, close_cut_off, marker_for
from app.round.supervision import Supervisor, Withdrawn, read_policy
from app.round.visit import Visit
from app.round.watch import Watch, replacement_of, stopped_by, withdrawal_of
from harness.core.errors import QuerywrightError
from harness.core.rounds import TaskKind

_MOST_IDS_IN_A_MARKER = 200

log = structlog.get_logger()


async def change(visit: Visit, issue: Issue, pull: PullRequest | None, labelled_as: TaskKind | None) -> Ending:
    """`pull` is ours, if the round was woken on it."""
    clone = await visit.new_clone()
    branches, ref = Branches(visit, clone, issue.number), StateRef(clone, issue.number, visit.redact)
    stored = await ref.load(visit.client.token)
    if pull and pull.state != "open":
        return await _note_closing(visit, ref, stored, pull)
    pull = pull or await branches.open_pull()
    conversation = await read_conversation(visit.writers, issue.number, pull)
    state = await starting_state(visit, issue, pull, stored, conversation, labelled_as)
    if state is None:
        if issue.state != "open" or not kinds_of(issue.labels):
            await close_cut_off(visit.client, conversation.ours, ending.withdrawn("the issue is closed or unlabelled."))
        return IDLE
    if not (pull or labelled_as) and await replacement_of(visit.client, issue, state.kind, state.text):
        return IDLE  # The newer label's round takes what has been said.
    plan_for = partial(
        plan_round, issue=issue.number, pull=pull, conversation=conversation, labelling=visit.request.labelling
    )
    freshness = Freshness(visit, clone, issue.number, pull, state.head) if pull else None
    # A round on the pull request may be between its push and its report, and the issue's do not wait for that.
    if freshness and visit.request.number != issue.number:
        await freshness.check()
    end = await _take_up(visit, issue, plan_for, branches, StateStore(visit, ref, state), freshness)
    if labelled_as and pull:
        status = visit.status(issue.number, marker_for(labelled_as))
        if end.outcome == "idle":
            return await status.tell(ending.already_open(pull, labelled_as))
        if plan_for(state).address != Address(number=issue.number):
            await status.tell(ending.answered_on(pull))
    return end


async def _take_up(
    visit: Visit,
    issue: Issue,
    plan_for: Callable[..., RoundPlan],
    branches: Branches,
    store: StateStore,
    freshness: Freshness | None,
) -> Ending:
    """Obeys a stop or a removed label, and otherwise runs the patch loop. `plan_for` gives the plan for a state."""
    plan = plan_for(store.state)
    if stop := plan.stop:
        store.update(store.state.after_stop(stop.id))
        if not plan.news:
            stopped = ending.withdrawn(stopped_by(stop.note.author, stop.id).reason)
            return await _finish(store, plan, _status(visit, plan), stopped, stop.id)
        plan = plan_for(store.state)
    if withdrawal := withdrawal_of(issue, plan.kind):
        await close_cut_off(visit.client, plan.conversation.ours, ending.withdrawn(withdrawal.reason))
        if not plan.news or not (plan.is_addressed or plan.pull) or plan.would_repeat("withdrawn"):
            return IDLE
        return await _finish(store, plan, _status(visit, plan), ending.withdrawn(withdrawal.reason))
    if not store.state.untold and not _is_ours_to_take(visit, plan, freshness):
        return IDLE
    try:
        target = await visit.fetch_branch(branches.clone, plan.target)
        policy = await read_policy(branches.clone, target)
    except GitHubError:
        raise
    except QuerywrightError as error:
        if freshness and freshness.lapse == "changed":
            await freshness.give_up(str(error))
        return await _finish(store, plan, _status(visit, plan), ending.failed(str(error), plan.again))
    if (visit.settings.require_mention or policy.require_mention) and not plan.is_addressed:
        plan = plan_for(store.state, heeds_feedback=False)
    status = _status(visit, plan)
    supervisor = Supervisor(visit, status, _watch(visit, plan, store.state, freshness))
    is_trusted = await visit.writers.include(issue.user) or may_start_ci(plan.conversation, plan.pull)
    end, stop_id = await _ending_of(
        PatchLoop(visit, plan, branches, store, supervisor, target, policy, not is_trusted, freshness)
    )
    if stop_id:
        store.update(store.state.after_stop(stop_id))
    is_old_news = end.outcome == "capped" and plan.would_repeat("capped")
    return await _finish(store, plan, status, IDLE if is_old_news else end, stop_id)


async def _ending_of(loop: PatchLoop) -> tuple[Ending, str | None]:
    """Runs the loop, and turns its failures into endings. Also returns the id of any stop command that ended it."""
    stop = None
    try:
        end = await loop.run()
    except Withdrawn as withdrawn:
        stop = withdrawn.withdrawal.stop
        end = ending.withdrawn(withdrawn.withdrawal.reason).adding("" if stop else loop.rescue)
    except Superseded:
        end = ending.superseded(loop.plan.again, loop.rescue)
    except Exception as error:
        if isinstance(error, GitHubError) and error.transient and not loop.supervisor.spent and not loop.rescue:
            raise  # Nothing is lost if the whole round is tried again.
        end = ending.failed(ending.cause_of(error), loop.plan.again, loop.rescue)
    return replace(end, cost_usd=loop.supervisor.spent), stop


async def _finish(
    store: StateStore, plan: RoundPlan, status: StatusComment, end: Ending, stop: str | None = None
) -> Ending:
    """Reports the ending, then saves the state. If we die in between, the next attempt only reports it again."""
    news = [remark.id for remark in plan.news]
    if end.outcome != "idle":
        handled = [stop, *news] if stop else news
        await status.tell(end, handled[:_MOST_IDS_IN_A_MARKER] if status.marker.key else [])
    elif not news:
        return end
    store.update(store.state.after_reporting(news))
    if store.is_worth_saving:
        try:
            await store.save(status.author)
        except (Superseded, GitHubError) as error:
            log.warning("state_not_saved", cause=str(error))
    return end


def _is_ours_to_take(visit: Visit, plan: RoundPlan, freshness: Freshness | None) -> bool:
    """An issue's round and its pull request's can run at once, so the first leaves the second's feedback alone."""
    if plan.is_labelling:
        return True
    if plan.pull and visit.request.number == plan.issue:
        return any(remark.on == plan.issue for remark in plan.news)
    return bool(plan.news) or (freshness is not None and freshness.lapse == "changed")


def _status(visit: Visit, plan: RoundPlan) -> StatusComment:
    address = plan.address
    return visit.status(address.number, address.marker) if address else visit.status(None, marker_for(plan.kind))


def _watch(visit: Visit, plan: RoundPlan, state: State, freshness: Freshness | None) -> Watch:
    revision = plan.task.revision
    return Watch(
        visit.writers,
        plan.kind,
        plan.issue,
        since=(revision or state.text).at,
        pull=plan.pull.number if plan.pull else None,
        seen=state.seen,
        on_pull=freshness.follow if freshness else None,
        text=revision if plan.pull else state.text,
    )


async def _note_closing(visit: Visit, ref: StateRef, stored: State | None, pull: PullRequest) -> Ending:
    comments = await visit.client.comments(pull.number)
    await close_cut_off(visit.client, comments, ending.withdrawn("the pull request is closed."))
    if stored and stored.pull == pull.number:
        with suppress(Superseded):
            await StateStore(visit, ref, (await concluded(visit, stored, pull)).but(pending=None, untold=None)).save()
    return IDLE
