"""`agent:review`: one review of a pull request, which each push brings up to date."""

from datetime import UTC, datetime
from functools import partial
from urllib.parse import quote

from app.github.api import GitHubError
from app.github.client import RepositoryClient
from app.github.models import PullRequest
from app.round.check_run import show_check_run, show_notice
from app.round.context import RoundContext
from app.round.ending import IDLE, Ending
from app.round.harness_messages import HarnessInput, ReviewInput
from app.round.inline import commentable_lines, line_comments, update_line_comments
from app.round.markers import Marker
from app.round.read_only import ending_of, read_code
from app.round.status import marker_for
from app.round.supervision import Supervisor, read_policy
from app.round.visible import visible, visible_line
from app.round.withdrawal import WithdrawalWatcher
from harness.core.records import ReviewResult
from harness.core.text import counted
from harness.report import inert
from harness.report.markdown import render_markdown

CHECK_NAME = "Querywright review"
_REVIEW = Marker("review")
_OUT_OF_DATE = "> **Out of date.** The pull request or its base has changed since this review."


async def review(context: RoundContext, pull: PullRequest) -> Ending:
    """Reviews the pull request if it was just labelled, or if our review of it is out of date."""
    labelling, client = context.request.labelling, context.client
    earlier = await own_review(client, pull.number)
    is_current = earlier is not None and _is_about(earlier, pull)
    if not labelling and (earlier is None or is_current):
        return IDLE
    if earlier and not is_current and _OUT_OF_DATE not in earlier:
        noticed = earlier.replace("\n", f"\n{_OUT_OF_DATE}\n\n", 1)
        await client.put_review(pull.number, pull.head.sha, _REVIEW.prefix, noticed, [])
        if (_REVIEW.words_in(earlier) or ())[:1] == [pull.head.sha]:  # A new head has no check run to take back.
            await show_notice(context, CHECK_NAME, pull.head.sha, "Out of date", _OUT_OF_DATE, blocks=False)
    since = (labelling.at if labelling else pull.updated_at) or datetime.now(UTC)
    supervisor = Supervisor(
        context, context.status(None, _REVIEW), WithdrawalWatcher(context.write_access, "review", pull.number, since)
    )
    status = context.status(pull.number, marker_for("review"))
    failure = await client.own_comment(pull.number, status.marker.prefix)
    if not labelling and failure and pull.head.sha in (status.marker.words_in(failure.body) or ()):
        return IDLE  # Every comment would otherwise pay for the same failure again.
    end = await ending_of(_post(context, pull, supervisor, is_update=earlier is not None), supervisor)
    if end.outcome in ("failed", "withdrawn"):
        return await status.finish(end, [pull.head.sha])
    if failure:
        await status.finish(Ending(end.outcome, "The review has been written since."))
    return end


async def own_review(client: RepositoryClient, pull: int) -> str | None:
    ours = (each.body or "" for each in await client.reviews(pull) if client.is_us(each.user))
    return next((body for body in ours if _REVIEW.words_in(body)), None)


def _is_about(review: str, pull: PullRequest) -> bool:
    """Whether our review is up to date, judged by the head and any target branch that its marker names."""
    head, *target = _REVIEW.words_in(review) or [""]
    return head == pull.head.sha and target in ([], [quote(pull.base.ref)]) and _OUT_OF_DATE not in review


async def _post(context: RoundContext, pull: PullRequest, supervisor: Supervisor, *, is_update: bool) -> Ending:
    clone = await context.new_clone()
    target, head = [await context.fetch_branch(clone, end.ref) for end in (pull.base, pull.head)]
    base = await clone.merge_base(context.client.token, head, target)
    await clone.check_out(head)
    # Anyone who can read a repository can open a pull request between two of its branches.
    is_heard = await context.write_access.is_granted_to(pull.user)
    words = f"{visible_line(pull.title)}\n\n{visible(pull.body or '')}" if is_heard else ""

    def harness_input(run_id: str, money: float | None) -> HarnessInput:
        return HarnessInput(
            review=ReviewInput(
                run_id=run_id, folder=clone.folder, words=words, max_cost=money, base=base.id, policy=target.id
            )
        )

    report = await read_code(supervisor, await read_policy(clone, target), harness_input)
    intro = f"Reviewed {head.id} against {inert.code(pull.base.ref)} at {base.id[:12]}. {_sorts(report)}"
    text = context.redact(render_markdown(report, context=intro))
    comments = line_comments(report.findings, await commentable_lines(clone, base, head), context.redact)
    body = _REVIEW.mark(text, head.id, quote(pull.base.ref))
    put_review = partial(context.client.put_review, pull.number, head.id, _REVIEW.prefix, body)
    try:
        await put_review(list(comments.values()))
    except GitHubError as error:
        if error.status != 422 or not comments:
            raise
        # One refused comment fails the whole review, and GitHub does not say which. So they follow one by one.
        await put_review([])
        is_update = True
    if is_update:
        await update_line_comments(context.client, pull.number, head.id, comments)
    await show_check_run(context, CHECK_NAME, head.id, report)
    return Ending(report.status, text, pull)


def _sorts(report: ReviewResult) -> str:
    opinions = sum(finding.policy.is_opinion for finding in report.findings)
    if not report.model:
        return "Every finding comes from a check that ran, and none from a model."
    executed = counted(len(report.findings) - opinions, "finding")
    return f"From checks that ran: {executed}. Only a model's opinion: {opinions}."
