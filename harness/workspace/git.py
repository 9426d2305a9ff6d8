"""Runs git with no configuration but ours, so that nothing in a repository can make it run code."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from harness.core.errors import QuerywrightError
from harness.core.text import one_line
from harness.workspace.sandbox import SYSTEM_PATH, require_program

# As `info/attributes`, this outranks a repository's .gitattributes: a file's bytes are then its blob's bytes.
NO_CONVERSIONS = "* -text -filter -ident -working-tree-encoding !eol diff=exact\n"

NEUTRAL_ENVIRONMENT = {
    "PATH": SYSTEM_PATH,
    "LC_ALL": "C.UTF-8",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_LITERAL_PATHSPECS": "1",
}
_OPTIONS = ("core.fsmonitor=false", f"core.hooksPath={os.devnull}", "core.quotePath=false", "core.fsync=none")


class GitError(QuerywrightError):
    pass


def git(*arguments: str | Path, cwd: Path, env: Mapping[str, str] | None = None, stdin: bytes = b"") -> bytes:
    options = [word for option in _OPTIONS for word in ("-c", option)]
    done = subprocess.run(
        [require_program("git"), *options, *arguments],
        cwd=cwd,
        env={**NEUTRAL_ENVIRONMENT, **(env or {})},
        input=stdin,
        capture_output=True,
        check=False,
    )
    if done.returncode != 0:
        command = next(word for word in map(str, arguments) if word != "-c" and "=" not in word)
        raise GitError(f"git {command} failed: {one_line(done.stderr.decode(errors='replace'))}")
    return done.stdout


def split_paths(output: bytes) -> list[str]:
    """The fields of a `-z` listing."""
    return [os.fsdecode(field) for field in output.split(b"\0") if field]
