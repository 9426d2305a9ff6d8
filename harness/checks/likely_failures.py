"""Saves the writer a wait for a slow suite, by first running the tests that are likeliest to fail.

Only a patch that is known to fail is spared the whole suite. Any other finding would keep back a failing test.
"""

from collections.abc import Iterator
from dataclasses import replace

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
            tested, known = judge_tests(first), {finding.subject for finding in runs.findings if finding.kind == "test"}
            if new := [finding for finding in tested.findings if finding.subject not in known]:
                yield replace(tested, findings=new)
            else:
                yield CheckResult(gaps=flaky_gaps(list(first.retried.values())))
        if any(finding.policy.breaks_things or finding.kind == "case" for finding in runs.findings):
            runs.spared.append(suite)
            reason = "The suite is slow, and the patch is already held."
            yield CheckResult.skipped(context.label(_SPARED, suite), reason, context.code_of(suite), MEND_IT)
