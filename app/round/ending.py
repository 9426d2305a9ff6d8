"""How a round ended, in the words of its status comment."""

from dataclasses import dataclass
from typing import Literal

from app.github.models import PullRequest
from app.round.request import LABEL
from harness.core.records import AgentResult, Status
from harness.core.text import one_line
from harness.report import inert
from harness.report.markdown import MAX_BYTES, render_markdown

Outcome = Status | Literal["already_open", "refused", "withdrawn", "failed"]

_AGAIN = f"remove the `{LABEL}` label and add it again"
_PATCH_BYTES = MAX_BYTES - 10_000


@dataclass(frozen=True)
class Ending:
    outcome: Outcome
    comment: str
    pull: PullRequest | None = None


def published(result: AgentResult, pull: PullRequest) -> Ending:
    kind = "draft pull request" if pull.draft else "pull request"
    lines = [f"Opened {kind} {pull.html_url}", f"**{result.status.capitalize()}.** {_prose(result.verdict)}"]
    if not pull.draft:
        lines.append("GitHub does not allow draft pull requests in this repository, so it is an ordinary one.")
    return Ending(result.status, "\n\n".join(lines), pull)


def without_patch(result: AgentResult) -> Ending:
    if result.status == "needs_answer":
        advice = f"No pull request was opened. Add your answer to the issue's description, then {_AGAIN}."
        return Ending("needs_answer", render_markdown(result, context=advice))
    return Ending("no_patch", render_markdown(result, context=f"No pull request was opened. To try again, {_AGAIN}."))


def already_open(pull: PullRequest) -> Ending:
    comment = f"This issue already has its pull request: {pull.html_url}\n\nTo start afresh, close that, then {_AGAIN}."
    return Ending("already_open", comment, pull)


def refused(labeller: str) -> Ending:
    comment = f"**Not started:** {inert.code(labeller)} has no write access here. Someone who has can {_AGAIN}."
    return Ending("refused", comment)


def withdrawn() -> Ending:
    return Ending("withdrawn", f"**Stopped:** the issue was closed, or its `{LABEL}` label was removed.")


def failed(cause: str, rescue: str = "") -> Ending:
    """`rescue` is Markdown that tells where the finished work is."""
    parts = (f"**The run failed.** {_prose(cause)}", rescue, f"To try again, {_AGAIN}.")
    return Ending("failed", "\n\n".join(filter(None, parts)))


def pushed_branch(branch: str, compare_url: str, result: AgentResult) -> str:
    return f"The {result.status} patch is on the branch `{branch}`: [open the pull request yourself]({compare_url})."


def unpushed_patch(result: AgentResult) -> str:
    kept = f"The {result.status} patch is kept in the worker's state folder, as `unpublished/{result.run_id}.patch`."
    diff = inert.block(result.patch, "diff")
    if len(diff.encode()) > _PATCH_BYTES:
        return kept
    return f"{kept}\n\n<details><summary>The patch</summary>\n\n{diff}\n\n</details>"


def _prose(value: str) -> str:
    return inert.text(one_line(value, 1200))
