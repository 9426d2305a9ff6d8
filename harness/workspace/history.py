"""Earlier states of a folder, read from its repository's history."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from harness.core.errors import QuerywrightError
from harness.workspace.checkout import COMMITTER, Checkout, set_head, users_git
from harness.workspace.git import GitError, split_paths
from harness.workspace.tree import SUBMODULE, Tree, TreeEntry, TreeStore

_ABSENT = "000000"


def rewound(checkout: Checkout, ref: str) -> Checkout:
    """The checkout as it was where its history parted from `ref`."""
    source = checkout.source
    try:
        commit = users_git(source, "merge-base", "--end-of-options", ref, "HEAD").decode().strip()
    except GitError as error:
        raise QuerywrightError(_why_no_base(source, ref, error)) from error
    set_head(base := tree_at(checkout, commit))
    return replace(checkout, base=base, commit=commit)


def _why_no_base(source: Path, ref: str, error: GitError) -> str:
    try:
        users_git(source, "rev-parse", "--verify", "HEAD")
    except GitError as cause:
        return f"{source} has no commit to compare with ({cause}). Name a git repository with --repo."
    try:
        users_git(source, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    except GitError:
        return f"{source} has no branch or commit {ref}. With --base, name the one that the change is meant for."
    return f"{ref} and HEAD have no common commit in {source} ({error}). Fetch more history, or name another --base."


def copy_history(checkout: Checkout, store: TreeStore) -> None:
    """Give a git folder that holds the base the commits and tags that lead to it, for `git describe` and `git log`.

    Earlier commits come without their files, and nothing comes of other branches, stashes or the configuration.
    """
    source = checkout.source
    try:
        commits = users_git(source, "rev-list", "--end-of-options", checkout.commit, "--").decode().split()
        listing = ("for-each-ref", f"--merged={commits[0]}", "--format=%(objectname) %(refname)", "refs/tags")
        tags = users_git(source, *listing)
        # `git show` compares a commit's folders with its parents', even when it is asked for no diff.
        folders = users_git(
            source,
            "rev-list",
            "--objects",
            "--no-walk",
            "--filter=blob:none",
            "--no-object-names",
            commits[0],
            f"{commits[0]}^@",
            "--",
        )
        names = {*commits, *folders.decode().split(), *(row[:40].decode() for row in tags.splitlines())}
        objects = "".join(f"{name}\n" for name in names)
        store.git("index-pack", "--stdin", stdin=users_git(source, "pack-objects", "--stdout", stdin=objects.encode()))
        first = users_git(source, "rev-list", "--max-parents=0", commits[0], "--")
        is_shallow = users_git(source, "rev-parse", "--is-shallow-repository").strip() == b"true"
    except GitError:
        return  # The folder has no history.
    (store.folder / "packed-refs").write_bytes(tags)
    if is_shallow:
        (store.folder / "shallow").write_bytes(first)
    store.git("config", "diff.renames", "false")
    head = commits[0]
    if not store.git("cat-file", "commit", head).startswith(f"tree {checkout.base.id}".encode()):
        head = store.git(*COMMITTER, "commit-tree", "-m", "base", "-p", head, checkout.base.id).decode().strip()
    store.git("update-ref", "HEAD", head)
    if is_shallow and not tags:
        # The tags lie beyond a shallow clone's reach, and some build backends refuse to work without one.
        store.git(*COMMITTER, "tag", "--annotate", "--message=unknown", "v0.0.0", head)


def tree_at(checkout: Checkout, commit: str, wanted: Callable[[str], bool] = lambda _: True) -> Tree:
    """The checkout with the wanted paths as the commit has them.

    Only what git calls changed is taken back, so line ends and filters make no difference of their own.
    """
    now = checkout.base
    entries: dict[str, TreeEntry | None] = dict.fromkeys(sorted(filter(wanted, checkout.untracked)))
    earlier = {path: entry for path, entry in _differences(checkout.source, now, commit).items() if wanted(path)}
    blobs = [entry.blob for entry in earlier.values() if entry]
    contents = dict(zip(blobs, _read_blobs(checkout.source, blobs), strict=True))
    for path, entry in earlier.items():
        entries[path] = entry and TreeEntry(entry.mode, now.store.add_blob(contents[entry.blob]))
    return now.with_entries(entries)


@functools.lru_cache(maxsize=4)
def _differences(source: Path, snapshot: Tree, commit: str) -> Mapping[str, TreeEntry | None]:
    """The commit's entries where the folder has others. `snapshot` ties the answer to one checkout of the folder."""
    listing = ("diff", "--raw", "-z", "--no-renames", "--no-abbrev", "--relative", "--end-of-options", commit, "--")
    fields = split_paths(users_git(source, *listing))
    entries: dict[str, TreeEntry | None] = {}
    for facts, path in zip(fields[::2], fields[1::2], strict=True):
        mode, _, blob = facts.removeprefix(":").split()[:3]
        if mode != SUBMODULE:
            entries[path] = None if mode == _ABSENT else TreeEntry(mode, blob)
    return entries


def _read_blobs(source: Path, blobs: Sequence[str]) -> Iterator[bytes]:
    """Their contents, in that order, from one process."""
    request = "".join(f"{blob}\n" for blob in blobs).encode()
    reply, position = users_git(source, "cat-file", "--batch=%(objectsize)", stdin=request) if blobs else b"", 0
    for blob in blobs:
        start = reply.index(b"\n", position) + 1
        if not (size := reply[position : start - 1]).isdigit():
            raise GitError(f"git cannot read the object {blob} in {source}. Fetch it, or run `git fsck` there.")
        position = start + int(size) + 1
        yield reply[start : position - 1]
