"""Runs the harness for a round: paid from the purse, shown in the status comment, and stopped when withdrawn."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

import structlog

from app.github.clone import Clone, Commit
from app.round.assignment import Assignment, Message
from app.round.child import run_harness
from app.round.status import StatusComment
from app.round.visit import Visit
from app.round.watch import Watch, Withdrawal
from harness.core.budget import DEFAULT_COST
from harness.core.errors import QuerywrightError
from harness.core.rounds import Work
from harness.core.trace import new_run_id
from harness.project.config import FILE_NAME, Config, read_config
from harness.workspace.scratch import scratch_folder

# With less, a round could only fail.
_LEAST_SHARE_OF_LIMIT = 0.1


class Withdrawn(Exception):
    def __init__(self, withdrawal: Withdrawal, work: Work | None = None) -> None:
        self.withdrawal = withdrawal
        self.work = work
        """Of the run that was stopped."""


async def read_policy(clone: Clone, target: Commit) -> Config:
    with scratch_folder() as folder:
        (folder / FILE_NAME).write_bytes(await clone.read_file(target.id, FILE_NAME))
        return read_config(folder)


@dataclass
class Supervisor:
    visit: Visit
    status: StatusComment
    watch: Watch
    spent: float = 0.0
    last_seconds: float = 0.0

    async def take_money(self, policy: Config) -> float | None:
        """The most that the next run may spend, or None if the purse is empty."""
        limit, purse = self.visit.settings.max_cost or policy.limits.max_cost or DEFAULT_COST, self.visit.purse
        if not purse or (taken := await purse.take(limit)) >= limit:
            return limit
        if taken >= limit * _LEAST_SHARE_OF_LIMIT:
            return taken
        await purse.give_back(taken)
        return None

    async def run(self, assignment: Callable[[str], Assignment], taken: float | None) -> Message:
        """`assignment` is given the run's id. Raises `Withdrawn`, or `QuerywrightError` if there is no result."""
        structlog.contextvars.bind_contextvars(run_id=(run_id := new_run_id()))
        withdrawal, started = asyncio.ensure_future(self.watch.wait()), time.monotonic()
        try:
            async with self.status.following() as on_progress:
                scoped = assignment(run_id).model_copy(update={"cache_scope": str(self.visit.repository.id)})
                message = await run_harness(scoped, self.visit.settings, on_progress, withdrawal)
        finally:
            withdrawal.cancel()
        self.last_seconds = round(time.monotonic() - started, 1)
        if taken:
            cost = taken if message.crashed else message.cost_usd
            self.spent += cost
            if self.visit.purse:
                await self.visit.purse.give_back(taken - cost)
        if withdrawal.done() and not withdrawal.cancelled():
            raise Withdrawn(withdrawal.result(), message.work)
        if message.error:
            raise QuerywrightError(message.error)
        return message

    async def confirm_wanted(self) -> None:
        if withdrawal := await self.watch.look():
            raise Withdrawn(withdrawal)
