"""What people do on GitHub. Each action changes the state, and returns what GitHub would deliver for it."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

from app.demo.github import auth
from app.demo.github.deliveries import Delivery
from app.demo.github.payloads import View, account
from app.demo.github.state import NO_COMMIT, OWNER, Event, Issue, Json, Pull, Repository, Review, ReviewComment, State
from app.demo.github.writing import Note, add_comment, add_reply, add_review

_CLOSING_KEYWORD = re.compile(r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +#(\d+)", re.IGNORECASE)


class People:
    def __init__(self, state: State) -> None:
        self.state = state

    def label(self, repository: Repository, issue: Issue, name: str, sender: str = OWNER) -> Delivery:
        """A label that is there already is removed first, as a person would have to."""
        if name in issue.labels:
            self.unlabel(repository, issue, name, sender)
        issue.labels.append(name)
        return self._labelled(repository, issue, "labeled", name, sender)

    def unlabel(self, repository: Repository, issue: Issue, name: str, sender: str = OWNER) -> Delivery:
        issue.labels.remove(name)
        return self._labelled(repository, issue, "unlabeled", name, sender)

    def edit(self, issue: Issue, *, title: str = "", body: str = "", sender: str = OWNER) -> None:
        issue.touch()
        if title:
            issue.title = title
            issue.events.append(Event(next(self.state.ids), "renamed", sender, issue.updated_at))
        if body:
            issue.body, issue.edited_at = body, issue.updated_at

    def comment(self, repository: Repository, issue: Issue, body: str, sender: str = OWNER) -> Delivery:
        comment, view = add_comment(self.state, issue, sender, body), self._view(repository)
        fields = {"issue": view.issue(issue), "comment": view.comment(issue, comment)}
        return self._delivery(view, "issue_comment", "created", sender, fields)

    def review(
        self,
        repository: Repository,
        pull: Pull,
        body: str = "",
        notes: Sequence[tuple[str, int, str]] = (),
        sender: str = OWNER,
        verdict: str = "COMMENTED",
    ) -> list[Delivery]:
        """Each note is a path, a line and words."""
        review = add_review(self.state, repository, pull, sender, body, [Note(*note) for note in notes], verdict)
        return self._reviewed(repository, pull, review)

    def reply(
        self, repository: Repository, pull: Pull, first: ReviewComment, body: str, sender: str = OWNER
    ) -> list[Delivery]:
        add_reply(self.state, repository, pull, first, sender, body)
        return self._reviewed(repository, pull, pull.reviews[-1])

    def open_pull(
        self,
        repository: Repository,
        title: str,
        body: str | None,
        head: str,
        base: str = "",
        fork: Repository | None = None,
        sender: str = OWNER,
    ) -> Delivery:
        return self._changed(repository, repository.open_pull(title, body, head, base, sender, fork), "opened", sender)

    def push(self, repository: Repository, pull: Pull, files: Mapping[str, bytes], sender: str = OWNER) -> Delivery:
        before = repository.head_of(pull)
        (pull.fork or repository).commit(pull.head, files, sender)
        repository.follow(pull)
        return self._changed(repository, pull, "synchronize", sender, before=before, after=repository.head_of(pull))

    def push_to(self, repository: Repository, branch: str, files: Mapping[str, bytes], sender: str = OWNER) -> Delivery:
        before = repository.branches.get(branch, NO_COMMIT)
        repository.commit(branch, files, sender)
        ends = {"ref": f"refs/heads/{branch}", "before": before, "after": repository.branches[branch]}
        fields = {**ends, "created": before == NO_COMMIT, "deleted": False}
        return self._delivery(self._view(repository), "push", None, sender, fields)

    def retarget(self, repository: Repository, pull: Pull, base: str, sender: str = OWNER) -> Delivery:
        old = {"ref": {"from": pull.base}, "sha": {"from": repository.branches[pull.base]}}
        pull.base = base
        return self._changed(repository, pull, "edited", sender, changes={"base": old})

    def close(self, repository: Repository, issue: Issue, sender: str = OWNER) -> Delivery:
        if isinstance(issue, Pull):
            # From here on it no longer follows its branch.
            repository.git("update-ref", "--no-deref", issue.ref, repository.head_of(issue))
        issue.close()
        return self._changed(repository, issue, "closed", sender)

    def merge(self, repository: Repository, pull: Pull, sender: str = OWNER) -> Delivery:
        base, head = f"refs/heads/{pull.base}", repository.head_of(pull)
        tree = repository.git("merge-tree", "--write-tree", base, head)
        identity = ("-c", f"user.name={sender}", "-c", f"user.email={sender}@example.com")
        message = f"Merge pull request #{pull.number}"
        merge = repository.git(*identity, "commit-tree", "-p", base, "-p", head, "-m", message, tree)
        repository.git("update-ref", base, merge)
        if pull.base == repository.default_branch:
            for number in map(int, _CLOSING_KEYWORD.findall(pull.body or "")):
                if number in repository.issues:
                    repository.issues[number].close()
        pull.touch()
        pull.merged_at = pull.updated_at
        return self.close(repository, pull, sender)

    def _labelled(
        self, repository: Repository, issue: Issue, action: Literal["labeled", "unlabeled"], name: str, sender: str
    ) -> Delivery:
        delivery = self._changed(repository, issue, action, sender, label={"name": name})
        issue.events.append(Event(next(self.state.ids), action, sender, issue.updated_at, name))
        return delivery

    def _changed(self, repository: Repository, issue: Issue, action: str, sender: str, **fields: object) -> Delivery:
        issue.touch()
        view = self._view(repository)
        if isinstance(issue, Pull):
            subject = {"number": issue.number, "pull_request": view.pull(issue)}
            return self._delivery(view, "pull_request", action, sender, {**subject, **fields})
        return self._delivery(view, "issues", action, sender, {"issue": view.issue(issue), **fields})

    def _reviewed(self, repository: Repository, pull: Pull, review: Review) -> list[Delivery]:
        view = self._view(repository)
        subject = {"pull_request": view.listed_pull(pull)}
        # Unlike the API, a webhook spells the verdict in lower case, and gives no words as null.
        shown = {**view.review(pull, review), "state": review.verdict.lower(), "body": review.body or None}
        notes = [view.review_comment(pull, note) for note in pull.review_comments if note.review_id == review.id]
        return [
            self._delivery(view, "pull_request_review", "submitted", review.author, {**subject, "review": shown}),
            *(
                self._delivery(view, "pull_request_review_comment", "created", review.author, {**subject, "comment": n})
                for n in notes
            ),
        ]

    def _view(self, repository: Repository) -> View:
        return View(self.state.url, repository)

    def _delivery(self, view: View, event: str, action: str | None, sender: str, fields: Json) -> Delivery:
        payload = {
            **({"action": action} if action else {}),
            **fields,
            "repository": view.repository(),
            "sender": account(sender),
            "installation": {"id": auth.INSTALLATION_ID},
        }
        return Delivery(event, payload, self.state.webhook_secret, log=self.state.attempts)
