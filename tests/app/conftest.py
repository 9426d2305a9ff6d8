import asyncio
from dataclasses import dataclass

import pytest

from app.demo.github import GitHubStandIn
from app.demo.github.auth import APP_ID, INSTALLATION_ID
from app.demo.github.state import OWNER, Issue, Repository
from app.demo.scripted_model import Script, ScriptedModel, call
from app.github import api
from app.github.credentials import AppCredentials, GitHubApp
from app.github.models import IssueLabeled
from app.round.request import LABEL, Request
from app.round.run import run_round
from app.round.settings import RoundSettings
from app.service.private_redis import private_redis

FILES = {
    "greeting.txt": b"hello\r\nworld",
    # Would change the file's bytes on checkout, and with them the tree.
    ".gitattributes": b"*.txt text eol=lf\n",
}


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(api, "RETRY_PAUSES", (0, 0))


@pytest.fixture
def github(tmp_path):
    with GitHubStandIn(tmp_path / "github") as stand_in:
        yield stand_in


@pytest.fixture
def redis_url(tmp_path):
    with private_redis(tmp_path / "redis") as url:
        yield url


@pytest.fixture
def model(monkeypatch):
    """Changes one word. A test may give it another script."""
    edit = call("edit_file", path="greeting.txt", old="hello", new="goodbye")
    with ScriptedModel(Script(writer=[edit, *[call("submit", summary="Changed the greeting.")] * 3])) as scripted:
        for name, value in scripted.environment.items():
            monkeypatch.setenv(name, value)
        yield scripted


@dataclass
class Site:
    """A small repository with one issue, and the App's way into it."""

    github: GitHubStandIn
    repository: Repository
    issue: Issue

    @property
    def settings(self):
        return RoundSettings(api_url=self.github.api_url, server_url=self.github.url)

    @property
    def app(self):
        return GitHubApp.load(self.github.api_url, APP_ID, self.github.key_file)

    @property
    def credentials(self):
        return AppCredentials(self.app, INSTALLATION_ID, self.repository.id)

    @property
    def status(self):
        (comment,) = self.issue.comments
        return comment.body

    def label(self, sender=OWNER, name=LABEL):
        return self.github.label(self.repository, self.issue, name, sender)

    def request(self, sender=OWNER):
        return Request.of(IssueLabeled.model_validate(self.label(sender).payload))

    def run(self, request=None):
        return asyncio.run(run_round(request or self.request(), self.credentials, self.settings))


@pytest.fixture
def site(github):
    repository = github.create_repository("acme/shop", FILES, default_branch="trunk")
    return Site(github, repository, repository.open_issue("Say goodbye", "The greeting should say goodbye."))
