"""Issues and their comments. A pull request's conversation is served here too."""

from functools import partial

from starlette.responses import JSONResponse, Response

from app.demo.github.payloads import event
from app.demo.github.rest.call import RestCall, found, repository_route
from app.demo.github.state import StandInIssue, StandInPull
from app.demo.github.writing import add_comment

_EITHER = ("issues", "pull_requests")


def _allowed(call: RestCall, issue: StandInIssue) -> StandInIssue:
    if not isinstance(issue, StandInPull):
        call.require("issues")
    return issue


def _get_issue(call: RestCall) -> Response:
    return JSONResponse(call.view.issue(_allowed(call, call.issue)))


def _list_events(call: RestCall) -> Response:
    return call.page(_allowed(call, call.issue).events, event)


def _list_comments(call: RestCall) -> Response:
    issue = _allowed(call, call.issue)
    return call.page(call.since(issue.comments), partial(call.view.comment, issue))


def _create_comment(call: RestCall) -> Response:
    issue = _allowed(call, call.issue)
    return JSONResponse(call.view.comment(issue, add_comment(call.state, issue, call.grant.login, call.words)), 201)


def _edit_comment(call: RestCall) -> Response:
    # As on GitHub, write access is enough to edit anyone's comment.
    pairs = ((issue, comment) for issue in list(call.repository.issues.values()) for comment in issue.comments)
    issue, comment = found(next((pair for pair in pairs if pair[1].id == call.id), None))
    _allowed(call, issue)
    comment.edit(call.words)
    return JSONResponse(call.view.comment(issue, comment))


ROUTES = [
    repository_route("GET", "/issues/{number:int}", _get_issue, *_EITHER),
    repository_route("GET", "/issues/{number:int}/events", _list_events, *_EITHER),
    repository_route("GET", "/issues/{number:int}/comments", _list_comments, *_EITHER),
    repository_route("POST", "/issues/{number:int}/comments", _create_comment, *_EITHER),
    repository_route("PATCH", "/issues/comments/{id:int}", _edit_comment, *_EITHER),
]
