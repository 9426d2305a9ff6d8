"""The tests on base and patch. Only a failure that is new, and that further runs put down to the patch, counts."""

from collections.abc import Iterator

from harness.checks.account import Claim, doubted
from harness.checks.context import MORE_TIME, CheckResult
from harness.checks.runs import Runs
from harness.checks.suite.observe import RunOptions
from harness.checks.suite.retries import Retried, flaky_gaps
from harness.checks.suite.sides import SuiteRuns
from harness.core.records import Check, Finding, Outcome
from harness.core.text import clip, counted, listed, tail

NAME = "tests"
_LOG_CHARACTERS = 6000
_WITNESS_CHARACTERS = 1500


def check(runs: Runs) -> Iterator[CheckResult]:
    for suite in runs.suites:
        lack = f"No {runs.context.label(NAME, suite)} were found. Name them with `test` in .querywright.toml."
        yield judge_tests(sides) if (sides := runs.tests(suite)) else CheckResult(gaps=[lack])


def judge_tests(sides: SuiteRuns) -> CheckResult:
    result = _by_exit_status(sides) if sides.after.tests is None else _by_test(sides)
    claims: list[Claim] = []
    if sides.after.done.killed:
        what = "ran far longer than on the base, and" if sides.hung else "had not all run when they"
        remedy = "Look for a loop or a wait that no longer ends." if sides.hung else MORE_TIME
        claims += doubted(
            sides.context.code_of(sides.suite),
            f"The tests {what} were {sides.after.done.ending}.",
            remedy,
            is_up_to_the_writer=sides.hung,
        )
    return CheckResult(result.check, result.findings, [*result.gaps, *_gaps(sides)], claims=claims)


def _by_exit_status(sides: SuiteRuns) -> CheckResult:
    before, after = sides.before, sides.after
    if after.done.ok:
        return CheckResult(_check(sides, "passed", "exit status 0; the runner names no single tests"))
    if after.done.killed:
        return CheckResult.skipped(_name(sides), f"`{sides.command}` was {after.done.ending}.")
    if before and before.done.killed and not before.having("passed"):
        before = sides.run(sides.context.change.base, RunOptions())
    if before and not before.done.ok and not before.having("passed"):
        reason = f"`{sides.command}` already fails on the base and names no single tests, so a new failure cannot show."
        return CheckResult(_check(sides, "skipped", reason), gaps=[reason])
    failed = _check(sides, "failed", f"{after.done.ending}, unlike on the base")
    if (second := sides.run(sides.context.change.patched, RunOptions()).done).killed:
        return CheckResult.skipped(_name(sides), f"`{sides.command}` failed, and its second run was {second.ending}.")
    if second.ok:
        return CheckResult(_check(sides, "passed", "failed once, then passed"), gaps=[f"`{sides.command}` is flaky."])
    if before and (again := sides.run(sides.context.change.base, RunOptions())).complete and not again.done.ok:
        reason = f"`{sides.command}` failed twice on the patch, and then on the base too, so it is flaky."
        return CheckResult(_check(sides, "skipped", reason), gaps=[reason])
    return CheckResult(failed, [_broken_run(sides, " Run again, it did not get through either.")])


def _by_test(sides: SuiteRuns) -> CheckResult:
    after = sides.after
    failing = after.having("failed")
    sides.complete_base(after.files_of(failing))
    sides.confirm_on_base([test for test in failing if test not in after.carried])
    old = [test for test in failing if sides.before and sides.before.outcome(test) == "failed"]
    unknown = [test for test in failing if test not in old and _unrun_on_base(sides, test)]
    suspects = [test for test in failing if test not in old and test not in unknown]
    suspects = _failing_for_their_own_reasons(sides, suspects, old)
    retried = sides.retry(suspects, sides.context.change.patched, after)
    unknown += [each.test for each in retried if each.is_unsettled]
    flaky = [each for each in retried if each.is_flaky]
    blamed = [each for each in retried if not (each.is_flaky or each.is_unsettled)]
    new = [each.test for each in blamed]

    findings = [_failure(sides, each) for each in blamed]
    if _ended_early(sides):
        findings.append(_broken_run(sides))
    gaps = flaky_gaps(flaky)
    if old:
        gaps.append(f"{counted(len(old), 'test')} failed on the base too: {listed(old)}.")
    passed = len(after.having("passed"))
    spared = len(after.carried.intersection(after.having("passed")))
    counts = {
        "passed": passed - spared,
        "newly failing": len(new),
        "failing on the base too": len(old),
        "flaky": len(flaky),
    }
    expected = len(after.expected_failures)
    counts |= {"expected to fail": expected, "skipped": len(after.having("skipped")) - expected}
    counts |= {"not run": len(after.having("unrun"))}
    detail = ", ".join(f"{number:,} {label}" for label, number in counts.items() if number or label == "passed")
    detail += f"; {spared:,} more passed on the base, and run nothing that changed" if spared else ""
    obstacle = _obstacle(sides, passed, unknown)
    if obstacle and not findings:
        gaps.append(obstacle)
    check = _check(sides, "failed" if findings else "skipped" if obstacle else "passed", detail)
    return CheckResult(check.model_copy(update={"old_failures": old, "new_failures": new}), findings, gaps)


