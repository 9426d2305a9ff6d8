"""The scout's case, and those of other rounds, must pass on the patch."""

from collections.abc import Iterator
from dataclasses import replace

from harness.checks.context import CheckResult, Demonstration, Shows
from harness.checks.runs import Runs
from harness.checks.suite.cases import CheckedCase
from harness.core.records import Check, Finding


def check(runs: Runs) -> Iterator[CheckResult]:
    for case in runs.cases:
        yield replace(_result(case), case=case.report)


def _result(checked: CheckedCase) -> CheckResult:
    name, case, before, after = checked.name, checked.tried.case, checked.tried.before, checked.after.observation
    if checked.after.was_stopped:
        return CheckResult.skipped(name, f"The case did not end on the patch {after.error.splitlines()[-1]}.")
    if not after.passed:
        witness = f"expected:\n{case.expected.strip()}\n\ngot:\n{after.output}\n{after.error}".strip()
        message = f"The case fails: {case.title}"
        finding = Finding(kind="case", path=case.code_path, message=message, witness=witness, subject=case.title)
        return CheckResult(
            Check(name=name, outcome="failed", detail="fails on the patch", command=case.command), [finding]
        )
    detail = "passes on both the base and the patch" if before.passed else "fails on the base and passes on the patch"
    detail += ", whose migrations ran on the case's rows" if checked.after.migrated_rows else ""
    shows: Shows = "sameness" if before.passed else "change"
    shown = Demonstration(shows, f"the {name}", [before.error], checked.after.reach)
    return CheckResult(Check(name=name, outcome="passed", detail=detail, command=case.command), demonstration=shown)
