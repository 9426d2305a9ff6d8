"""Takes jobs from the queue and runs their rounds as the GitHub App."""

import asyncio
import logging
from dataclasses import dataclass
from typing import Self

from app.github.api import GitHubError
from app.github.credentials import AppCredentials, GitHubApp
from app.round.child import longest_seconds
from app.round.run import report_failure, run_round
from app.round.settings import RoundSettings
from app.service.queue import Job, Queue, TryLater
from app.service.settings import WorkerSettings
from harness.core.errors import QuerywrightError
from harness.core.settings import Settings
from harness.workspace.sandbox import Sandbox
from harness.workspace.scratch import sweep_abandoned

RETRY_SECONDS = (30.0, 120.0, 600.0, 1800.0)
MAX_ATTEMPTS = len(RETRY_SECONDS) + 1
_GITHUB_SECONDS = 3600

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RoundWorker:
    settings: WorkerSettings
    round_settings: RoundSettings
    app: GitHubApp

    @classmethod
    def load(cls) -> Self:
        """Refuses now what would otherwise fail on someone's issue."""
        settings, round_settings, harness = WorkerSettings.load(), RoundSettings.load(), Settings.load()
        app = GitHubApp.load(round_settings.api_url, settings.app_id, settings.private_key_file)
        if not harness.api_key:
            raise QuerywrightError("OPENAI_API_KEY is not set. Set it to your key, or to any text for a local server.")
        if not harness.model:
            raise QuerywrightError("QUERYWRIGHT_MODEL is not set. Set it to a model that can call tools.")
        Sandbox.required(harness)
        return cls(settings, round_settings, app)

    async def work(self, queue: Queue) -> None:
        await asyncio.to_thread(sweep_abandoned)
        log.info("Worker ready, for up to %d rounds at once", self.settings.jobs)
        longest = longest_seconds(self.round_settings) + _GITHUB_SECONDS
        await queue.consume(self.handle, at_once=self.settings.jobs, longest_seconds=longest)

    async def handle(self, job: Job, attempt: int) -> bool:
        request = job.request
        if not self.settings.serves(request.repository.full_name):
            log.info("%s dropped: its owner is not in QUERYWRIGHT_OWNERS", request.name)
            return False
        credentials = AppCredentials(self.app, job.installation_id, request.repository.id)
        try:
            if attempt > MAX_ATTEMPTS:
                cause = f"It was cut off {MAX_ATTEMPTS} times. See the worker's log, and check its memory."
                await report_failure(request, credentials, self.round_settings, cause)
                return False
            ending = await run_round(request, credentials, self.round_settings)
        except GitHubError as error:
            log.error("%s could not be answered: %s", request.name, error)
            if error.transient and attempt < MAX_ATTEMPTS:
                raise TryLater(max(RETRY_SECONDS[attempt - 1], error.retry_after)) from None
            await self._try_to_tell(job, credentials, error)
            return False
        log.info("%s ended: %s%s", request.name, ending.outcome, f" {ending.pull.html_url}" if ending.pull else "")
        return True

    async def _try_to_tell(self, job: Job, credentials: AppCredentials, error: GitHubError) -> None:
        """Commenting needs less than a round does, so it may still work."""
        try:
            await report_failure(job.request, credentials, self.round_settings, str(error))
        except GitHubError:
            log.error("%s given up. Remove the cause, then redeliver %s", job.request.name, job.delivery)
