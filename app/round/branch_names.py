"""The names of the branches that Querywright makes."""

import itertools
import re
from collections.abc import Collection

_FOLDER = "querywright"


def issue_of_branch(branch: str) -> int | None:
    """The issue that a branch's name refers to. It does not prove that the branch is ours: any pusher can use it."""
    match = re.fullmatch(rf"{_FOLDER}[/-]issue-([1-9]\d{{0,9}})(?:-\d+)?", branch)
    return int(match[1]) if match else None


def patterns_for(issue: int) -> tuple[str, ...]:
    """Patterns that match the issue's branches, and any other branch whose name could clash with a new one."""
    return _FOLDER, f"{_FOLDER}[/-]issue-{issue}*"


def free_name(issue: int, taken: Collection[str]) -> str:
    # Git cannot hold a branch and a folder of branches under one name.
    stem = f"{_FOLDER}{'-' if _FOLDER in taken else '/'}issue-{issue}"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in names if not any(f"{other}/".startswith(f"{name}/") for other in taken))
