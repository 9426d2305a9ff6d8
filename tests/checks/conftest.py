import itertools
import time

import pytest

from harness.checks.trial import Trial
from harness.checks.verification import verify
from harness.core.ledger import Ledger
from harness.core.settings import Settings
from harness.stages.prepare import open_suites, survey
from harness.workspace.change import Change
from harness.workspace.checkout import open_checkout
from tests.support import QUIET, TASK, write_files


def patched(base, edits):
    tree = base.with_entries({path: None for path, content in edits.items() if content is None})
    for path, content in edits.items():
        tree = tree if content is None else tree.with_content(path, content.encode())
    return Change(base, tree)


@pytest.fixture
def checkout_of(tmp_path):
    numbers = itertools.count()
    return lambda files: open_checkout(write_files(tmp_path / f"repo{next(numbers)}", files))


@pytest.fixture
def read_patch(checkout_of):
    """The findings of one of the checks that run nothing."""

    def run(check, files, edits, ledger=lambda base: Ledger()):
        with checkout_of(files) as checkout:
            trial = Trial(TASK, ledger(checkout.base), patched(checkout.base, edits), [], time.monotonic() + 60)
            return [finding for result in check(trial) for finding in result.findings]

    return run


@pytest.fixture
def verify_patch(checkout_of, sandbox):
    """Every check, on a repository of the given files with the given edits."""

    def run(files, edits, *, task=TASK, kind="fix", seconds=150):
        with (
            checkout_of(files) as checkout,
            open_suites(survey(checkout), Settings(), sandbox, QUIET, 500) as suites,
        ):
            for suite in suites:
                suite.baseline()
            trial = Trial(task, Ledger(kind=kind), patched(checkout.base, edits), suites, time.monotonic() + seconds)
            return verify(trial, None, lambda check: None)

    return run
