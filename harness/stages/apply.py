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
    saved = _saved(result, state_folder)
    kept = f"It is kept as {saved}." if saved else "No copy of it could be saved, so take it from this report."
    if result.needs_approval and approve and not approve(result):
        gap = f"The patch was not applied, because it was not approved. {kept}"
        return result.model_copy(update={"gaps": [gap, *result.gaps]})
    try:
        checkout.base.store.git("apply", "--whitespace=nowarn", work_tree=checkout.source, stdin=result.patch.encode())
    except GitError as error:
        gap = f"The patch was not applied, because the folder changed during the run ({error}). {kept}"
        return result.model_copy(update={"status": "unverified", "verdict": gap, "gaps": [gap, *result.gaps]})
    if not saved:
        return result.model_copy(update={"gaps": [f"The patch was applied. {kept}", *result.gaps]})
    # Hiding any repository around the folder makes git take paths from there and leave line ends as they are.
    folder, patch = shlex.quote(str(checkout.source)), shlex.quote(str(saved))
    undo = f"env GIT_DIR=/dev/null git -C {folder} apply --reverse --whitespace=nowarn {patch}"
    return result.model_copy(update={"undo": undo})


def _saved(result: AgentResult, state_folder: Path) -> Path | None:
    """None if the copy cannot be written, as on a full disk. The patch is applied all the same."""
    path = state_folder.expanduser().absolute() / "patches" / f"{result.run_id}.patch"
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        path.write_bytes(result.patch.encode())
    except OSError:
        return None
    return path
