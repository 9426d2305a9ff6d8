"""Runs the round that the job's event asks for."""

import asyncio
import signal
from contextlib import suppress

import structlog

from app.action.job import Job, commands_stopped
from app.github.api import GitHubError
from app.github.credentials import TokenCredentials
from app.github.models import PullRequest
from app.logs import start_logging
from app.round import ending
from app.round.ending import Ending, Outcome
from app.round.events import Ignored
from app.round.request import Request
from app.round.run import report_failure, run_round
from app.round.settings import RoundSettings
from harness.core.errors import QuerywrightError
from harness.core.records import Record
from harness.core.settings import Settings
from harness.workspace.sandbox import Sandbox

NOTHING_WRONG: tuple[Outcome, ...] = ("verified", "clean", "answered", "already_open", "withdrawn", "idle")

_CANCELLED = "The workflow run was cancelled, or reached its time limit."
_NOT_ACCESSIBLE = " Give the job write permission for contents, issues, pull-requests and checks."
# The runner kills a cancelled step after ten seconds.
_LAST_WORDS_SECONDS = 5

log = structlog.get_logger()


class _MaybeOnPull(Record):
    pull_request: PullRequest | None = None


def run_action() -> Outcome:
    """Raises if the round could not be run or could not tell its ending."""
    job = Job.load()
    with commands_stopped():
        try:
            start_logging()
            end = _answer(job)
        except QuerywrightError as error:
            job.report(ending.failed(str(error), "run this job again"))
            raise
        log.info("ended", outcome=end.outcome, pull=end.pull and end.pull.html_url, cost_usd=end.cost_usd)
    job.report(end)
    return end.outcome


def _answer(job: Job) -> Ending:
    try:
        request = job.request()
    except Ignored as reason:
        return Ending("idle", str(reason))
    pull = _MaybeOnPull.model_validate_json(job.payload).pull_request
    if pull and pull.is_from_fork_of(request.repository):
        # For such an event the job's token cannot write, so only the summary can say it.
        return ending.refused(ending.FROM_A_FORK) if request.labelling else ending.IDLE
    settings = RoundSettings.load()
    credentials = TokenCredentials(settings.api_url, job.token.get_secret_value())
    return asyncio.run(_round(request, credentials, settings))


async def _round(request: Request, credentials: TokenCredentials, settings: RoundSettings) -> Ending:
    """No later attempt follows in a workflow, so whatever ends the round early is told to whoever asked."""
    if task := asyncio.current_task():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    try:
        if not request.branch:  # After a push nothing of the repository's is run.
            Sandbox.required(Settings.load())
        return await run_round(request, credentials, settings)
    except asyncio.CancelledError:
        cause, seconds = _CANCELLED, _LAST_WORDS_SECONDS
    except Exception as error:
        cause, seconds = (
            ending.cause_of(error) + (_NOT_ACCESSIBLE if "Resource not accessible" in str(error) else ""),
            None,
        )
    with suppress(GitHubError, TimeoutError, asyncio.CancelledError):
        await asyncio.wait_for(report_failure(request, credentials, settings, cause), seconds)
    raise QuerywrightError(cause)
