"""Which of GitHub's events are worth a look, for the webhook and the Action alike."""

from app.github.models import Account, Issue, Label, PullRequest, RepositoryName
from app.round.branch_names import issue_of_branch
from app.round.markers import is_marked
from app.round.request import Labelling, Request, kinds_of, label_of
from harness.core.records import Record

# GitHub sends no larger one.
MAX_EVENT_BYTES = 25 * 2**20
ACTIONS = {
    "issues": ("labeled", "unlabeled"),
    "issue_comment": ("created",),
    "pull_request": ("labeled", "synchronize", "closed"),
    "pull_request_review": ("submitted",),
    "pull_request_review_comment": ("created",),
}


class Ignored(Exception):
    """The event is sound, but asks nothing of us."""


class _Action(Record):
    action: str = ""


class _Words(Record):
    body: str | None = None


class _Event(_Action):
    repository: RepositoryName
    sender: Account
    label: Label | None = None
    comment: _Words = _Words()


class _OnIssue(_Event):
    issue: Issue


class _OnPull(_Event):
    pull_request: PullRequest


def request_of(event: str, payload: bytes | str) -> Request:
    """Raises `Ignored`, or `ValidationError` if the payload is not that event's."""
    if event not in ACTIONS or _Action.model_validate_json(payload).action not in ACTIONS[event]:
        raise Ignored("Only labels, feedback, and a pull request's pushes and closing start a round.")
    happened = (_OnIssue if event.startswith("issue") else _OnPull).model_validate_json(payload)
    subject = happened.issue if isinstance(happened, _OnIssue) else happened.pull_request
    request = Request(repository=happened.repository, number=subject.number)
    if isinstance(subject, PullRequest) and happened.action in ("synchronize", "closed"):
        _require_interest(happened, subject)
        return request
    if happened.sender.is_bot or is_marked(happened.comment.body or ""):
        raise Ignored("What a bot does starts no round.")
    if happened.action in ("labeled", "unlabeled"):
        return request.model_copy(update={"labelling": _labelling(happened, subject)})
    if isinstance(subject, Issue) and not subject.is_pull and not kinds_of(subject.labels):
        raise Ignored("The issue has none of Querywright's labels.")
    return request


def _require_interest(happened: _Event, pull: PullRequest) -> None:
    may_be_ours = issue_of_branch(pull.head.ref) is not None
    if happened.action == "closed":
        wanted = may_be_ours
    else:
        wanted = "review" in kinds_of(pull.labels) or (may_be_ours and not happened.sender.is_bot)
    if not wanted:
        raise Ignored("This is neither a person's change to a pull request of Querywright's, nor one to review.")


def _labelling(happened: _Event, subject: Issue | PullRequest) -> Labelling | None:
    kinds = kinds_of([happened.label] if happened.label else [])
    if not kinds:
        raise Ignored("The label is not one of Querywright's.")
    if happened.action == "unlabeled":
        return None
    return Labelling(
        label=label_of(kinds[0]),
        labeller=happened.sender.login,
        title=subject.title,
        body=subject.body or "",
        at=subject.updated_at,
    )
