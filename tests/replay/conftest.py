import pytest

from tests.checks.conftest import checkout_of, kept, suites_of, verify_patch  # noqa: F401


@pytest.fixture
def review(verify_patch, monkeypatch):  # noqa: F811
    """A person's change: in the file at `path`, each old text becomes the new one after it."""

    def run(files, path, *texts, data_sets=30):
        monkeypatch.setattr("harness.evidence.replay.search.DATA_SETS", data_sets)
        edited = files[path]
        for old, new in zip(texts[::2], texts[1::2], strict=True):
            assert edited.count(old) == 1, old
            edited = edited.replace(old, new)
        return verify_patch(files, {path: edited}, task="")

    return run
