"""Finds what keeps our pull request from being merged: a target that has moved, or CI that fails.

It reads both from GitHub, whatever event woke the round. What has been dealt with is remembered by digests among the
state's `seen` ids, so nothing is paid for twice.

A job that fails on the target too is left alone until it passes there. A second round for CI needs both another failure
and a change that a person made or asked for. Commit statuses are not read.
"""

import hashlib
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from app.round.branches import BranchPosition, IssueBranches
from app.round.catching_up import named, reason_to_merge
from app.round.child import longest_seconds
from app.round.ci import CiJob, failed_jobs, jobs_on, output_of
from app.round.conversation import IssueConversation
from app.round.markers import Marker
from app.round.plan import Upkeep
from app.round.staleness import VerdictMonitor
from app.round.state import RoundState
from app.round.status import WORKING, is_at_work
from harness.core.rounds import Trouble
from harness.report import inert

_KEY = "upkeep-"
_MOST_JOBS = 5
_SIGNATURE_LINES = 30
# Times, ids, addresses and line numbers, which differ between two runs that fail alike.
_VARYING = re.compile(r"\w*\d\w*")


def _digest(*parts: object) -> str:
    return _KEY + hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class UpkeepFinder:
    branches: IssueBranches
    monitor: VerdictMonitor
    state: RoundState
    conversation: IssueConversation

    async def find(self) -> Upkeep | None:
        if self._has_to_wait():
            return None
        context, pull, head = self.branches.context, self.monitor.pull, self.monitor.checked.head
        failed = [job for job in await failed_jobs(context, head) if _digest(job.key, head) not in self.state.seen]
        if not (failed or self.monitor.staleness):
            return None
        target = await context.fetch_branch(self.branches.clone, pull.base.ref)
        position = await self.branches.at(pull.head.ref, target)
        if position.head.id != head:  # That push has an event of its own.
            return None
        return await self._for_target(position) or (await self._for_ci(position, failed) if failed else None)

    def _has_to_wait(self) -> bool:
        """People's wishes come first: a patch or a question that waits for them, their commit, and their stop."""
        state, conversation = self.state, self.conversation
        if state.pending or state.question or not state.memory or self.monitor.staleness == "changed":
            return True
        if conversation.last_stop and not conversation.since_last_stop:
            return True
        # In the Action, nothing else keeps the job of a push from superseding a round that someone asked for.
        since = datetime.now(UTC) - timedelta(seconds=longest_seconds(self.branches.context.settings))
        at_work = (each.body for each in conversation.ours if is_at_work(each) and each.updated_at > since)
        return any(_KEY not in body.partition("\n")[0] for body in at_work)

    def _new_key(self, *cause: object) -> str | None:
        """None if a round has answered that cause. If that round failed, a writer's comment gives it another try."""
        key = _digest(*cause, [item.id for item in self.conversation.feedback[-1:]])
        is_answered = any(words[:1] != [WORKING] for words in self.conversation.marked(Marker("round", key)))
        return None if is_answered or key in self.state.seen else key

    @property
    def _target(self) -> str:
        return inert.code(self.monitor.pull.base.ref)

    async def _for_target(self, position: BranchPosition) -> Upkeep | None:
        reason = await reason_to_merge(self.branches.clone, position)
        if not reason or not (key := self._new_key(position.head.id, reason.paths)):
            return None
        said = _digest(reason.obstacle, reason.paths)
        if reason.obstacle and said in self.state.seen:
            return None
        words = f"{self._target} {reason.words} {named(reason.paths)}."
        return Upkeep(key, words, merges=True, obstacle=reason.obstacle, marks=[said] if reason.obstacle else [])

    async def _for_ci(self, position: BranchPosition, failed: list[CiJob]) -> Upkeep | None:
        """CI runs on the branch or on its merge with the target, so the results of both bases count."""
        context = self.branches.context
        on_target = await jobs_on(context, position.target.id)
        on_base = on_target if position.base == position.target else await jobs_on(context, position.base.id)
        ours, unknown = [], []
        for job in failed:
            then, now = (jobs[job.key].check if job.key in jobs else None for jobs in (on_base, on_target))
            results = [check for check in (then, now) if check]
            if then and then.has_failed and now and now.conclusion == "success":
                key = self._new_key(position.head.id, job.key)
                words = f"{named([job.name])} fails here as it did on {self._target}, which has since mended it."
                return Upkeep(key, words, merges=True) if key else None
            if any(check.has_failed for check in results):
                continue
            if any(check.conclusion == "success" for check in results):
                ours.append(job)
            elif all(check.conclusion for check in results):  # Otherwise the end of that run wakes us.
                unknown.append(job)
        sentences = [
            f"CI fails here, and {says} on {self._target}: {named([job.name for job in jobs])}."
            for says, jobs in (("passes", ours), ("has no result", unknown))
            if jobs
        ]
        return await self._mending(position, [*ours, *unknown], " ".join(sentences))

    async def _mending(self, position: BranchPosition, jobs: list[CiJob], words: str) -> Upkeep | None:
        """A job gets one round. After a change that a person made or asked for, a different failure gets another."""
        origin, seen = await self.branches.last_asked_for(position), self.state.seen
        untried = [job for job in jobs if _digest(job.key, origin, "tried") not in seen]
        if not jobs or not (key := self._new_key(origin, [job.key for job in jobs], len(untried))):
            return None
        marks, troubles, has_log = [_digest(job.key, position.head.id) for job in jobs], [], False
        for job in untried[:_MOST_JOBS]:
            output = await output_of(self.branches.context, job)
            signature = _digest(job.key, _VARYING.sub("", output).split("\n")[-_SIGNATURE_LINES:])
            has_log |= bool(output)
            if output and signature not in seen:
                troubles.append(Trouble(id=signature, kind="ci", name=job.name, text=output))
        if troubles:
            marks += [*(each.id for each in troubles), *(_digest(job.key, origin, "tried") for job in untried)]
            return Upkeep(key, words, troubles=troubles, marks=marks)
        no_log = (
            "there is no log to read. For a workflow's, Querywright needs the permission `actions: read`. "
            "Paste the error into a comment to have it mended."
        )
        tried = "this failure has had its round. Say in a comment what to change."
        return Upkeep(key, words, obstacle=no_log if untried and not has_log else tried, marks=marks)
