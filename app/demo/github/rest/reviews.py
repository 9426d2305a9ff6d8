"""Reviews, and the comments on a pull request's lines."""

import re
from functools import partial

from starlette.responses import JSONResponse, Response

from app.demo.github.rest.call import BODY_CHARACTERS, RestCall, found, invalid, repository_route, required_text, text
from app.demo.github.state import Json, StandInPull, StandInReviewComment
from app.demo.github.writing import InlineNote, add_reply, add_review
from harness.workspace.git import GitError

_VERDICTS = {"COMMENT": "COMMENTED", "APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", None: "PENDING"}
# GitHub shows no larger diff of one file, and so takes no comment on it.
_DIFF_CHARACTERS = 500_000
_HUNK = re.compile(r"^@@ -(?P<LEFT>\d+(?:,\d+)?) \+(?P<RIGHT>\d+(?:,\d+)?) @@", re.MULTILINE)


def _list_reviews(call: RestCall) -> Response:
    return call.page(call.pull.reviews, partial(call.view.review, call.pull))


def _create_review(call: RestCall) -> Response:
    pull, login, verdict = call.pull, call.grant.login, _VERDICTS.get(call.body.get("event"))
    commit = call.body.get("commit_id") or call.repository.head_of(pull)
    body = text(call.body, "body", BODY_CHARACTERS)
    notes = [_note(call, commit, fields) for fields in call.body.get("comments", [])]
    if verdict is None or not (body or notes or verdict in ("APPROVED", "PENDING")):
        raise invalid("A review needs a known event, and a body or comments")
    if login == pull.author and verdict in ("APPROVED", "CHANGES_REQUESTED"):
        raise invalid("Can not approve or request changes on your own pull request")
    review = add_review(call.state, call.repository, pull, login, body, notes, verdict, commit)
    return JSONResponse(call.view.review(pull, review))


def _edit_review(call: RestCall) -> Response:
    review = found(next((review for review in call.pull.reviews if review.id == call.id), None))
    review.edit(call.words)
    return JSONResponse(call.view.review(call.pull, review))


def _list_comments(call: RestCall) -> Response:
    return call.page(call.since(call.pull.review_comments), partial(call.view.review_comment, call.pull))


def _create_comment(call: RestCall) -> Response:
    if first := call.body.get("in_reply_to"):
        return _reply_to(call, first)
    pull, commit = call.pull, required_text(call.body, "commit_id", 40)
    add_review(call.state, call.repository, pull, call.grant.login, "", [_note(call, commit, call.body)], commit=commit)
    return JSONResponse(call.view.review_comment(pull, pull.review_comments[-1]), 201)


def _reply(call: RestCall) -> Response:
    return _reply_to(call, call.id)


def _reply_to(call: RestCall, comment_id: int) -> Response:
    first = found(next((comment for comment in call.pull.review_comments if comment.id == comment_id), None))
    reply = add_reply(call.state, call.repository, call.pull, first, call.grant.login, call.words)
    return JSONResponse(call.view.review_comment(call.pull, reply), 201)


def _edit_comment(call: RestCall) -> Response:
    pull, comment = _comment(call)
    comment.edit(call.words)
    return JSONResponse(call.view.review_comment(pull, comment))


def _delete_comment(call: RestCall) -> Response:
    pull, comment = _comment(call)
    pull.review_comments.remove(comment)
    return Response(status_code=204)


def _comment(call: RestCall) -> tuple[StandInPull, StandInReviewComment]:
    pairs = ((pull, comment) for pull in call.repository.pulls for comment in pull.review_comments)
    return found(next((pair for pair in pairs if pair[1].id == call.id), None))


def _note(call: RestCall, commit: str, fields: Json) -> InlineNote:
    """A note must be on a line that the pull request's diff shows, or on a whole file of it."""
    note = InlineNote(fields.get("path", ""), fields.get("line"), required_text(fields, "body", BODY_CHARACTERS))
    try:
        diff = call.repository.git("diff", f"refs/heads/{call.pull.base}...{commit}", "--", note.path)
    except GitError:
        raise invalid("commit_id is not part of the pull request") from None
    if not diff:
        raise invalid("Path could not be resolved")
    if len(diff) > _DIFF_CHARACTERS:
        raise invalid(f"Diff entry {note.path} diff is too large")
    spans = (hunk[fields.get("side", "RIGHT")].partition(",") for hunk in _HUNK.finditer(diff))
    shown = (range(int(start), int(start) + int(length or 1)) for start, _, length in spans)
    if fields.get("subject_type") != "file" and not any(note.line in lines for lines in shown):
        raise invalid("Line could not be resolved")
    return note


ROUTES = [
    repository_route("GET", "/pulls/{number:int}/reviews", _list_reviews, "pull_requests"),
    repository_route("POST", "/pulls/{number:int}/reviews", _create_review, "pull_requests"),
    repository_route("PUT", "/pulls/{number:int}/reviews/{id:int}", _edit_review, "pull_requests"),
    repository_route("GET", "/pulls/{number:int}/comments", _list_comments, "pull_requests"),
    repository_route("POST", "/pulls/{number:int}/comments", _create_comment, "pull_requests"),
    repository_route("POST", "/pulls/{number:int}/comments/{id:int}/replies", _reply, "pull_requests"),
    repository_route("PATCH", "/pulls/comments/{id:int}", _edit_comment, "pull_requests"),
    repository_route("DELETE", "/pulls/comments/{id:int}", _delete_comment, "pull_requests"),
]
