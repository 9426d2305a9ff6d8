"""The few fields that are read from GitHub's payloads. Its own examples fail githubkit's strict models."""

from datetime import datetime

from pydantic import Field

from harness.core.records import Record


class Account(Record):
    login: str
    id: int = 0
    type: str = "User"

    @property
    def is_bot(self) -> bool:
        return self.type == "Bot" or self.login.endswith("[bot]")


class Label(Record):
    name: str


class RepositoryName(Record):
    id: int
    full_name: str = Field(pattern=r"^[\w.-]+/[\w.-]+$")


class Repository(RepositoryName):
    default_branch: str


class Issue(Record):
    number: int
    title: str
    body: str | None = None
    state: str = "open"
    labels: list[Label] = []


class Comment(Record):
    id: int
    body: str = ""
    user: Account | None = None


class PullRequest(Record):
    number: int
    html_url: str
    state: str = "open"
    draft: bool = False
    user: Account | None = None


class Permission(Record):
    permission: str


class Installation(Record):
    id: int


class App(Record):
    slug: str


class InstallationToken(Record):
    token: str = Field(repr=False)
    expires_at: datetime


class IssueLabeled(Record):
    label: Label
    issue: Issue
    repository: RepositoryName
    sender: Account
    installation: Installation | None = None
