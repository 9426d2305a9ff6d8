"""Saves the writer a wait for a slow suite, by first running the tests that are likeliest to fail.

A patch that is not held here still meets the whole suite.
"""

from collections.abc import Iterator

from harness.checks.context import MEND_IT, CheckResult
from harness.checks.runs import Runs
from harness.checks.suite.retries import flaky_gaps
from harness.checks.suite.sides import run_first
from harness.checks.tests import judge_tests

_SPARED = "the suite and the checks on the database"


def check(runs: Runs) -> Iterator[CheckResult]:
    context = runs.context
    for suite in (suite for suite in runs.suites if suite.is_slow):
        for first in run_first(context, suite):
            tested = judge_tests(first)
            yield tested if tested.findings else CheckResult(gaps=flaky_gaps(list(first.retried.values())))
            if _is_held(runs):
                break
        if _is_held(runs):
            runs.spared.append(suite)
            reason = "The suite is slow, and the patch is already held."
            yield CheckResult.skipped(context.label(_SPARED, suite), reason, context.code_of(suite), MEND_IT)


def _is_held(runs: Runs) -> bool:
    """A changed result alone holds nothing yet, since the reviewer may accept it."""
    return not all(finding.is_difference for finding in runs.findings)
