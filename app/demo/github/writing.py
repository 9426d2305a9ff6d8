"""Comments and reviews, which come about in the same way from a browser and from the API."""

from collections.abc import Sequence
from typing import NamedTuple

from app.demo.github.state import (
    Refusal,
    StandInComment,
    StandInIssue,
    StandInPull,
    StandInRepository,
    StandInReview,
    StandInReviewComment,
    StandInState,
)


class InlineNote(NamedTuple):
    path: str
    line: int | None
    body: str
    in_reply_to: int | None = None


def add_comment(state: StandInState, issue: StandInIssue, author: str, body: str) -> StandInComment:
    comment = StandInComment(next(state.ids), author, [body])
    issue.comments.append(comment)
    issue.touch()
    return comment


def add_review(
    state: StandInState,
    repository: StandInRepository,
    pull: StandInPull,
    author: str,
    body: str,
    notes: Sequence[InlineNote],
    verdict: str = "COMMENTED",
    commit: str = "",
) -> StandInReview:
    review = StandInReview(next(state.ids), author, [body], commit=commit or repository.head_of(pull), verdict=verdict)
    pull.review_comments += [
        StandInReviewComment(
            next(state.ids), author, [note.body], review.created_at,
            review_id=review.id, commit=review.commit, path=note.path, line=note.line, in_reply_to=note.in_reply_to,
        )
        for note in notes
    ]  # fmt: skip
    pull.reviews.append(review)
    pull.touch()
    return review


def add_reply(
    state: StandInState,
    repository: StandInRepository,
    pull: StandInPull,
    first: StandInReviewComment,
    author: str,
    body: str,
) -> StandInReviewComment:
    """A reply comes in a review of its own, which has no words."""
    if first.in_reply_to:
        raise Refusal(422, "Validation Failed", "Replies to replies are not supported")
    add_review(state, repository, pull, author, "", [InlineNote(first.path, first.line, body, first.id)])
    return pull.review_comments[-1]
