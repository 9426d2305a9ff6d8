"""What people with write access have said on an issue and its pull request. Nobody else is heard."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from app.github.models import Comment, InlineComment, PullRequest, Review
from app.round.markers import Marker, is_marked
from app.round.visible import own_lines, visible
from app.round.writers import Writers
from harness.core.rounds import Note
from harness.core.text import clip

Verb = Literal["stop", "approve", "remember", "base"]

_COMMAND = re.compile(r"\s*`?/querywright\s+(stop|approve|remember|base)\b:?\s*(.*?)\s*", re.IGNORECASE)
_BASE = re.compile(r"\s*(?:/querywright\s+base:?\s|base(?: branch)?:)\s*`?([^\s`]+?)`?\.?\s*", re.IGNORECASE)
_HUNK_LINES = 8


@dataclass(frozen=True)
class Command:
    verb: str
    argument: str


@dataclass(frozen=True)
class Remark:
    """A comment, a review's body, or an inline comment."""

    note: Note
    """Its text is without the commands."""
    at: datetime
    url: str
    on: int
    """The number of the issue or pull request."""
    commands: Sequence[Command] = ()
    addresses_us: bool = False
    is_approving_review: bool = False
    thread: int | None = None
    """For an inline comment, the thread's first one, which is the only one that takes replies."""

    @property
    def id(self) -> str:
        return self.note.id

    def arguments(self, verb: Verb) -> list[str]:
        return [command.argument for command in self.commands if command.verb == verb]

    @property
    def notes(self) -> list[Note]:
        lessons = [
            self.note.model_copy(update={"id": f"{self.id}.{number}", "text": rule, "is_lesson": True})
            for number, rule in enumerate(filter(None, self.arguments("remember")), 1)
        ]
        return [self.note, *lessons] if self.note.text else lessons


@dataclass(frozen=True)
class Conversation:
    remarks: Sequence[Remark]
    """Oldest first."""
    ours: Sequence[Comment]

    @property
    def last_stop(self) -> Remark | None:
        return next((remark for remark in reversed(self.remarks) if remark.arguments("stop")), None)

    @property
    def standing(self) -> Sequence[Remark]:
        """A stop withdraws all that was said before it."""
        return self.remarks[self.remarks.index(self.last_stop) + 1 :] if self.last_stop else self.remarks

    def stop_since(self, start: datetime, seen: Collection[str]) -> Remark | None:
        stop = self.last_stop
        return stop if stop and stop.at >= start and stop.id not in seen else None

    def marked(self, marker: Marker) -> list[list[str]]:
        """The words of each comment of ours that bears the marker."""
        return [words for comment in self.ours if (words := marker.words_in(comment.body)) is not None]


def base_asked_for(texts: Iterable[str]) -> str | None:
    matches = (_BASE.fullmatch(line) for text in texts for line in own_lines(text))
    return next((match[1] for match in reversed(list(matches)) if match), None)


async def read_comments(writers: Writers, numbers: Iterable[int], since: datetime | None = None) -> Conversation:
    """The plain comments alone."""
    client, remarks, ours = writers.client, [], []
    for number in numbers:
        for comment in await client.comments(number, since):
            if is_marked(comment.body):
                ours += [comment] if client.is_us(comment.user) else []
            elif await writers.include(comment.user):
                remarks.append(_remark("comment", comment, comment.created_at, number, client.login))
    return Conversation(sorted(remarks, key=lambda remark: remark.at), ours)


async def read_conversation(writers: Writers, issue: int | None, pull: PullRequest | None) -> Conversation:
    plain = await read_comments(writers, filter(None, (issue, pull.number if pull else None)))
    if not pull:
        return plain
    client = writers.client
    # Once there is a pull request, talk on the issue is no longer about our work.
    remarks = [
        remark if remark.on == pull.number or remark.at <= pull.created_at else _only_commands(remark)
        for remark in plain.remarks
    ]
    # Inline comments are listed first: one that is seen then has its review in the second list.
    inline = await client.inline_comments(pull.number)
    reviews = {review.id: review for review in await client.reviews(pull.number)}
    for review in reviews.values():
        if review.state not in ("PENDING", "DISMISSED") and await _is_heard(writers, review):
            remark = _remark("review", review, review.submitted_at or pull.created_at, pull.number, client.login)
            remarks.append(replace(remark, is_approving_review=review.state == "APPROVED"))
    for comment in inline:
        its_review = reviews.get(comment.pull_request_review_id or 0)
        if (not its_review or its_review.state != "PENDING") and await _is_heard(writers, comment):
            # Its own time is when it was drafted.
            at = max(comment.created_at, (its_review and its_review.submitted_at) or comment.created_at)
            remarks.append(_placed(_remark("inline", comment, at, pull.number, client.login), comment))
    said = [remark for remark in remarks if remark.note.text or remark.commands or remark.is_approving_review]
    ours = [*plain.ours, *(comment for comment in inline if is_marked(comment.body) and client.is_us(comment.user))]
    return Conversation(sorted(said, key=lambda remark: remark.at), ours)


async def _is_heard(writers: Writers, words: Review | InlineComment) -> bool:
    return not is_marked(words.body or "") and await writers.include(words.user)


def _remark(kind: str, words: Comment | Review, at: datetime, number: int, login: str) -> Remark:
    text = visible(words.body or "")
    own = own_lines(text)
    commands = {line.strip(): match for line in own if (match := _COMMAND.fullmatch(line))}
    rest = "\n".join(line for line in text.split("\n") if line.strip() not in commands).strip()
    names = f"querywright|{re.escape(login.removesuffix('[bot]'))}"
    named = any(re.search(rf"(?:^\s*/querywright|(?<![\w`])@(?:{names}))(?![\w-])", line, re.I) for line in own)
    return Remark(
        Note(id=f"{kind}-{words.id}", author=words.user.login if words.user else "", text=rest),
        at,
        words.html_url,
        number,
        [Command(match[1].lower(), _unquoted(match)) for match in commands.values()],
        addresses_us=named or bool(commands),
    )


def _unquoted(command: re.Match[str]) -> str:
    """People copy a command from our comments together with its backticks."""
    return command[2].removesuffix("`").strip() if command[0].lstrip().startswith("`") else command[2]


def _only_commands(remark: Remark) -> Remark:
    return replace(remark, note=remark.note.model_copy(update={"text": ""}))


def _placed(remark: Remark, comment: InlineComment) -> Remark:
    hunk = "\n".join(comment.diff_hunk.split("\n")[-_HUNK_LINES:])
    place = {"path": comment.path, "line": comment.line or comment.original_line, "hunk": clip(hunk, 2000)}
    return replace(remark, note=remark.note.model_copy(update=place), thread=comment.in_reply_to_id or comment.id)
