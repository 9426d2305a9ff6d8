"""In a refactoring, every test must end as it did on the base. One that newly passes also shows changed behaviour."""

from collections.abc import Iterator
from typing import Final

from harness.checks.context import CheckResult
from harness.checks.runs import per_suite
from harness.checks.suite.observe import Observed, RunOptions, TestOutcome
from harness.checks.suite.sides import SuiteRuns
from harness.checks.weakened_tests import silenced_tests
from harness.core.records import Finding
from harness.core.text import listed

NAME = "test outcomes unchanged"
KIND: Final = "test_outcome"
_ENDED: tuple[TestOutcome, ...] = ("passed", "failed", "skipped")


@per_suite
def check(sides: SuiteRuns) -> Iterator[CheckResult]:
    yield _result(sides)


def _result(sides: SuiteRuns) -> CheckResult:
    sides.complete_base(sides.after.files_of(sides.after.having(*_ENDED)))
    before, after, name = sides.before, sides.after, sides.context.label(NAME, sides.suite)
    if not before:
        return CheckResult()
    if after.tests is None:
        message = f"`{sides.command}` fails on the base and passes on the patch, so behaviour changed."
        mended = after.done.ok and before.complete and not before.done.ok
        return CheckResult.of_findings(name, [Finding(kind=KIND, message=message)] * mended, "the same exit status")
    changed = [test for test in after.having("passed") if before.outcome(test) in ("failed", "skipped")]
    changed = [test for test in changed if after.tests[test].file not in sides.context.by_people]
    again = sides.run(sides.context.change.base, RunOptions(only_files=after.files_of(changed))) if changed else before
    flaky = [test for test in changed if again.outcome(test) == "passed"]
    steady = [test for test in changed if test not in flaky]
    findings = [_newly_passing(sides, test, before) for test in steady]
    findings += [finding.model_copy(update={"kind": KIND}) for finding in silenced_tests(sides)]
    gaps = [f"Flaky: {listed(flaky)} passed on the base only when run again."] if flaky else []
    old = [test for test in after.having(*_ENDED) if after.tests[test].file not in sides.context.change.paths]
    if not (findings or before.complete) and any(before.outcome(test) not in _ENDED for test in old):
        return CheckResult.skipped(name, "There was no time to run every test on the base.")
    result = CheckResult.of_findings(name, findings, "none newly passes, is skipped or is gone")
    return CheckResult(result.check, result.findings, gaps)


def _newly_passing(sides: SuiteRuns, test: str, before: Observed) -> Finding:
    path, line = sides.place_of(test)
    was_skipped = before.outcome(test) == "skipped" and test not in before.expected_failures
    message = f"{test} {'was skipped' if was_skipped else 'failed'} on the base and now passes, so behaviour changed."
    return Finding(kind=KIND, path=path, line=line, message=message)
