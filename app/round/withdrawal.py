"""Notices that a round is no longer wanted. It polls GitHub, since no event reaches a workflow that is running."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from datetime import datetime

from app.github.api import GitHubError
from app.github.client import RepositoryClient
from app.github.models import Issue, PullRequest
from app.round.conversation import read_comments
from app.round.request import Kind, LabelledText, kinds_of, label_of
from app.round.write_access import WriteAccess
from harness.report import inert

OnPull = Callable[[PullRequest], Awaitable[None]]

_FIRST_PAUSE = 2.0
# A look takes up to four calls, and a workflow's token has 1,000 an hour.
_LONGEST_PAUSE = 20.0


@dataclass(frozen=True)
class Withdrawal:
    """Why a round is no longer wanted: a stop command, a closed issue, or a removed or replaced label."""

    reason: str
    stop: str | None = None
    """The id of the stop command, if that was the cause."""


def withdrawal_of(topic: Issue | None, kind: Kind) -> Withdrawal | None:
    if topic is None or topic.state != "open":
        return Withdrawal(f"the {'pull request' if topic and topic.is_pull else 'issue'} is closed.")
    if kind not in kinds_of(topic.labels):
        return Withdrawal(f"the `{label_of(kind)}` label was removed. Add it again to go on.")
    return None


async def replacement_of(client: RepositoryClient, topic: Issue, kind: Kind, text: LabelledText) -> Withdrawal | None:
    """A withdrawal if the issue's text has changed and the label was removed and added again since.

    An edit alone withdraws nothing, since the issue's author need not have write access.
    """
    if topic.is_pull or text.is_that_of(topic.title, topic.body):
        return None
    for event in await client.events(topic.number):
        if (
            event.event == "unlabeled"
            and event.label
            and kind in kinds_of([event.label])
            and event.created_at > text.at
        ):
            return Withdrawal("the issue was edited and labelled again, and the last label is the one that counts.")
    return None


def stopped_by(author: str, stop: str) -> Withdrawal:
    return Withdrawal(f"{inert.code(author)} asked for that. What was said before is set aside.", stop)


@dataclass(frozen=True)
class WithdrawalWatcher:
    write_access: WriteAccess
    kind: Kind
    labelled: int
    """The issue or pull request that bears the label."""
    since: datetime
    pull: int | None = None
    seen: Collection[str] = ()
    on_pull: OnPull | None = None
    """Called with the open pull request at each poll."""
    text: LabelledText | None = None
    """The issue's text that the round works on, if a new label with another text should stop the round."""

    async def look(self) -> Withdrawal | None:
        client = self.write_access.client
        topic = await client.issue(self.labelled)
        if withdrawal := withdrawal_of(topic, self.kind):
            return withdrawal
        if topic and self.text and (withdrawal := await replacement_of(client, topic, self.kind, self.text)):
            return withdrawal
        if self.pull:
            if (pull := await client.pull(self.pull)).state != "open":
                return Withdrawal("the pull request is closed.")
            if self.on_pull:
                await self.on_pull(pull)
        conversation = await read_comments(self.write_access, filter(None, (self.labelled, self.pull)), self.since)
        stop = conversation.stop_since(self.since, self.seen)
        return stopped_by(stop.note.author, stop.id) if stop else None

    async def wait(self) -> Withdrawal:
        """Polls until the round is withdrawn, most often at the start, which is when people notice a wrong label."""
        pause = _FIRST_PAUSE
        while True:
            await asyncio.sleep(pause)
            pause = min(pause * 1.3, _LONGEST_PAUSE)
            try:
                if withdrawal := await self.look():
                    return withdrawal
            except GitHubError as error:  # An outage is no reason to drop work that is being paid for.
                pause = max(_LONGEST_PAUSE, error.retry_after)
