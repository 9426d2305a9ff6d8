import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.workspace.change import Change
from harness.workspace.checkout import open_checkout
from harness.workspace.scratch import scratch_folder
from harness.workspace.working_copy import open_working_copy
from tests.support import commit_all, contents, git, write_files


def delivered(source, edit, *, litter=(), scope=()):
    """Edits a working copy, sends the patch through JSON, applies it to the source, and gives the snapshot."""
    with open_checkout(source) as checkout, open_working_copy(checkout.base, scope) as copy:
        edit(copy)
        snapshot = copy.snapshot(litter)
        patch = json.loads(json.dumps(Change(checkout.base, snapshot.tree).patch)).encode()
        if patch:
            git(source, "apply", "--index", "--whitespace=nowarn", stdin=patch)
        assert git(source, "write-tree").decode().strip() == snapshot.tree.id
        return snapshot


def test_renames_edits_modes_and_deletions_give_the_checked_tree(tmp_path):
    files = {"a.sql": "select 1;\n", "b.sql": "select 2;\n", "data.bin": b"\0\1", "run.sh": "true\n", "old/x.txt": "x"}
    source = commit_all(write_files(tmp_path, files))

    def edit(copy):
        (copy.root / "a.sql").rename(copy.root / "ä c.sql")
        (copy.root / "data.bin").rename(copy.root / "moved.bin")
        (copy.root / "run.sh").chmod(0o755)
        write_files(copy.root, {"b.sql": "select 3;\n", "old/x.txt": None})

    assert delivered(source, edit).left_out == ()
    assert set(contents(source)) == {"ä c.sql", "b.sql", "moved.bin", "run.sh"}
    assert os.access(source / "run.sh", os.X_OK)


CONTENT = st.lists(st.sampled_from([b"a", b"\r\n", b"\n", b"\r", b"\xe9", "é".encode(), b"\0", b" "])).map(b"".join)


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(before=CONTENT, after=CONTENT)
def test_any_bytes_survive_the_patch(before, after):
    with scratch_folder() as source:
        commit_all(write_files(source, {"f.txt": before, "other.txt": "x\n"}))
        delivered(source, lambda copy: write_files(copy.root, {"f.txt": after, "other.txt": "y\n"}))
        assert (source / "f.txt").read_bytes() == after


def test_litter_is_left_out_and_listed(tmp_path):
    source = commit_all(write_files(tmp_path, {"a.py": "", "golden.txt": "1", ".gitignore": "*.log\n"}))
    made = {"out.db": b"\0", "report.xml": "<a/>", "golden.txt": "2", "x.log": "", "__pycache__/a.pyc": b"\0"}

    def edit(copy):
        write_files(copy.root, {**made, "migrations/0002.py": "pass\n", "notes.txt": "meant", "kept.log": "meant"})
        copy.written |= {"notes.txt", "kept.log"}

    assert delivered(source, edit, litter={"golden.txt"}).left_out == ("golden.txt", "out.db", "report.xml")
    assert set(contents(source)) == {".gitignore", "a.py", "golden.txt", "kept.log", "migrations/0002.py", "notes.txt"}


def test_changes_outside_the_scope_are_left_out(tmp_path):
    source = commit_all(write_files(tmp_path, {"db/a.sql": "1", "db2/a.sql": "1"}))
    snapshot = delivered(source, lambda copy: write_files(copy.root, {"db/a.sql": "2", "db2/a.sql": "2"}), scope=["db"])
    assert snapshot.left_out == ("db2/a.sql",)
    assert contents(source) == {"db/a.sql": b"2", "db2/a.sql": b"1"}


def test_a_nested_repository_neither_enters_the_patch_nor_runs(tmp_path):
    source = commit_all(write_files(tmp_path / "source", {"a.py": ""}))

    def edit(copy):
        nested = commit_all(write_files(copy.root / "nested", {"b.py": ""}))
        git(nested, "config", "core.fsmonitor", f"touch {tmp_path}/ran")
        copy.snapshot()

    assert delivered(source, edit).left_out == ("nested/",)
    assert not (tmp_path / "ran").exists()


def test_a_folder_replaced_by_a_link_brings_nothing_in_from_outside(tmp_path):
    source = commit_all(write_files(tmp_path / "source", {"conf/key.py": "public", "a.py": ""}))
    outside = write_files(tmp_path / "outside", {"key.py": "private"})

    def edit(copy):
        write_files(copy.root, {"conf/key.py": None})
        (copy.root / "conf").rmdir()
        (copy.root / "conf").symlink_to(outside)

    delivered(source, edit)
    assert contents(source) == {"a.py": b""}


@pytest.mark.parametrize("has_git", [True, False])
def test_the_snapshot_is_the_folder_as_it_stands(tmp_path, has_git):
    files = {
        "a.py": "old",
        "gone.py": "",
        "crlf.txt": b"a\r\n",
        ".gitignore": "secret.txt\n",
        ".gitattributes": "* text=auto",
    }
    source = write_files(tmp_path, files)
    if has_git:
        commit_all(source)
    write_files(source, {"a.py": "new", "gone.py": None, "b.py": "", "secret.txt": "", ".env": "", ".venv/x.py": ""})
    before = {path: path.read_bytes() for path in source.rglob("*") if path.is_file()}
    with open_checkout(source) as checkout:
        assert set(checkout.base.files) == {".gitattributes", ".gitignore", "a.py", "b.py", "crlf.txt"}
        assert checkout.base.read_many(["a.py", "crlf.txt"]) == {"a.py": b"new", "crlf.txt": b"a\r\n"}
    assert {path: path.read_bytes() for path in source.rglob("*") if path.is_file()} == before


def test_an_absent_submodule_and_a_tracked_ignored_file_stay_in_the_tree(tmp_path):
    source = commit_all(write_files(tmp_path, {"kept.log": "x", "a.py": ""}))
    write_files(source, {".gitignore": "*.log\n"})
    git(source, "add", ".gitignore")
    git(source, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor/lib")
    snapshot = delivered(source, lambda copy: write_files(copy.root, {"a.py": "pass\n"}))
    assert snapshot.left_out == ()
