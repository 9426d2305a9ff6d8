"""Whether the patch is why a test failed. It is run again on both sides: alone, with its file, then with all.

A test that also passes on the patch and fails on the base is a gap. So a patch that makes a test fail only now and then
may get no finding. A runner that names no single tests is run again whole.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from harness.checks.suite.observe import Observed, RunOptions, TestOutcome
from harness.core.text import listed

Company = Literal["by itself", "with its file", "with the suite"]
Runner = Callable[[RunOptions], Observed]

_FAILURES_TO_BLAME = 3


@dataclass(frozen=True)
class Rerun:
    company: Company
    outcome: TestOutcome | None


@dataclass
class Retried:
    """A test that has failed once on the patch."""

    test: str
    file: str
    passed_on_base: bool
    on_patch: list[Rerun] = field(default_factory=list)
    on_base: list[Rerun] = field(default_factory=list)
    was_cut_short: bool = False

    @property
    def is_flaky(self) -> bool:
        """Only what was seen clears a test, so one that could not be run again counts against the patch."""
        passed, base_failed = _among(self.on_patch, "passed"), _among(self.on_base, "failed")
        if "with the suite" in base_failed or (passed and base_failed):
            return True
        return "with its file" in passed and not self._is_blamed

    @property
    def is_unsettled(self) -> bool:
        """Time ended its reruns, which says nothing against the patch."""
        return self.was_cut_short and not (self.is_flaky or self._is_blamed)

    @property
    def next_company(self) -> Company | None:
        """None once it is settled. A selection that the base fails or the patch passes is not run again."""
        if self.is_flaky or self._is_blamed or any(run.outcome not in ("passed", "failed") for run in self.on_patch):
            return None
        spent = _among(self.on_patch, "passed") | _among(self.on_base, "failed")
        spent |= {run.company for run in self.on_base if run.company == "with the suite"}
        return next((company for company in get_args(Company) if company not in spent), None)

    @property
    def account(self) -> str:
        sides = {"the patch": self.on_patch, "the base": self.on_base}
        told = [f"on {side} it {_told(runs)}" for side, runs in sides.items() if runs]
        return f"Run again, {'; '.join(told)}."

    @property
    def _is_blamed(self) -> bool:
        """A test that the base does not pass has no side to be compared with, so failing twice is enough."""
        unfair = _among(self.on_base, "failed")
        failures = 1 + sum(run.outcome == "failed" and run.company not in unfair for run in self.on_patch)
        return failures >= (_FAILURES_TO_BLAME if self.passed_on_base else 2)


def retry(tests: Sequence[Retried], on_patch: Runner, on_base: Runner, *, with_suite: bool = True) -> None:
    """The sides take turns, so that both meet the same load on the machine.

    `with_suite` says that the tests have failed on the patch in a run of the whole suite.
    """
    for company in get_args(Company):
        while unsettled := [each for each in tests if each.next_company == company]:
            if company != "with the suite" or not with_suite:
                run = on_patch(_options(company, unsettled))
                for each in unsettled:
                    each.on_patch.append(Rerun(company, outcome := run.outcome(each.test)))
                    each.was_cut_short |= bool(run.done.killed) and outcome not in ("passed", "failed")
            if failing := [each for each in unsettled if each.passed_on_base and each.on_patch[-1].outcome == "failed"]:
                run = on_base(_options(company, failing))
                for each in failing:
                    each.on_base.append(Rerun(company, run.outcome(each.test)))


def flaky_gaps(tests: Sequence[Retried]) -> list[str]:
    """One for all the tests that went the same way."""
    flaky = [each for each in tests if each.is_flaky]
    accounts = {each.account: [other.test for other in flaky if other.account == each.account] for each in flaky}
    return [f"Flaky, and so no evidence for the patch: {listed(names)}. {told}" for told, names in accounts.items()]


def _options(company: Company, tests: Sequence[Retried]) -> RunOptions:
    if company == "by itself":
        return RunOptions(only_tests=[each.test for each in tests])
    return RunOptions(only_files=sorted({each.file for each in tests} - {""}) if company == "with its file" else ())


def _among(runs: Sequence[Rerun], outcome: TestOutcome) -> set[Company]:
    return {run.company for run in runs if run.outcome == outcome}


def _told(runs: Sequence[Rerun]) -> str:
    """Such as `failed twice by itself and passed once with its file`."""
    return " and ".join(
        f"{run.outcome if run.outcome in ('passed', 'failed') else 'gave no result'} "
        f"{'once' if times == 1 else 'twice'} {run.company}"
        for run, times in Counter(runs).items()
    )
