"""Tests that show a patch's purpose: failing on the base and passing on the patch, or passing on both."""

import posixpath
from collections.abc import Iterator

from harness.checks.context import CheckResult, Demonstration
from harness.checks.runs import per_suite
from harness.checks.suite.observe import Observed, RunOptions
from harness.checks.suite.sides import SuiteRuns
from harness.core.text import listed

_MOST_TESTS = 20


@per_suite
def check(sides: SuiteRuns) -> Iterator[CheckResult]:
    kinds, run = () if sides.suite.stand_ins else sides.context.ledger.kinds, sides.after
    if "fix" in kinds or "feature" in kinds:
        yield _fail_to_pass(sides)
    # Other checks compare a refactoring's outcomes, so this only says what the tests reach.
    if "refactor" in kinds and (run.having("passed") if run.tests is not None else run.done.ok):
        yield CheckResult(demonstration=Demonstration("sameness", "the tests", reach=run.reach))


def _fail_to_pass(sides: SuiteRuns) -> CheckResult:
    change, after = sides.context.change, sides.after
    if after.tests is None:
        return _by_exit_status(sides, sides.on_unfixed)
    runs = [run for run in (sides.before, sides.on_unfixed) if run]
    candidates = [test for test in after.having("passed") if any(_error(run, test, sides) for run in runs)]
    # A new test that fails on the base can leave things behind that fail its neighbours too.
    old_passes = set(sides.before.having("passed") if sides.before else ()) - set(sides.written)
    if not (candidates := sorted(candidates, key=old_passes.__contains__)[:_MOST_TESTS]):
        return CheckResult()
    second = sides.run_unfixed(RunOptions(only_tests=candidates))
    failing = [test for test in candidates if _error(second, test, sides)]
    # These tests alone, so that what the server saw is theirs.
    alone = sides.run(change.patched, sides.context.watching.but(only_tests=failing)) if failing else second
    steady = [test for test in failing if alone.outcome(test) == "passed"]
    unsteady = [test for test in candidates if test not in steady and test not in old_passes]
    gaps = [f"{listed(unsteady)} failed on the base and passed on the patch only once in two runs."] if unsteady else []
    if not steady:
        return CheckResult(gaps=gaps)
    errors = [_error(second, test, sides) or "" for test in steady]
    return CheckResult(gaps=gaps, demonstration=Demonstration("change", listed(steady, 3), errors, alone.reach))


def _error(run: Observed, test: str, sides: SuiteRuns) -> str | None:
    """How the test failed in that run, be it because its whole file could not be imported."""
    if run.outcome(test) == "failed":
        return run.message(test) or "failed"
    if run.outcome(test) is not None:
        return None
    if run.tests is None:
        return run.done.output if not run.done.ok and not run.done.killed else None
    file = next(iter(sides.after.files_of([test])), "")
    module, suffix = posixpath.splitext(posixpath.basename(file))
    unimportable = [failed for failed in run.having("failed") if failed.removesuffix(suffix).endswith(module)]
    return run.message(unimportable[0]) if module and unimportable else None


def _by_exit_status(sides: SuiteRuns, unfixed: Observed | None) -> CheckResult:
    if not (sides.after.done.ok and unfixed and unfixed.complete and not unfixed.done.ok):
        return CheckResult()
    again = sides.run(sides.context.change.patched, sides.context.watching)
    if not again.done.ok:
        return CheckResult(gaps=[f"`{sides.command}` passed on the patch only once in two runs."])
    return CheckResult(demonstration=Demonstration("change", f"`{sides.command}`", [unfixed.done.output], again.reach))
