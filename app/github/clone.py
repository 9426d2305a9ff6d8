"""A private clone of a repository on GitHub. Tokens reach git one process at a time, and never a file or a URL."""

import asyncio
import base64
import os
import re
import signal
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, TimeoutExpired

from git import Git

from app.github.api import GitHubError, retried
from app.github.credentials import Token
from app.github.network import network_environment
from harness.core.secrets import Redactor
from harness.core.text import one_line
from harness.workspace.git import NEUTRAL_ENVIRONMENT, NO_CONVERSIONS, split_paths
from harness.workspace.sandbox import require_program

_GIT_SECONDS = 900
_HEADS = "refs/heads/"
_PASSING_FAULT = re.compile(
    r"returned error: (?:429|5\d\d)|HTTP (?:429|5\d\d)|Could not resolve|Failed to connect|Connection reset"
    r"|timed out|early EOF|unexpected disconnect|Empty reply|Internal Server Error"
)
_REFUSED_TOKEN = re.compile(r"Authentication failed|could not read Username")


@dataclass(frozen=True)
class Identity:
    name: str
    email: str


@dataclass(frozen=True)
class Commit:
    id: str
    tree: str
    committer_email: str
    message: str


@dataclass(frozen=True)
class Clone:
    folder: Path
    url: str

    @classmethod
    async def create(cls, folder: Path, url: str) -> "Clone":
        clone = cls(folder, url)
        folder.mkdir()
        await clone._git("init", "--quiet", "--template=")
        (folder / ".git/info").mkdir()
        (folder / ".git/info/attributes").write_text(NO_CONVERSIONS)
        return clone

    async def branches(self, token: Token, *patterns: str) -> dict[str, str]:
        """The remote's branches that match, each with its commit."""
        listing = await self._remote(token, "ls-remote", "--heads", self.url, *(_HEADS + name for name in patterns))
        rows = (line.split("\t") for line in listing.splitlines())
        return {ref.removeprefix(_HEADS): commit for commit, ref in rows}

    async def fetch(self, token: Token, branch: str) -> Commit:
        await self._remote(token, "fetch", "--quiet", "--depth=1", "--no-tags", self.url, _HEADS + branch)
        facts = await self._git("log", "-1", "--format=%H%x00%T%x00%ce%x00%B", "FETCH_HEAD", "--")
        return Commit(*facts.split("\0", 3))

    async def check_out(self, commit: Commit) -> None:
        await self._git("checkout", "--quiet", "--detach", commit.id)

    async def patched_tree(self, base: Commit, patch: bytes) -> str:
        await self._git("read-tree", base.id)
        await self._git("apply", "--cached", "--whitespace=nowarn", stdin=patch)
        return await self._git("write-tree")

    async def changed_paths(self, base: Commit, tree: str) -> list[str]:
        return split_paths((await self._git("diff-tree", "-r", "-z", "--name-only", base.tree, tree)).encode())

    async def commit(self, tree: str, parent: Commit, message: str, author: Identity) -> str:
        config = {"user.name": author.name, "user.email": author.email}
        return await self._git("commit-tree", "-p", parent.id, tree, stdin=message.encode(), config=config)

    async def push(self, token: Token, commit: str, branch: str) -> None:
        """An ordinary push, which cannot take anyone's commit off the branch."""
        await self._remote(token, "push", "--quiet", self.url, f"{commit}:{_HEADS}{branch}")
        if (await self.branches(token, branch)).get(branch) != commit:
            raise GitHubError(f"After the push, {branch} is not at the commit that was checked.")

    @retried
    async def _remote(self, token: Token, *arguments: str) -> str:
        secret = await token.value()
        basic = base64.b64encode(f"x-access-token:{secret}".encode()).decode()
        try:
            return await self._git(*arguments, config={f"http.{self.url}.extraHeader": f"Authorization: Basic {basic}"})
        except GitHubError as error:
            message = Redactor([secret, basic])(str(error))
        if refused := bool(_REFUSED_TOKEN.search(message)):
            token.forget()
        raise GitHubError(message, transient=refused or bool(_PASSING_FAULT.search(message)))

    async def _git(self, *arguments: str, stdin: bytes = b"", config: Mapping[str, str] | None = None) -> str:
        env = {**NEUTRAL_ENVIRONMENT, **network_environment(), **_as_environment(config or {})}
        # GitPython adds to our own environment, which holds secrets, and has no way to take from it.
        launcher = ["env", *(f"--unset={name}" for name in os.environ if name not in env), require_program("git")]
        handle = Git(self.folder).execute(
            [*launcher, *arguments], env=env, istream=PIPE, as_process=True, start_new_session=True
        )
        process = handle.proc
        assert process
        try:
            output, errors = await asyncio.to_thread(process.communicate, stdin, _GIT_SECONDS)
        except TimeoutExpired:
            raise GitHubError(f"git {arguments[0]} took longer than {_GIT_SECONDS} s.") from None
        finally:
            # A thread outlives its cancelled task, so it is git that has to be stopped.
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode != 0:
            raise GitHubError(f"git {arguments[0]} failed ({one_line(errors.decode(errors='replace'), 800)}).")
        return str(output.decode(errors="replace").rstrip("\n"))


def _as_environment(config: Mapping[str, str]) -> dict[str, str]:
    """On git's command line, any user of the machine could read it."""
    variables = {"GIT_CONFIG_COUNT": str(len(config))}
    for index, (key, value) in enumerate(config.items()):
        variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return variables
