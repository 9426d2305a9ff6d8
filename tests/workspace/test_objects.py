import io
import random

import pytest

from harness.workspace import objects
from harness.workspace.git import GitError, read_blobs
from harness.workspace.tree import TreeStore
from tests.support import git, write_files

SIZES = [0, 1, 15, 16, 2047, 2048, 65_535, 65_536, 2**20, 2**20 + 1]


@pytest.fixture
def store(tmp_path):
    return TreeStore.create(tmp_path / "store")


@pytest.mark.parametrize("large_offset", [2**31, 1000])
def test_git_finds_a_pack_sound_and_would_have_made_the_same_tree(store, tmp_path, monkeypatch, large_offset):
    monkeypatch.setattr(objects, "_LARGE_OFFSET", large_offset)
    files = {f"{folder}/{size}": random.Random(size).randbytes(size) for folder in ("a", "twin") for size in SIZES}
    source = write_files(tmp_path / "source", files)
    (source / "a/1").chmod(0o744)
    (source / "link").symlink_to("a/1")

    tree = store.tree_of(store.add_files(source, [*files, "link"], must_be_read=lambda _: True))

    git(source, "init", "-q")
    git(source, "add", "-A")
    assert (tree.id, tree.read_many(files)) == (git(source, "write-tree").decode().strip(), files)
    store.git("fsck", "--full", "--strict", tree.id)


def test_nothing_is_stored_twice_nor_of_a_source_that_ends_early(store):
    known = set()
    for _ in range(2):
        with objects.new_pack(store.folder / "objects", known) as pack:
            with pytest.raises(EOFError):
                pack.add(io.BytesIO(b"short" * 100), 1000)
            blob = pack.add(io.BytesIO(b"whole, and then more"), 5)

    (index,) = store.folder.glob("objects/pack/*.idx")
    store.git("verify-pack", index)
    assert (known, list(read_blobs(store.git, [blob])), len(list(index.parent.iterdir()))) == ({blob}, [b"whole"], 2)


def test_a_missing_blob_is_named(store):
    with pytest.raises(GitError, match=f"cannot read the object {'1' * 40}"):
        list(read_blobs(store.git, [store.add_blob(b"here"), "1" * 40]))
