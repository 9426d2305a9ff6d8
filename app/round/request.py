"""What a round is asked to do."""

from typing import Self

from app.github.models import IssueLabeled, Label, RepositoryName
from harness.core.records import Record

LABEL = "agent:fix"


def is_our_label(label: Label) -> bool:
    # GitHub treats labels that differ only in case as one.
    return label.name.lower() == LABEL


class Request(Record):
    """The title and body are those that the labeller saw: the issue's author can edit them afterwards."""

    repository: RepositoryName
    issue: int
    labeller: str
    title: str
    body: str

    @classmethod
    def of(cls, event: IssueLabeled) -> Self:
        issue = event.issue
        return cls(
            repository=event.repository,
            issue=issue.number,
            labeller=event.sender.login,
            title=issue.title,
            body=issue.body or "",
        )

    @property
    def name(self) -> str:
        return f"{self.repository.full_name}#{self.issue}"

    @property
    def task(self) -> str:
        return f"{self.title}\n\n{self.body}".replace("\0", "").strip()
