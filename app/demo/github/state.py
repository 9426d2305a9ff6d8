"""What the stand-in holds. Whoever started it may read and change all of it, as a person on GitHub would."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from harness.workspace.git import git

Json = dict[str, Any]
Role = Literal["admin", "maintain", "write", "triage", "read"]

BOT = "querywright[bot]"
OWNER = "owner"


class Refusal(Exception):
    def __init__(self, status: int, message: str, *errors: str) -> None:
        self.status = status
        self.body: Json = {"message": message, "status": str(status)}
        if errors:
            self.body["errors"] = [{"code": "custom", "message": error} for error in errors]


@dataclass
class Comment:
    id: int
    author: str
    versions: list[str]

    @property
    def body(self) -> str:
        return self.versions[-1]


@dataclass
class Issue:
    number: int
    title: str
    body: str | None
    author: str = OWNER
    state: str = "open"
    labels: list[str] = field(default_factory=list)
    comments: list[Comment] = field(default_factory=list)


@dataclass
class Pull(Issue):
    head: str = ""
    base: str = ""
    draft: bool = False


@dataclass
class Repository:
    id: int
    full_name: str
    folder: Path
    default_branch: str
    roles: dict[str, Role] = field(default_factory=lambda: {OWNER: "admin"})
    issues: dict[int, Issue] = field(default_factory=dict)
    """Pull requests too, since they share the numbers."""
    allows_drafts: bool = True
    push_rule: str = ""
    """If set, every push is rejected with these words, as by a ruleset."""

    @property
    def pulls(self) -> list[Pull]:
        return [issue for issue in self.issues.values() if isinstance(issue, Pull)]

    @property
    def branches(self) -> dict[str, str]:
        rows = self.git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads").splitlines()
        return dict(row.split() for row in rows)

    def git(self, *arguments: str | Path) -> str:
        return git(*arguments, cwd=self.folder).decode(errors="replace").rstrip("\n")

    def open_issue(self, title: str, body: str | None, author: str = OWNER) -> Issue:
        issue = Issue(len(self.issues) + 1, title, body, author)
        self.issues[issue.number] = issue
        return issue

    def commit(self, branch: str, files: Mapping[str, bytes], author: str = OWNER) -> None:
        """A person's commit. A new branch starts from the default one."""
        branches = self.branches
        parent = branches.get(branch) or branches.get(self.default_branch)
        stream = f"commit refs/heads/{branch}\ncommitter {author} <{author}@example.com> now\n"
        stream += "data <<END\nChange files\nEND\n" + (f"from {parent}\n" if parent else "")
        blobs = (f"M 100644 inline {path}\ndata {len(data)}\n".encode() + data + b"\n" for path, data in files.items())
        git("fast-import", "--quiet", "--date-format=now", cwd=self.folder, stdin=stream.encode() + b"".join(blobs))


@dataclass
class Grant:
    """What an installation token may do."""

    repository_ids: list[int]
    permissions: dict[str, str]
    expires_at: float
    revoked: bool = False


@dataclass
class State:
    url: str
    repositories: dict[str, Repository] = field(default_factory=dict)
    """By name. A renamed repository is also still under its old one."""
    app_permissions: dict[str, str] = field(
        default_factory=lambda: {"metadata": "read", "contents": "write", "issues": "write", "pull_requests": "write"}
    )
    grants: dict[str, Grant] = field(default_factory=dict)
    ids: Iterator[int] = field(default_factory=lambda: itertools.count(1000))

    def repository(self, full_name: str) -> Repository:
        if full_name not in self.repositories:
            raise Refusal(404, "Not Found")
        return self.repositories[full_name]
