"""Approvals, which are read from the comments each time."""

import hashlib
from collections.abc import Sequence
from datetime import datetime

from app.github.models import PullRequest
from app.round.conversation import Conversation
from app.round.ending import prose
from app.round.markers import Marker
from app.round.state_ref import PATCH_FILE
from harness.core.text import clip
from harness.report import inert

_ANY_REQUEST = Marker("approval")
_DIFF_CHARACTERS = 40_000


def fingerprint(patch: bytes) -> str:
    return hashlib.sha256(patch).hexdigest()[:32]


def approved_patches(conversation: Conversation) -> set[str]:
    """Each `/querywright approve` answers the last request before it, or the one whose fingerprint it starts."""
    requests = _requests(conversation)
    approved = set()
    for remark in conversation.remarks:
        shown = [name for at, name in requests if at <= remark.at]
        for argument in remark.arguments("approve"):
            is_name = len(argument) >= 7 and set(argument) <= set("0123456789abcdef")
            approved |= {name for name in shown if name.startswith(argument)} if is_name else set(shown[-1:])
    return approved


def waiting_patches(conversation: Conversation) -> set[str]:
    return {name for _, name in _requests(conversation)} - approved_patches(conversation)


def _requests(conversation: Conversation) -> list[tuple[datetime, str]]:
    marked = ((comment, _ANY_REQUEST.words_in(comment.body)) for comment in conversation.ours)
    return sorted((comment.created_at, words[0]) for comment, words in marked if words)


def may_start_ci(conversation: Conversation, pull: PullRequest | None) -> bool:
    """Whether a writer who has had the code before them has approved."""
    on_pull = (remark for remark in conversation.remarks if pull and remark.on == pull.number)
    return bool(approved_patches(conversation)) or any(r.is_approving_review or r.arguments("approve") for r in on_pull)


def request_marker(patch: bytes, round_key: str) -> Marker:
    """A patch that comes up again in a later round gets a new comment, which is then the last."""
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
