"""The issue's one status comment."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from app.github.api import GitHubError
from app.github.client import RepositoryClient
from app.github.models import Comment
from app.round.ending import Outcome
from harness.core.records import Progress
from harness.core.secrets import Redactor
from harness.core.text import one_line
from harness.report import inert

MARKER = "<!-- querywright:status v1 "
WORKING = "working"
# GitHub allows an installation about 500 writes an hour, so only a change of stage is worth an edit.
_EDIT_SECONDS = 15
_STAGES_SHOWN = 12

log = logging.getLogger(__name__)


def state_of(body: str) -> str | None:
    """`WORKING` or an outcome, if the text is that of a status comment."""
    return body.removeprefix(MARKER).partition(" ")[0] if body.startswith(MARKER) else None


@dataclass(frozen=True)
class StatusComment:
    client: RepositoryClient
    issue: int
    redact: Redactor

    async def state(self) -> str | None:
        comment = await self.client.own_comment(self.issue, MARKER)
        return state_of(comment.body) if comment else None

    async def say(self, text: str, outcome: Outcome | None = None) -> Comment:
        return await self.client.put_comment(self.issue, MARKER, self._body(text, outcome))

    @asynccontextmanager
    async def following(self, comment: Comment) -> AsyncIterator[Callable[[Progress], None]]:
        """Show progress in the background. A failed edit never disturbs the run."""
        stages: list[Progress] = []
        changed, ended = asyncio.Event(), asyncio.Event()

        def note(progress: Progress) -> None:
            if stages and stages[-1].stage == progress.stage:
                stages[-1] = progress
            else:
                stages.append(progress)
                changed.set()

        async def show() -> None:
            while await changed.wait() and not ended.is_set():
                changed.clear()
                pause = await self._show(comment, stages)
                with suppress(TimeoutError):
                    await asyncio.wait_for(ended.wait(), pause)

        editor = asyncio.create_task(show())
        try:
            yield note
        finally:
            # Awaited, not cancelled: an edit still on its way could land on top of the closing one.
            ended.set()
            changed.set()
            await editor

    async def _show(self, comment: Comment, stages: list[Progress]) -> float:
        """Returns the seconds to leave before the next edit."""
        lines = [f"- `{step.stage}` {inert.text(one_line(step.message))}" for step in stages[-_STAGES_SHOWN:]]
        try:
            await self.client.edit_comment(comment.id, self._body("\n".join(["**Working on it.**", "", *lines]), None))
        except GitHubError as error:
            log.warning("Could not show progress: %s", error)
            return max(_EDIT_SECONDS, error.retry_after)
        return _EDIT_SECONDS

    def _body(self, text: str, outcome: Outcome | None) -> str:
        return f"{MARKER}{outcome or WORKING} -->\n{self.redact(text)}"
