"""Adds commits to a branch through the API, where GitHub signs them. Many repositories take no others."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import structlog

from app.github.api import GitHubError
from app.github.client import RepositoryClient
from app.github.clone import HEADS, Clone, Commit, GitHubTreeEntry, Identity

# GitHub times out on a large request for a tree.
_ENTRIES_A_CALL = 100

log = structlog.get_logger()


@dataclass(frozen=True)
class NewCommit:
    tree: str
    message: str
    merges: Commit | None = None

    def parents(self, first: str) -> list[str]:
        return [first, self.merges.id] if self.merges else [first]


async def add_commits(
    client: RepositoryClient,
    clone: Clone,
    branch: str,
    parent: Commit,
    commits: Sequence[NewCommit],
    author: Identity,
    *,
    is_new: bool,
) -> str:
    """Adds the commits on top of `parent`, without force. Returns the id of the last, which has exactly its tree."""
    try:
        tip = await _upload(client, clone, parent, commits)
    except (GitHubError, UnicodeEncodeError) as error:
        if isinstance(error, GitHubError) and error.transient:
            raise
        # The API takes no very large file, and no name that is not UTF-8. Git does, without a signature.
        log.warning("commit_not_signed", cause=str(error))
        tip = parent.id
        for commit in commits:
            tip = await clone.commit(commit.tree, commit.parents(tip), commit.message, author)
        await clone.push(client.token, tip, HEADS + branch)
        return tip
    try:
        await (client.add_branch if is_new else client.advance_branch)(branch, tip)
    except GitHubError:
        # An attempt whose answer was lost may have made the branch.
        if await clone.tip(client.token, HEADS + branch) != tip:
            raise
    return tip


async def _upload(client: RepositoryClient, clone: Clone, parent: Commit, commits: Sequence[NewCommit]) -> str:
    tip, tree = parent.id, parent.tree
    for commit in commits:
        # A merge is usually far nearer to what it takes in than to its first parent.
        tree = await _upload_tree(client, clone, commit.merges.tree if commit.merges else tree, commit.tree)
        made = await client.add_commit(tree, commit.parents(tip), commit.message)
        if made.tree.sha != commit.tree:
            raise GitHubError("GitHub made a commit of another tree than the one that was checked.")
        tip = made.sha
    return tip


async def _upload_tree(client: RepositoryClient, clone: Clone, base: str, wanted: str) -> str:
    entries = await clone.changed_entries(base, wanted)
    for blob in dict.fromkeys(entry.id for entry in entries if entry.id and entry.type == "blob"):
        await client.add_blob(await clone.read_blob(blob))
    for step in _in_steps(entries):
        for start in range(0, len(step), _ENTRIES_A_CALL):
            base = await client.add_tree(base, step[start : start + _ENTRIES_A_CALL])
    return base


def _in_steps(entries: Sequence[GitHubTreeEntry]) -> tuple[list[GitHubTreeEntry], list[GitHubTreeEntry]]:
    """Splits off the entries that must be removed first: files that a folder replaces, and the reverse."""
    files = {PurePosixPath(entry.path) for entry in entries if entry.id}
    folders = {folder for file in files for folder in file.parents}
    first: list[GitHubTreeEntry] = []
    rest: list[GitHubTreeEntry] = []
    for entry in entries:
        path = PurePosixPath(entry.path)
        is_in_the_way = path in folders or not files.isdisjoint(path.parents)
        (first if is_in_the_way else rest).append(entry)
    return first, rest
