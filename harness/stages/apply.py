"""Writes a finished patch into the user's folder."""

import shlex
from collections.abc import Callable
from pathlib import Path

from harness.core.records import AgentResult
from harness.workspace.checkout import Checkout
from harness.workspace.git import GitError


def apply(
    result: AgentResult, checkout: Checkout, state_folder: Path, approve: Callable[[AgentResult], bool] | None
) -> AgentResult:
    """Change all of the files or none. The patch is saved first, so it is neither lost nor hard to undo."""
    saved = state_folder.expanduser().absolute() / "patches" / f"{result.run_id}.patch"
    saved.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    saved.write_bytes(result.patch.encode())
    if result.needs_approval and approve and not approve(result):
        gap = f"The patch was not applied, because it was not approved. It is kept as {saved}."
        return result.model_copy(update={"gaps": [gap, *result.gaps]})
    try:
        checkout.base.store.git("apply", "--whitespace=nowarn", saved, work_tree=checkout.source)
    except GitError as error:
        gap = f"The patch was not applied, because the folder changed during the run ({error}). It is kept as {saved}."
        return result.model_copy(update={"status": "unverified", "verdict": gap, "gaps": [gap, *result.gaps]})
    # Hiding any repository around the folder makes git take paths from there and leave line ends as they are.
    undo = [
        "env",
        "GIT_DIR=/dev/null",
        "git",
        "-C",
        checkout.source,
        "apply",
        "--reverse",
        "--whitespace=nowarn",
        saved,
    ]
    return result.model_copy(update={"undo": shlex.join(map(str, undo))})
