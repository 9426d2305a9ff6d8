"""A record that cannot be written costs only the record."""

import os
import shutil
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from app.round.files import write_whole
from harness.core import trace
from harness.core.secrets import Redactor
from harness.index.store import load_facts
from harness.workspace.cache import Cache
from harness.workspace.checkout import open_checkout

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture
def unwritable(tmp_path):
    """Files stand where the state folder's folders belong, which stops root too."""
    (tmp_path / "state").mkdir()
    for name in ("runs", "rounds", "unpublished"):
        (tmp_path / "state" / name).touch()


def test_without_a_state_folder_the_patch_is_still_published_and_announced(site, model, unwritable):
    with capture_logs() as lines:
        assert site.run().outcome == "unverified"

    assert site.file().startswith("goodbye") and f"/pull/{site.pull.number}" in site.status
    assert '"pull": 2' in site.repository.git("show", "refs/querywright/1:state.json")
    assert any("trace cannot be written" in line.get("message", "") for line in lines)
    assert any(line["event"] == "record_not_written" for line in lines)


def test_a_patch_that_nothing_would_store_is_shown_and_not_said_to_be_kept(site, model, unwritable):
    site.repository.push_rule = "Locked"

    assert site.run().outcome == "failed"

    assert "+goodbye" in site.status and "only copy" in site.status and "is kept" not in site.status


def test_a_disk_that_fills_up_during_a_run_ends_the_trace_with_one_warning(tmp_path):
    told = []
    with trace.open_trace(tmp_path, Redactor([]), told.append) as run, Path("/dev/full").open("w") as full:
        run.write("start")
        os.dup2(full.fileno(), run._file.fileno())
        run.write("tool")
        run.progress("write", "Still at work")

    assert [step.stage for step in told] == ["warning", "write"] and "No space left" in told[0].message
    (kept,) = (tmp_path / "runs").iterdir()
    assert len(kept.read_text().splitlines()) == 1


def test_a_failed_write_leaves_the_earlier_record_whole(tmp_path, monkeypatch):
    record = tmp_path / "rounds/1.json"
    assert write_whole(record, b"first")
    monkeypatch.setattr(Path, "write_bytes", lambda path, _: (path.touch(), shutil.copyfile(__file__, "/dev/full")))

    assert not write_whole(record, b"second")

    assert record.read_text() == "first" and list(record.parent.iterdir()) == [record]


def test_the_index_does_without_a_cache_that_cannot_be_written(stats_repo, tmp_path):
    (tmp_path / "cache").touch()

    with open_checkout(stats_repo) as checkout:
        assert "stats.py" in load_facts(checkout.base, Cache(tmp_path / "cache"))
