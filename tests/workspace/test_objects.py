import io
import random

import pytest

from harness.workspace import objects
from harness.workspace.checkout import open_checkout
from harness.workspace.git import GitError
from harness.workspace.history import tree_at
from harness.workspace.tree import TreeStore
from tests.support import commit_all, git, write_files

SIZES = [0, 1, 15, 16, 2047, 2048, 65_535, 65_536, 2**20, 2**20 + 1]


@pytest.fixture
def store(tmp_path):
    return TreeStore.create(tmp_path / "store")


def test_git_finds_the_blobs_sound_and_would_have_made_the_same_tree(store, tmp_path):
    files = {f"{folder}/{size}": random.Random(size).randbytes(size) for folder in ("a", "twin") for size in SIZES}
    source = write_files(tmp_path / "source", files)
    (source / "a/1").chmod(0o744)
    (source / "link").symlink_to("a/1")

    tree = store.tree_of(store.add_files(source, [*files, "link"], must_be_read=lambda _: True))

    git(source, "init", "-q")
    git(source, "add", "-A")
    assert (tree.id, tree.read_many(files)) == (git(source, "write-tree").decode().strip(), files)
    assert store.git("cat-file", "blob", f"{tree.id}:twin/{SIZES[-1]}") == files[f"a/{SIZES[-1]}"]
    store.git("fsck", "--full", "--strict", tree.id)


def test_nothing_is_stored_of_a_source_that_ends_early(store):
    with pytest.raises(EOFError):
        store.blobs.add_from(io.BytesIO(b"short" * 100), 1000)
    blob = store.blobs.add_from(io.BytesIO(b"whole, and then more"), 5)

    assert store.git("cat-file", "blob", blob) == store.blobs.read(blob) == b"whole"
    assert len([each for each in store.folder.glob("objects/**/*") if each.is_file()]) == 1


def test_git_and_the_store_read_each_others_blobs(store):
    theirs = store.git("hash-object", "-w", "--stdin", stdin=b"a\0b").decode().strip()
    assert (store.blobs.read(theirs), store.git("cat-file", "blob", store.add_blob(b"c\0d"))) == (b"a\0b", b"c\0d")


def test_a_blob_that_the_users_repository_lacks_is_named(tmp_path):
    source = commit_all(write_files(tmp_path, {"a.py": "old"}))
    blob = objects.blob_id(b"old")
    write_files(source, {"a.py": None, f".git/objects/{blob[:2]}/{blob[2:]}": None})
    with open_checkout(source) as checkout, pytest.raises(GitError, match=f"cannot read the object {blob}"):
        tree_at(checkout, "HEAD")
