"""A review's findings as comments on the lines that they concern."""

import hashlib
import re
from collections.abc import Awaitable, Mapping, Sequence

import structlog

from app.github.api import GitHubError
from app.github.client import NewInlineComment, RepositoryClient
from app.github.clone import Clone, Commit
from app.round.markers import Marker
from harness.core.records import Finding
from harness.core.secrets import Redactor
from harness.core.text import clip, one_line
from harness.report import inert
from harness.report.details import excerpt
from harness.report.explanations import linked
from harness.report.remedies import remedy

_ANY_FINDING = Marker("finding")
_GONE = "gone"
_MOST_COMMENTS = 25
_BLOCK_CHARACTERS = 6000
_HUNK = re.compile(rb"^@@ -\S+ \+(\d+)(?:,(\d+))? @@", re.MULTILINE)

log = structlog.get_logger()


async def commentable_lines(clone: Clone, base: Commit, head: Commit) -> dict[str, list[int]]:
    """The lines that the change adds, or that stand next to what it removes. GitHub refuses any outside the diff."""
    diff = await clone.diff(base.tree, head.tree, "--unified=0", "--find-renames", "--no-prefix")
    lines = {}
    for section in re.split(rb"(?m)^diff --git ", diff):
        if name := re.search(rb"(?m)^\+\+\+ (.*?)\t?$", section):
            hunks = [(int(start), int(count or 1)) for start, count in _HUNK.findall(section)]
            numbers = [number for start, count in hunks for number in range(start, start + max(count, 1)) if number]
            lines[name[1].decode(errors="replace")] = numbers
    return lines


def line_comments(
    findings: Sequence[Finding], lines: Mapping[str, Sequence[int]], redact: Redactor
) -> dict[Marker, NewInlineComment]:
    """An inline comment for each finding in a changed file. Other findings appear only in the review's body."""
    comments: dict[Marker, NewInlineComment] = {}
    for finding in findings:
        if finding.path and lines.get(finding.path) and len(comments) < _MOST_COMMENTS:
            line = min(lines[finding.path], key=lambda number: abs(number - (finding.line or 0)))
            marker = _marker(finding)
            comments[marker] = NewInlineComment(path=finding.path, line=line, body=marker.mark(redact(_text(finding))))
    return comments


async def update_line_comments(
    client: RepositoryClient, pull: int, commit: str, comments: Mapping[Marker, NewInlineComment]
) -> None:
    """Posts new findings, rewrites known ones and marks those that are gone. None is deleted: it may have replies."""
    new = dict(comments)
    for posted in await client.inline_comments(pull):
        if client.is_us(posted.user) and (words := _ANY_FINDING.words_in(posted.body)):
            marker = Marker("finding", words[0])
            if still := new.pop(marker, None):
                body = still.body
            elif _GONE not in words:
                said = posted.body.partition("\n")[2]
                folded = f"<details><summary>What it said</summary>\n\n{said}\n\n</details>"
                body = marker.mark(f"No longer found at {commit}.\n\n{folded}", _GONE)
            else:
                body = posted.body
            if body != posted.body:
                await _unless_refused(client.edit_inline_comment(posted.id, body))
    for marker, comment in new.items():
        await _unless_refused(client.add_inline_comment(pull, commit, marker.prefix, comment))


async def _unless_refused(write: Awaitable[None]) -> None:
    """A refused comment is only logged, since the review's body has the finding too.

    GitHub refuses one on a file that is too large for its diff, or in a thread that someone has deleted.
    """
    try:
        await write
    except GitHubError as error:
        log.warning("no_inline_comment", cause=str(error))


def _marker(finding: Finding) -> Marker:
    """Identifies a finding across pushes, even if its line moves or the model rewords its opinion of the same code."""
    essence = finding.witness if finding.policy.is_opinion else re.sub(r"\d+", "", finding.message)
    return Marker("finding", hashlib.sha256(f"{finding.kind} {finding.path} {essence}".encode()).hexdigest()[:16])


def _text(finding: Finding) -> str:
    message = inert.text(one_line(finding.message, 1500))
    if finding.policy.is_opinion:
        return f"**A model's opinion,** which nothing that ran has confirmed: {message}"
    paragraphs = [f"**Found by a check that ran** ({linked(inert.code(finding.kind), finding.kind)}): {message}"]
    if lines := excerpt(finding):
        paragraphs.append(inert.block(clip("\n".join(lines), _BLOCK_CHARACTERS), "diff"))
    paragraphs.append(inert.text(one_line(str(remedy(finding)), 1500)))
    if finding.id:
        paragraphs.append(f"If it is meant, comment `/querywright accept {finding.id} REASON` on the pull request.")
    if finding.witness:
        replay = inert.block(clip("\n\n".join([finding.witness, *finding.statements]), _BLOCK_CHARACTERS))
        paragraphs.append(f"<details><summary>The witness</summary>\n\n{replay}\n\n</details>")
    return "\n\n".join(paragraphs)
