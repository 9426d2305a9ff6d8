"""Comments and reviews, which come about in the same way from a browser and from the API."""

from collections.abc import Sequence
from typing import NamedTuple

from app.demo.github.state import Comment, Issue, Pull, Refusal, Repository, Review, ReviewComment, State


class Note(NamedTuple):
    path: str
    line: int | None
    body: str
    in_reply_to: int | None = None


def add_comment(state: State, issue: Issue, author: str, body: str) -> Comment:
    comment = Comment(next(state.ids), author, [body])
    issue.comments.append(comment)
    issue.touch()
    return comment


def add_review(
    state: State,
    repository: Repository,
    pull: Pull,
    author: str,
    body: str,
    notes: Sequence[Note],
    verdict: str = "COMMENTED",
    commit: str = "",
) -> Review:
    review = Review(next(state.ids), author, [body], commit=commit or repository.head_of(pull), verdict=verdict)
    pull.review_comments += [
        ReviewComment(
            next(state.ids), author, [note.body], review.created_at,
            review_id=review.id, commit=review.commit, path=note.path, line=note.line, in_reply_to=note.in_reply_to,
        )
        for note in notes
    ]  # fmt: skip
    pull.reviews.append(review)
    pull.touch()
    return review


def add_reply(
    state: State, repository: Repository, pull: Pull, first: ReviewComment, author: str, body: str
) -> ReviewComment:
    """A reply comes in a review of its own, which has no words."""
    if first.in_reply_to:
        raise Refusal(422, "Validation Failed", "Replies to replies are not supported")
    add_review(state, repository, pull, author, "", [Note(first.path, first.line, body, first.id)])
    return pull.review_comments[-1]
