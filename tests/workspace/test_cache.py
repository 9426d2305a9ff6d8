import os
import tempfile

import pytest

from harness.workspace import scratch
from harness.workspace.cache import Cache


def fill(folder):
    (folder / "data").write_bytes(b"x" * 100_000)


def test_an_entry_is_built_once_and_a_failed_build_leaves_nothing(tmp_path):
    cache = Cache(tmp_path)

    def fail(folder):
        fill(folder)
        raise RuntimeError

    with pytest.raises(RuntimeError), cache.entry("kind", "a", fail):
        pass
    assert not cache.has("kind", "a")
    with cache.entry("kind", "a", fill), cache.entry("kind", "a", fail) as folder:
        assert (folder / "data").stat().st_size == 100_000


def test_pruning_drops_the_least_recently_used_but_nothing_in_use(tmp_path):
    cache = Cache(tmp_path)
    for age, key in enumerate("cba"):
        with cache.entry("kind", key, fill):
            os.utime(tmp_path / f"kind-{key}.ready", (2e9 - age, 2e9 - age))
    cache.prune(max_bytes=250_000)
    assert [cache.has("kind", key) for key in "abc"] == [False, True, True]
    with cache.entry("kind", "b", fill):
        cache.prune(max_bytes=0)
    assert [cache.has("kind", key) for key in "abc"] == [False, True, False]


def test_a_killed_runs_folder_is_swept_and_a_live_ones_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(scratch, "SOCKET_PARENT", tmp_path)
    dead = tmp_path / "querywright-dead.scratch"
    (dead / "locked").mkdir(parents=True, mode=0o500)
    with scratch.scratch_folder() as live:
        for folder in (dead, live):
            os.utime(folder, (0, 0))
        scratch.sweep_abandoned()
        assert (live.exists(), dead.exists()) == (True, False)
