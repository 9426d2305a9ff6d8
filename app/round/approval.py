"""Approvals of patches. They are read from the comments each time, since anyone who can push can edit the state."""

import hashlib
from collections.abc import Sequence
from datetime import datetime

from app.github.models import PullRequest
from app.round.conversation import IssueConversation
from app.round.ending import prose
from app.round.markers import Marker
from app.round.state_ref import PATCH_FILE
from harness.core.text import clip
from harness.report import inert

_ANY_REQUEST = Marker("approval")
_DIFF_CHARACTERS = 40_000


def fingerprint(patch: bytes) -> str:
    return hashlib.sha256(patch).hexdigest()[:32]


def approved_patches(conversation: IssueConversation) -> set[str]:
    """Each `/querywright approve` answers the last request before it, or the one whose fingerprint it starts."""
    requests = _requests(conversation)
    approved = set()
    for item in conversation.feedback:
        shown = [name for at, name in requests if at <= item.at]
        for argument in item.arguments("approve"):
            is_name = len(argument) >= 7 and set(argument) <= set("0123456789abcdef")
            approved |= {name for name in shown if name.startswith(argument)} if is_name else set(shown[-1:])
    return approved


def waiting_patches(conversation: IssueConversation) -> set[str]:
    return {name for _, name in _requests(conversation)} - approved_patches(conversation)


def _requests(conversation: IssueConversation) -> list[tuple[datetime, str]]:
    marked = ((comment, _ANY_REQUEST.words_in(comment.body)) for comment in conversation.ours)
    return sorted((comment.created_at, words[0]) for comment, words in marked if words)


def may_start_ci(conversation: IssueConversation, pull: PullRequest | None) -> bool:
    """Whether someone with write access has seen the code and approved it, so that CI may run on it."""
    on_pull = (item for item in conversation.feedback if pull and item.on == pull.number)
    return bool(approved_patches(conversation)) or any(r.is_approving_review or r.arguments("approve") for r in on_pull)


def request_marker(patch: bytes, round_key: str) -> Marker:
    """The marker of the comment that asks for approval.

    It names the round too, so a patch that comes up again gets a new comment, which the next approval then answers.
    """
    return Marker("approval", f"{fingerprint(patch)} {round_key}".strip())


def request_text(patch: bytes, reasons: Sequence[str], state_ref: str, *, is_kept: bool) -> str:
    whole = patch.decode(errors="replace")
    shown = clip(whole, _DIFF_CHARACTERS)
    fetch = f"git fetch origin {state_ref} && git show FETCH_HEAD:{PATCH_FILE}"
    how = (
        "Someone with write access can answer `/querywright approve`, say what to change, or answer "
        f"`/querywright stop`. Approval holds for this exact patch, `{fingerprint(patch)[:12]}`."
    )
    paragraphs = [
        "**This patch needs approval before it is pushed.**",
        "\n".join(f"- {prose(reason)}" for reason in reasons[:10]),
        inert.block(shown, "diff"),
        "" if shown == whole else f"**Part of it is left out for length.** To read it all: `{fetch}`",
        how if is_kept else f"GitHub refused to store it under `{state_ref}`, so it can only be applied by hand.",
    ]
    return "\n\n".join(filter(None, paragraphs))
