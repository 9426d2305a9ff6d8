"""The scout's case, on base and patch."""

import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from harness.checks.suite.observe import Orders, Reach, gather, start_observed
from harness.checks.suite.runner import Suite
from harness.checks.trial import Demonstration, Result, Trial
from harness.core.records import Case, CaseReport, Check, Finding, Observation
from harness.core.text import clip, squeeze
from harness.project import Bench, Workshop
from harness.sql.changes import ChangedSql
from harness.sql.traffic import Traffic
from harness.workspace.tree import Tree

NAME = "case"
SOURCE = "the case"
_MOST_SECONDS = 180
_SHOWN_CHARACTERS = 2000


@dataclass(frozen=True)
class TriedCase:
    """The scout's case, with what it gave on the base."""

    case: Case
    before: Observation


@dataclass(frozen=True)
class CaseRun:
    observation: Observation
    reach: Reach | None = None
    """None if the case's rows did not load, so that it never ran."""
    traffic: Traffic = field(default_factory=Traffic)
    started_at: float = 0.0
    """By the wall clock, after its rows were loaded."""


def workshop_of(case: Case, suites: Sequence[Suite]) -> Workshop:
    return next((s.workshop for s in suites if s.workshop.project.holds(case.code_path)), suites[0].workshop)


@contextmanager
def running_case(
    case: Case, workshop: Workshop, tree: Tree, seconds: float, orders: Orders, sql: Sequence[ChangedSql] = ()
) -> Iterator[tuple[CaseRun, Bench]]:
    """The finished run, and its bench, whose databases are as the case left them."""
    with workshop.bench(tree) as bench:
        yield _run(case, bench, min(seconds, _MOST_SECONDS), orders.model_copy(update={"report": False}), sql), bench


def _run(case: Case, bench: Bench, seconds: float, orders: Orders, sql: Sequence[ChangedSql]) -> CaseRun:
    for loaded in bench.run_sql(case.rows, seconds) if case.rows.strip() else ():
        if loaded.error:
            return CaseRun(Observation(output="", error=f"The rows did not load: {loaded.error}", passed=False))
    command = case.command
    if case.script:
        (bench.exchange.source / "case.py").write_text(case.script, errors="replace")
        command = f"python {shlex.quote(str(bench.sandbox.inside(bench.exchange) / 'case.py'))}"
    started_at = time.time()
    done = start_observed(bench, command, orders, split_errors=True).finish(seconds)
    observation = Observation(
        output=clip(done.output.strip(), _SHOWN_CHARACTERS),
        error="" if done.ok else f"{done.errors[-_SHOWN_CHARACTERS:].strip()}\n({done.ending})".strip(),
        passed=done.ok and _lines(done.output) == _lines(case.expected),
    )
    observed = gather(bench, done, orders, sql)
    return CaseRun(observation, observed.reach, observed.traffic, started_at)


def check_further_case(trial: Trial, case: Case) -> tuple[Result, CaseReport]:
    workshop = workshop_of(case, trial.all_suites)
    with running_case(case, workshop, trial.change.base, trial.seconds_left, Orders()) as (run, _):
        tried = TriedCase(case, run.observation)
    return check_case(trial, tried, f'{NAME} "{case.title}"')


def check_case(trial: Trial, tried: TriedCase, name: str = NAME) -> tuple[Result, CaseReport]:
    case, before = tried.case, tried.before
    workshop, orders = workshop_of(case, trial.all_suites), Orders(watch=trial.watched_functions)
    with running_case(case, workshop, trial.change.patched, trial.seconds_left, orders, trial.sql) as (run, _):
        after = run.observation
    report = CaseReport(case=case, before=before, after=after)
    if not after.passed:
        witness = f"expected:\n{case.expected.strip()}\n\ngot:\n{after.output}\n{after.error}".strip()
        finding = Finding(kind="case", path=case.code_path, message=f"The case fails: {case.title}", witness=witness)
        check = Check(name=name, outcome="failed", detail="fails on the patch", command=case.command)
        return Result(check, [finding]), report
    detail = "passes on both the base and the patch" if before.passed else "fails on the base and passes on the patch"
    shown = Demonstration("sameness" if before.passed else "change", f"the {name}", [before.error], run.reach)
    return Result(Check(name=name, outcome="passed", detail=detail, command=case.command), demonstration=shown), report


def _lines(text: str) -> list[str]:
    return [squeeze(line) for line in text.splitlines() if line.strip()]