def _failing_for_their_own_reasons(sides: SuiteRuns, suspects: list[str], old: list[str]) -> list[str]:
    """Where no test passes on either side, as with a set-up that cannot work here, a new one fails just as well."""
    after = sides.after
    if after.having("passed") or not sides.before or sides.before.having("passed"):
        return suspects
    endings = {after.message(test).strip().rpartition("\n")[2] for test in old}
    return [test for test in suspects if after.message(test).strip().rpartition("\n")[2] not in endings]


def _unrun_on_base(sides: SuiteRuns, test: str) -> bool:
    """An old test that time kept the base from running, which may have failed there too."""
    before, is_old = sides.before, set(sides.after.files_of([test])).isdisjoint(sides.context.change.paths)
    return bool(
        before and (before.outcome(test) == "unrun" or (is_old and before.done.killed and not before.outcome(test)))
    )


def _ended_early(sides: SuiteRuns) -> bool:
    """Whether the runner itself died or quit, which it did not on the base."""
    after = sides.after
    return not after.done.killed and not after.complete and (not sides.before or sides.before.complete)


def _obstacle(sides: SuiteRuns, passed: int, unknown: list[str]) -> str | None:
    """Why the run cannot vouch for the patch, even without a new failure."""
    if sides.suite.stand_ins:
        return f"Stand-ins replaced {listed(sides.suite.stand_ins)}, so the tests do not count as verification."
    if not passed:
        return "No test passed, on the patch or otherwise, so the tests say nothing about it."
    if unknown:
        return f"{listed(unknown)} failed on the patch, and there was no time to find out whether the patch is why."
    if not sides.after.complete:
        return "Not every test ran, and any of the others may fail on the patch."
    return None


def _gaps(sides: SuiteRuns) -> list[str]:
    after, gaps = sides.after, []
    if after.done.killed and after.tests is not None:
        unrun = len(after.having("unrun"))
        amount = counted(unrun, "test") if unrun else "The rest of the tests"
        gaps.append(f"{amount} did not run: the suite was {after.done.ending}.")
    if missing := sides.suite.missing_modules(after):
        gaps.append(f"Some tests need {listed(missing)}, which the environment lacks.")
    if sides.suite.prepared.project.databases and not after.reach.statements:
        gaps.append("The database server saw no statement from the tests, so they are no evidence about the database.")
    return gaps


def _failure(sides: SuiteRuns, failed: Retried) -> Finding:
    path, line = sides.place_of(failed.test)
    witness = tail(sides.after.message(failed.test), _WITNESS_CHARACTERS)
    return Finding(
        kind="test",
        path=path,
        line=line,
        message=f"{failed.test} fails. {failed.account}",
        witness=witness,
        subject=failed.test,
    )


def _broken_run(sides: SuiteRuns, retried: str = "") -> Finding:
    done = sides.after.done
    message = f"`{sides.command}` does not get through on the patch ({done.ending}).{retried}"
    return Finding(kind="test", message=message, witness=tail(done.output, _WITNESS_CHARACTERS), subject=sides.command)


def _name(sides: SuiteRuns) -> str:
    return sides.context.label(NAME, sides.suite)


def _check(sides: SuiteRuns, outcome: Outcome, detail: str) -> Check:
    log = clip(sides.after.done.output, _LOG_CHARACTERS)
    return Check(name=_name(sides), outcome=outcome, detail=detail, command=sides.command, log=log)
