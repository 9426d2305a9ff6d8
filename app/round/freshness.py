"""A verdict is about one head and one base. When either moves, every place that shows the verdict says so."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import structlog

from app.github.api import GitHubError, retried
from app.github.clone import HEADS, Clone
from app.github.models import PullRequest
from app.round import ending
from app.round.branch_names import issue_of_branch
from app.round.check_run import CHECK_NAME, show_check_run, show_notice
from app.round.description import LAPSES, Checked, Description, Lapse, marked_title
from app.round.ending import IDLE, Ending
from app.round.state_ref import StateRef
from app.round.visit import Visit
from harness.core.errors import QuerywrightError
from harness.core.records import AgentResult
from harness.report import inert

# A comment of ours that ends a round with a published verdict, and the line in it that gives the verdict.
_OUTCOME = re.compile(r"\A(<!-- querywright:(?:status v1|round v1 \S+) )(?:un)?verified\b")
_VERDICT = re.compile(r"^\*\*(?:Verified|Unverified|Out of date)\.\*\* .*", re.MULTILINE)
_TITLES: dict[Lapse, str] = {
    "behind": "Verified on an older base",
    "conflict": "Out of date: in conflict with the base",
    "changed": "Out of date: not checked as it is now",
}

log = structlog.get_logger()


@dataclass
class Freshness:
    """Of the verdict on one pull request of ours."""

    visit: Visit
    clone: Clone
    issue: int
    pull: PullRequest
    stored_head: str = ""
    """What the state says was checked. It counts where the description does not say."""

    @property
    def lapse(self) -> Lapse | None:
        return self._description.lapse

    async def check(self) -> None:
        """Compare the report's commits with the present ones, and say so if they differ."""
        found, shown = await self._lapse_now(), self.lapse
        if shown and (not found or LAPSES.index(found) < LAPSES.index(shown)):
            found = "changed"  # Only checks that have run again take a notice back.
        if found and found != shown:
            await self._announce(found)

    async def follow(self, pull: PullRequest) -> None:
        """For a round at work, which holds back the event of a push until it ends."""
        # The API's head can lag behind our own last push, so git has the last word.
        if pull.head.sha != self._checked.head and self.lapse != "changed":
            tip = await self.clone.tip(self.visit.client.token, HEADS + pull.head.ref)
            if tip != self._checked.head:
                await self._announce("changed")

    async def give_up(self, cause: str) -> None:
        await self._announce("changed", f" They could not run again: {ending.prose(cause)}")

    async def renew(self, result: AgentResult, commit: str, end: Ending, *, tells_pull: bool) -> Ending:
        """After the description was rewritten. Gives `end`, amended if the base or the head has moved meanwhile.

        `tells_pull` is whether `end` will be a comment on the pull request.
        """
        await show_check_run(self.visit, CHECK_NAME, commit, result)
        line = f"{ending.verdict_line(result)} (The verdict on {commit}.)"
        outcome = "verified" if result.status == "verified" else "unverified"
        await self._restate([self.issue] if tells_pull else [self.issue, self.pull.number], outcome, lambda _: line)
        await self.check()
        if not (lapse := self.lapse):
            return end
        comment = _VERDICT.sub(lambda old: self._amended(old[0], lapse, self._notice(lapse)), end.comment, count=1)
        return replace(end, comment=comment, outcome=end.outcome if lapse == "behind" else "unverified")

    @property
    def _description(self) -> Description:
        return Description.of(self.pull.body)

    @property
    def _checked(self) -> Checked:
        return self._description.checked or Checked(self.stored_head or self.pull.head.sha)

    async def _lapse_now(self) -> Lapse | None:
        """Git is asked, since the API's `head`, `base` and `mergeable` all lag."""
        checked, token = self._checked, self.visit.client.token
        names = [HEADS + end.ref for end in (self.pull.head, self.pull.base)]
        head_id, target_id = map((await self.clone.refs(token, *names)).get, names)
        if head_id != checked.head or not target_id:
            return "changed"
        if target_id == checked.base:
            return None
        head, target = [await self.clone.fetch(token, commit) for commit in (checked.head, target_id)]
        base = await self.clone.merge_base(token, head, target)
        if checked.base not in ("", base.id):
            return "changed"
        if base == target:
            return None
        return "behind" if await self.clone.merged_tree(head, target) else "conflict"

    def _notice(self, lapse: Lapse) -> str:
        target = inert.code(self.pull.base.ref)
        if lapse == "behind":
            return (
                f"**The branch is behind {target},** which has moved on since the checks ran. They have not run on "
                "the two together. Update the branch, and they run again."
            )
        if lapse == "conflict":
            return (
                f"**Out of date.** {target} has moved on since the checks ran, and the branch is now in conflict "
                "with it. Resolve that, and they run again."
            )
        return (
            f"**Out of date.** The branch or its base has changed since the checks ran on {self._checked.head[:12]}. "
            "If this notice stays, a comment on the pull request starts them again."
        )

    @staticmethod
    def _amended(verdict: str, lapse: Lapse, notice: str) -> str:
        """A verdict on a branch that is merely behind still holds for the base that it names."""
        return f"{verdict} {notice}" if lapse == "behind" else notice

    async def _announce(self, lapse: Lapse, more: str = "") -> None:
        checked, pull = self._description.checked, await self.visit.client.pull(self.pull.number)
        self.pull, description = pull, Description.of(pull.body)
        if description.checked != checked:  # Another round has just written a new report, and sees to it.
            return
        notice = self.visit.redact(self._notice(lapse) + more)
        title = pull.title if lapse == "behind" else marked_title(pull.title, is_verified=False)
        self.pull = await self.visit.client.edit_pull(pull.number, title, description.under(lapse, notice))
        # A check run that did not pass keeps its findings, and must not give way to a milder one.
        if description.says_verified or lapse == "changed":
            await show_notice(self.visit, CHECK_NAME, pull.head.sha, _TITLES[lapse], notice, blocks=lapse != "behind")
        outcome = None if lapse == "behind" else "unverified"
        await self._restate([self.issue, pull.number], outcome, lambda old: self._amended(old, lapse, notice))

    async def _restate(self, numbers: list[int], outcome: str | None, reword: Callable[[str], str]) -> None:
        """In the last comment on each that gave a verdict. Earlier ones are history, and name their commits."""
        client = self.visit.client
        for number in numbers:
            try:
                ours = [each for each in await client.comments(number) if client.is_us(each.user)]
                for comment in [each for each in ours if _OUTCOME.match(each.body)][-1:]:
                    body = _VERDICT.sub(lambda old: self.visit.redact(reword(old[0])), comment.body, count=1)
                    body = _OUTCOME.sub(rf"\g<1>{outcome}", body) if outcome else body
                    if body != comment.body:
                        await retried(client.edit_comment)(comment.id, body)
            except GitHubError as error:  # The description has the verdict too.
                log.warning("verdict_not_restated", cause=str(error))


async def after_push_to(visit: Visit, branch: str) -> Ending:
    """Looks at each pull request of ours that is meant for the branch. It runs no check, since pushes are many."""
    pulls = [pull for pull in await visit.client.pulls_into(branch) if visit.client.is_us(pull.user)]
    ours = [(issue, pull) for pull in pulls if (issue := issue_of_branch(pull.head.ref))]
    clone = await visit.new_clone()
    for issue, pull in ours:
        try:
            state = None
            if not Description.of(pull.body).checked:
                state = await StateRef(clone, issue, visit.redact).load(visit.client.token)
            await Freshness(
                visit, clone, issue, pull, state.head if state and state.pull == pull.number else ""
            ).check()
        except QuerywrightError as error:
            if isinstance(error, GitHubError) and error.transient:
                raise
            log.warning("verdict_not_checked", pull=pull.number, cause=str(error))
    return IDLE
