"""The way into a round: read where it was woken, authorise, and hand over to its kind."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from app.github.api import GitHubError
from app.github.client import RepositoryClient
from app.github.credentials import Credentials, Permissions
from app.github.models import Issue, PullRequest
from app.round import ending
from app.round.analysis import analyze
from app.round.branch_names import issue_of_branch
from app.round.change import change
from app.round.conversation import read_conversation
from app.round.ending import IDLE, Ending
from app.round.freshness import after_push_to
from app.round.markers import Marker
from app.round.purse import Purse
from app.round.request import Labelling, Request, kinds_of
from app.round.review import review
from app.round.settings import RoundSettings
from app.round.status import StatusComment, close_cut_off, marker_for
from app.round.visit import Visit
from app.round.watch import replacement_of, withdrawal_of
from app.round.writers import Writers
from harness.core.errors import QuerywrightError
from harness.core.secrets import Redactor
from harness.core.settings import Settings
from harness.workspace.scratch import scratch_folder

# No token that can write code exists while the model works.
_TO_WORK: Permissions = {"contents": "read", "pull_requests": "write", "issues": "write"}
TO_COMMENT: Permissions = {"issues": "write", "pull_requests": "write"}
_NOT_OURS = "Querywright changes only pull requests of its own. To have this one checked, label it `agent:review`."


async def run_round(
    request: Request, credentials: Credentials, settings: RoundSettings, purse: Purse | None = None
) -> Ending:
    """Raises `GitHubError` if the ending could not be told, or if trying again later loses nothing."""
    async with client_for(request, credentials, settings, _TO_WORK) as client:
        repository = await client.repository()
        if repository.id != request.repository.id:
            raise GitHubError(f"{repository.full_name} is no longer the repository in which this was asked for.")
        client = replace(client, full_name=repository.full_name)
        harness = Settings.load()
        with scratch_folder() as scratch:
            visit = Visit(
                request, repository, client, Writers(client), credentials, settings, purse,
                Redactor.of(harness), harness.state_dir.expanduser(), scratch,
            )  # fmt: skip
            try:
                return await _dispatch(visit)
            except GitHubError:
                raise
            except QuerywrightError as error:
                return await _tell_failure(client, request, str(error))


async def report_failure(request: Request, credentials: Credentials, settings: RoundSettings, cause: str) -> None:
    """For a round that will not be tried again."""
    async with client_for(request, credentials, settings, TO_COMMENT) as client:
        await _tell_failure(client, request, cause)


@asynccontextmanager
async def client_for(
    request: Request, credentials: Credentials, settings: RoundSettings, permissions: Permissions
) -> AsyncIterator[RepositoryClient]:
    async with credentials.grant(permissions) as token:
        yield RepositoryClient(settings.api_url, request.repository.full_name, token, await credentials.login())


async def _tell_failure(client: RepositoryClient, request: Request, cause: str) -> Ending:
    redact, labelling = Redactor.of(Settings.load()), request.labelling
    end = ending.failed(redact(cause), ending.label_again(labelling.kind) if labelling else ending.COMMENT_AGAIN)
    if request.branch:  # A push has no place for a comment.
        return end
    if labelling:
        return await StatusComment(client, request.number, marker_for(labelling.kind), redact, labelling.at).tell(end)
    # Any comment anywhere wakes us, and most are none of our business.
    if not await close_cut_off(client, await client.comments(request.number), end):
        topic = await client.issue(request.number)
        if topic and (client.is_us(topic.user) or kinds_of(topic.labels)):
            await StatusComment(client, request.number, Marker("round", "trouble"), redact).tell(end)
    return end


async def _dispatch(visit: Visit) -> Ending:
    if visit.request.branch:
        return await after_push_to(visit, visit.request.branch)
    topic, labelling = await visit.client.issue(visit.request.number), visit.request.labelling
    if topic is None:
        return ending.withdrawn("the issue is gone.") if labelling else IDLE
    if labelling and (objection := await _objection_to(visit, topic, labelling)):
        return objection
    if topic.is_pull:
        return await _on_pull(visit, await visit.client.pull(topic.number), labelling)
    if not labelling:
        return await change(visit, topic, None, None)
    if labelling.kind == "review":
        return await _refuse_label(visit, labelling, f"`{labelling.label}` is for pull requests.")
    return await (
        analyze(visit, labelling) if labelling.kind == "analyze" else change(visit, topic, None, labelling.kind)
    )


async def _objection_to(visit: Visit, topic: Issue, labelling: Labelling) -> Ending | None:
    status = visit.status(topic.number, marker_for(labelling.kind))
    kind = labelling.kind
    if withdrawal := withdrawal_of(topic, kind) or await replacement_of(visit.client, topic, kind, labelling.text):
        # Only a round that was cut off has a comment to close.
        end, comment = ending.withdrawn(withdrawal.reason), await status.find()
        await close_cut_off(visit.client, [comment] if comment else [], end)
        return end
    if not await visit.client.may_write(labelling.labeller):
        # Someone without write access must not be able to wipe out the report of an earlier round.
        end = ending.not_a_writer(labelling.labeller, labelling.kind)
        return end if await status.find() else await status.tell(end)
    return None


async def _on_pull(visit: Visit, pull: PullRequest, labelling: Labelling | None) -> Ending:
    if pull.is_from_fork_of(visit.repository):
        reason = ending.FROM_A_FORK
        return await (_refuse_label(visit, labelling, reason) if labelling else _refuse_commands(visit, pull, reason))
    if labelling and labelling.kind != "review":
        return await _refuse_label(visit, labelling, f"`{labelling.label}` is for issues. {_NOT_OURS}")
    end = IDLE
    if not labelling:
        number = issue_of_branch(pull.head.ref) if visit.client.is_us(pull.user) else None
        issue = await visit.client.issue(number) if number else None
        end = await (change(visit, issue, pull, None) if issue else _refuse_commands(visit, pull, _NOT_OURS))
    wants_review = end.outcome == "idle" and pull.state == "open" and "review" in kinds_of(pull.labels)
    return await review(visit, pull) if wants_review else end


async def _refuse_label(visit: Visit, labelling: Labelling, reason: str) -> Ending:
    return await visit.status(visit.request.number, marker_for(labelling.kind)).tell(ending.refused(reason))


async def _refuse_commands(visit: Visit, pull: PullRequest, reason: str) -> Ending:
    conversation = await read_conversation(visit.writers, None, pull)
    asked = [remark for remark in conversation.standing if remark.addresses_us]
    if not asked or conversation.marked(marker := Marker("round", asked[-1].id)):
        return IDLE
    return await visit.status(pull.number, marker).tell(ending.refused(reason))
