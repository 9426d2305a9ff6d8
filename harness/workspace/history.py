"""Earlier states of a folder, read from its repository's history."""

from collections.abc import Callable
from dataclasses import replace

from harness.core.errors import QuerywrightError
from harness.workspace.checkout import UNTRACKED, Checkout, set_head, users_git
from harness.workspace.git import GitError, split_paths
from harness.workspace.tree import SUBMODULE, Tree, TreeEntry

_ABSENT = "000000"


def rewound(checkout: Checkout, ref: str) -> Checkout:
    """The checkout as it was where its history parted from `ref`."""
    source = checkout.source
    try:
        commit = users_git(source, "merge-base", "--end-of-options", ref, "HEAD").decode().strip()
    except GitError as error:
        raise QuerywrightError(
            f"{ref} and HEAD have no common commit in {source} ({error}). Name a branch or commit with --base, "
            "and fetch enough history."
        ) from error
    set_head(base := tree_at(checkout, commit))
    return replace(checkout, base=base)


def tree_at(checkout: Checkout, commit: str, wanted: Callable[[str], bool] = lambda _: True) -> Tree:
    """The checkout with the wanted paths as the commit has them.

    Only what git calls changed is taken back, so line ends and filters make no difference of their own.
    """
    source, now = checkout.source, checkout.base
    entries: dict[str, TreeEntry | None] = dict.fromkeys(filter(wanted, split_paths(users_git(source, *UNTRACKED))))
    listing = ("diff", "--raw", "-z", "--no-renames", "--no-abbrev", "--relative", "--end-of-options", commit, "--")
    fields = split_paths(users_git(source, *listing))
    for facts, path in zip(fields[::2], fields[1::2], strict=True):
        mode, _, blob = facts.removeprefix(":").split()[:3]
        if mode != SUBMODULE and wanted(path):
            content = None if mode == _ABSENT else users_git(source, "cat-file", "blob", blob)
            entries[path] = None if content is None else TreeEntry(mode, now.store.add_blob(content))
    return now.with_entries({path: entry for path, entry in entries.items() if entry or path in now.files})
