"""What a sandboxed command leaves for the harness to read."""

import os

import pytest

from harness.workspace.checkout import open_checkout
from harness.workspace.files import Folder
from harness.workspace.working_copy import WorkingCopy, open_working_copy
from tests.support import write_files


@pytest.mark.parametrize("path", ["link", "linked/lines", "../host/lines", "pipe", "large", "reports", "missing"])
def test_only_a_plain_file_inside_is_read(tmp_path, path):
    host = write_files(tmp_path / "host", {"lines": "host"})
    root = write_files(tmp_path / "root", {"reports/lines": "own", "large": "x" * 11})
    (root / "link").symlink_to(host / "lines")
    (root / "linked").symlink_to(host)
    os.mkfifo(root / "pipe")
    assert [Folder(root).read_if_plain(each, 10) for each in ("reports/lines", path)] == [b"own", None]


def test_a_folder_that_becomes_a_link_during_a_snapshot_brings_nothing_of_the_host(tmp_path, monkeypatch):
    host = write_files(tmp_path / "host", {"new.py": "host"})
    belongs = WorkingCopy._belongs_to_patch

    def then_swapped(copy, *arguments):
        answer = belongs(copy, *arguments)
        (copy.root / "pkg").rename(tmp_path / "moved")
        (copy.root / "pkg").symlink_to(host)
        return answer

    with open_checkout(write_files(tmp_path / "repo", {"a.py": ""})) as now, open_working_copy(now.base) as copy:
        write_files(copy.root, {"pkg/new.py": "own"})
        monkeypatch.setattr(WorkingCopy, "_belongs_to_patch", then_swapped)
        assert list(copy.snapshot().tree.files) == ["a.py"]
