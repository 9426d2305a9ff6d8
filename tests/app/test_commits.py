"""Commits that GitHub signs, with exactly the tree that was checked."""

import asyncio
import json
import os
import shutil

import pytest

from app.demo.github import Refusal
from app.demo.github.state import BOT
from app.github import commits
from app.github.api import GitHubError
from app.github.client import RepositoryClient
from app.github.clone import Clone, Identity
from app.github.commits import NewCommit, add_commits
from app.github.credentials import TokenCredentials
from harness.workspace.git import git

BEFORE = {name: name.encode() for name in ("gone", "run.sh", "to-folder", "to-file/a", "to-link", "old name", "same")}


@pytest.fixture
def publish(site, tmp_path):
    """Commits what a function makes of the checkout. Gives the tree that it left, and the commit."""
    site.repository.commit("work", BEFORE)

    async def run(change, token_owner):
        credentials = token_owner or site.credentials
        async with credentials.grant({"contents": "write"}) as token:
            clone = await Clone.create(tmp_path / "clone", f"{site.github.url}/acme/shop.git")
            await clone.check_out(parent := await clone.fetch(token, "refs/heads/work"))
            change(clone.folder)
            git("add", "--all", cwd=clone.folder)
            new = NewCommit(await clone.checked_out_tree(), "Change it\n")
            client = RepositoryClient(site.github.api_url, "acme/shop", token, BOT)
            return new.tree, await add_commits(client, clone, "work", parent, [new], Identity(BOT, "b@x"), is_new=False)

    return lambda change, credentials=None: asyncio.run(run(change, credentials))


def one_file(folder):
    (folder / "new").write_text("new")


def test_modes_links_deletions_and_any_bytes_arrive_in_a_signed_commit(site, publish, monkeypatch):
    monkeypatch.setattr(commits, "_ENTRIES_A_CALL", 5)
    site.repository.requires_signed_commits = True

    def change(folder):
        for name in ("gone", "to-folder", "to-link"):
            (folder / name).unlink()
        shutil.rmtree(folder / "to-file")
        (folder / "to-folder").mkdir()
        (folder / "run.sh").chmod(0o755)
        (folder / "to-link").symlink_to("../nowhere")
        (folder / "old name").rename(folder / "nëw\tname")
        for name, content in {"to-file": b"", "to-folder/a": bytes(range(256)), "greeting.txt": b"a\r\nb\r"}.items():
            (folder / name).write_bytes(content)

    tree, commit = publish(change)

    assert site.repository.git("rev-parse", "work", "work^{tree}").split() == [commit, tree]
    assert site.repository.is_verified(commit) and site.repository.git("log", "-1", "--format=%an", commit) == BOT


def test_a_commit_that_a_person_made_meanwhile_is_not_overwritten(site, publish):
    with pytest.raises(GitHubError, match="not a fast forward"):
        publish(lambda folder: (one_file(folder), site.repository.commit("work", {"mine": b"mine"})))

    assert site.repository.git("show", "work:mine") == "mine"


def test_a_commit_of_another_tree_never_reaches_the_branch(site, publish):
    other = json.dumps({"sha": site.repository.git("rev-parse", "trunk^{tree}")})

    def answer_with_another_tree(exchange):
        if exchange.path.endswith("/git/trees"):
            answer = Refusal(201, "")
            answer.body = json.loads(other)
            return answer
        return None

    site.github.before.append(answer_with_another_tree)

    tree, _ = publish(one_file)

    assert site.repository.git("rev-parse", "work^{tree}") == tree


def test_a_name_that_the_api_cannot_spell_is_pushed_with_git(site, publish):
    tree, commit = publish(lambda folder: (folder / os.fsdecode(b"caf\xe9")).write_text("x"))

    assert site.repository.git("rev-parse", "work^{tree}") == tree and not site.repository.is_verified(commit)


def test_a_persons_token_gets_no_signature_and_hears_the_rule(site, publish):
    site.repository.requires_signed_commits = True

    with pytest.raises(GitHubError, match="must have verified signatures"):
        publish(one_file, TokenCredentials(site.github.api_url, site.github.personal_token("owner")))
