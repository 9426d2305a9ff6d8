"""Answers each piece of feedback where it was given."""

from collections import defaultdict
from collections.abc import Sequence

import structlog

from app.github.api import GitHubError
from app.round.conversation import Conversation, Remark
from app.round.markers import Marker
from app.round.visit import Visit
from harness.core.notes import how_much_was_read, shortened
from harness.core.rounds import Note, Reply
from harness.core.text import clip, counted
from harness.report import inert

_REPLY_CHARACTERS = 1500
_ALL_REPLIES_CHARACTERS = 12_000
_MOST_UNREAD = 5

log = structlog.get_logger()


async def answer(visit: Visit, conversation: Conversation, replies: Sequence[Reply], facts: str) -> str:
    """Reply once in each thread, ending on `facts`. Gives the other replies, for the round's own comment."""
    remarks = {remark.id: remark for remark in conversation.remarks}
    threads: dict[int, list[tuple[Remark, Reply]]] = defaultdict(list)
    rest = []
    for reply in replies:
        if (remark := remarks.get(reply.note.partition(".")[0])) and remark.thread:
            threads[remark.thread].append((remark, reply))
        elif remark:
            rest.append((remark, reply))
    for thread, answers in threads.items():
        last = answers[-1][0]
        said = _quoted("\n".join(dict.fromkeys(reply.text for _, reply in answers)), _REPLY_CHARACTERS)
        marker, text = Marker("reply", last.id), f"In the model's words:\n\n{said}\n\n{facts}" if said else facts
        try:
            await visit.client.reply(last.on, thread, marker.prefix, marker.mark(visit.redact(text)))
        except GitHubError as error:  # Someone may have deleted the thread.
            log.warning("no_reply", cause=str(error))
            rest += answers
    worded = [(remark, reply) for remark, reply in rest if reply.text.strip()]
    room = min(_REPLY_CHARACTERS, _ALL_REPLIES_CHARACTERS // max(len(worded), 1))
    return "\n\n".join(
        f"To {_link(remark)}, in the model's words:\n\n{_quoted(reply.text, room)}" for remark, reply in worded
    )


def unread_parts(conversation: Conversation, earlier: Sequence[Note], notes: Sequence[Note]) -> str:
    """Tells the writers of new comments that were too long. The report's gaps name the older ones too."""
    rooms, remarks = shortened([*earlier, *notes]), {remark.id: remark for remark in conversation.remarks}
    lines = [
        f"**The comment by {_link(remarks[note.id])} was too long.** {how_much_was_read(note, rooms[note.id])}"
        for note in notes
        if note.id in rooms and note.id in remarks
    ]
    if not lines:
        return ""
    more = len(lines) - _MOST_UNREAD
    rest = [f"The same goes for {counted(more, 'earlier comment')}."] if more > 0 else []
    return "\n\n".join([*lines[-_MOST_UNREAD:], *rest, "Say what matters of the rest in a new comment."])


def _quoted(text: str, room: int) -> str:
    return inert.quotation(clip(text, room))


def _link(remark: Remark) -> str:
    name = inert.code(remark.note.author)
    return f"[{name}]({remark.url})" if remark.url else name
