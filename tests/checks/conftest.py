import time
from contextlib import ExitStack

import pytest

from harness.checks.context import CheckContext
from harness.checks.runs import Runs
from harness.checks.verification import verify
from harness.core.ledger import Ledger, LedgerEntry, TaskPart
from harness.core.settings import Settings
from harness.stages.prepare import open_suites, survey
from harness.workspace.change import Change
from harness.workspace.checkout import open_checkout
from harness.workspace.tree import TreeEntry
from tests.support import QUIET, TASK, write_files


def patched(base, edits):
    """None deletes a file."""
    blobs = {path: text if text is None else base.store.add_blob(text.encode()) for path, text in edits.items()}
    return Change(base, base.with_entries({path: blob and TreeEntry("100644", blob) for path, blob in blobs.items()}))


@pytest.fixture(scope="module")
def kept():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="module")
def checkout_of(tmp_path_factory, kept):
    """A checkout never changes, so tests of the same files share one."""
    checkouts = {}

    def get(files):
        if (key := repr(files)) not in checkouts:
            checkouts[key] = kept.enter_context(open_checkout(write_files(tmp_path_factory.mktemp("repo"), files)))
        return checkouts[key]

    return get


@pytest.fixture(scope="module")
def suites_of(checkout_of, sandbox, kept):
    """With their baselines, which a run's submissions share too."""
    opened = {}

    def get(files):
        if (key := repr(files)) not in opened:
            opened[key] = kept.enter_context(open_suites(survey(checkout_of(files)), Settings(), sandbox, QUIET, 500))
            for suite in opened[key]:
                suite.baseline()
        return opened[key]

    return get


@pytest.fixture
def read_patch(checkout_of):
    """The findings of one of the checks that run nothing."""

    def run(check, files, edits, ledger=lambda base: Ledger(), **options):
        base = checkout_of(files).base
        context = CheckContext(TASK, ledger(base), patched(base, edits), [], time.monotonic() + 60, **options)
        return [finding for result in check(Runs(context)) for finding in result.findings]

    return run


@pytest.fixture
def verify_patch(checkout_of, suites_of):
    """Every check, on a repository of the given files with the given edits. `then` gives further parts' kinds."""

    def run(files, edits, *, task=TASK, kind="fix", then=(), demands=(), seconds=600, **options):
        entries = [LedgerEntry(text=words, quote=words) for words in demands]
        ledger = Ledger(kind=kind, entries=entries, steps=[TaskPart(kind=each, text=task, quote=task) for each in then])
        suites, change = suites_of(files), patched(checkout_of(files).base, edits)
        return verify(
            CheckContext(task, ledger, change, suites, time.monotonic() + seconds, **options), None, lambda _: None
        )

    return run
