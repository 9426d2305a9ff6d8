import os
import shutil
import time

import pytest

from harness.dialects.private import data_from, save_data
from harness.workspace.checkout import open_checkout
from harness.workspace.copies import fresh_copy
from tests.support import write_files

FILES = {"kept.py": "kept", "a.py": "aaaa", "pkg/b.py": "bbbb", "other/b.py": "cccc"}


def state(root):
    return {
        str(path.relative_to(root)): (facts.st_mode, path.is_file() and (facts.st_nlink, path.read_bytes()))
        for path in [root, *root.rglob("*")]
        if (facts := path.lstat())
    }


def edit_and_hide_it(root, outside):
    before = (root / "a.py").stat()
    (root / "a.py").write_text("AAAA")
    os.utime(root / "a.py", ns=(before.st_atime_ns, before.st_mtime_ns))


def link_out(root, outside):
    shutil.rmtree(root / "pkg")
    (root / "pkg").symlink_to(outside)
    (root / "a.py").unlink()
    (root / "a.py").symlink_to(outside / "b.py")


def swap_kinds(root, outside):
    (root / "a.py").unlink()
    (root / "pkg").rename(root / "a.py")
    os.mkfifo(root / "pkg")


def replace_a_folder(root, outside):
    shutil.rmtree(root / "pkg")
    (root / "other").rename(root / "pkg")


def litter(root, outside):
    write_files(root, {"pkg/__pycache__/b.pyc": "x", ".git/config": "x", "new.py": "x"})
    (root / "twin").hardlink_to(root / "a.py")


def change_modes(root, outside):
    for path, mode in {"a.py": 0o755, "pkg": 0o711, ".": 0o777}.items():
        (root / path).chmod(mode)


def lock_up(root, outside):
    for path in ("a.py", "pkg", "."):
        (root / path).chmod(0)


@pytest.fixture(params=["code", "data"])
def copy(request, tmp_path):
    source = write_files(tmp_path / "source", FILES)
    os.utime(source / "other/b.py", (0, 0))
    if request.param == "data":
        yield lambda: data_from(source, tmp_path / "shelf", tmp_path)
        return
    with open_checkout(source) as checkout:
        yield lambda: fresh_copy(checkout.base)


@pytest.mark.parametrize(
    "use", [edit_and_hide_it, link_out, swap_kinds, replace_a_folder, litter, change_modes, lock_up]
)
def test_a_used_copy_comes_back_as_new(copy, use, tmp_path):
    outside = write_files(tmp_path / "outside", {"b.py": "theirs", "more.py": "theirs"})
    theirs = state(outside)
    with copy() as root:
        new = state(root)
        use(root, outside)
    with copy() as root:
        assert state(root) == new
    assert state(outside) == theirs


def test_a_copy_of_another_tree_keeps_only_what_they_share(tmp_path):
    with open_checkout(write_files(tmp_path, FILES)) as checkout:
        with fresh_copy(checkout.base) as root:
            os.utime(root / "kept.py", (0, 0))
        patched = checkout.base.with_entries({"pkg/b.py": None}).with_content("a.py", b"AAAA")
        with fresh_copy(patched) as reused, fresh_copy(patched) as new:
            assert state(reused) == state(new)
            assert (reused / "kept.py").stat().st_mtime == 0 != (new / "kept.py").stat().st_mtime


def test_bytecode_serves_only_the_tree_whose_copy_compiled_it(tmp_path):
    compiled = "pkg/__pycache__/b.cpython-312.pyc"
    with open_checkout(write_files(tmp_path, FILES)) as checkout:
        patched, found = checkout.base.with_content("a.py", b"AAAA"), []
        for tree, is_asked_for in ((checkout.base, True), (checkout.base, True), (patched, True), (patched, False)):
            with fresh_copy(tree, with_bytecode=is_asked_for) as root:
                found.append([each.name for each in root.glob("pkg/__pycache__/*")])
                write_files(root, {compiled: "code", "pkg/__pycache__/other.py": "code"})
        assert found == [[], ["b.cpython-312.pyc"], [], []]


@pytest.mark.parametrize("use", [edit_and_hide_it, link_out, swap_kinds, replace_a_folder, change_modes])
def test_saved_data_shares_only_untouched_files_with_its_image_and_leaves_that_alone(use, tmp_path):
    first, second = write_files(tmp_path / "first", FILES), tmp_path / "second"
    os.utime(first / "other/b.py", (0, 0))
    with data_from(first, tmp_path / "shelf", tmp_path) as root:
        new = state(root)
        use(root, write_files(tmp_path / "outside", {"b.py": "theirs"}))
        used = state(root)
        save_data(root, second)
    for image, wanted in ((second, used), (first, new)):
        with data_from(image, tmp_path / "shelf", tmp_path) as root:
            assert state(root) == wanted


def test_saved_data_takes_no_room_for_the_files_that_its_image_has(tmp_path):
    first, second = write_files(tmp_path / "first", FILES), tmp_path / "second"
    with data_from(first, tmp_path / "shelf", tmp_path) as root:
        later = time.time() + 60  # A file that was copied in the last instant cannot be told from an edited one.
        os.utime(root.with_name("origin"), (later, later))
        (root / "a.py").write_text("longer")
        save_data(root, second)
    assert [(second / name).samefile(first / name) for name in ("kept.py", "pkg/b.py", "a.py")] == [True, True, False]
