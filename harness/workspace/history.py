"""The base of a person's change, read from their repository's history."""

from dataclasses import replace

from harness.core.errors import QuerywrightError
from harness.workspace.checkout import UNTRACKED, Checkout, set_head, users_git
from harness.workspace.git import GitError, split_paths
from harness.workspace.tree import SUBMODULE, Entry

_ABSENT = "000000"


def rewound(checkout: Checkout, ref: str) -> Checkout:
    """The checkout as it was where its history parted from `ref`.

    Only what git calls changed is taken back, so line ends and filters make no difference of their own.
    """
    source, now = checkout.source, checkout.base
    try:
        commit = users_git(source, "merge-base", "--end-of-options", ref, "HEAD").decode().strip()
    except GitError as error:
        raise QuerywrightError(
            f"{ref} and HEAD have no common commit in {source} ({error}). Name a branch or commit with --base, "
            "and fetch enough history."
        ) from error
    entries: dict[str, Entry | None] = dict.fromkeys(split_paths(users_git(source, *UNTRACKED)))
    fields = split_paths(
        users_git(source, "diff", "--raw", "-z", "--no-renames", "--no-abbrev", "--relative", commit, "--")
    )
    for facts, path in zip(fields[::2], fields[1::2], strict=True):
        mode, _, blob = facts.removeprefix(":").split()[:3]
        if mode == _ABSENT:
            entries[path] = None
        elif mode != SUBMODULE:
            entries[path] = Entry(mode, now.store.add_blob(users_git(source, "cat-file", "blob", blob)))
    base = now.with_entries({path: entry for path, entry in entries.items() if entry or path in now.files})
    set_head(base)
    return replace(checkout, base=base)
