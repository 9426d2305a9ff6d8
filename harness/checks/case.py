"""The scout's case, on base and patch."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from harness.checks.suite.observe import Orders, Reach, gather, start_observed
from harness.checks.suite.runner import Suite
from harness.checks.trial import Demonstration, Result, Trial
from harness.core.records import Case, CaseReport, Check, Finding, Observation
from harness.core.text import clip, squeeze
from harness.sql.changes import ChangedSql
from harness.workspace.tree import Tree

NAME = "case"
SOURCE = "the case"
_MOST_SECONDS = 180
_SHOWN_CHARACTERS = 2000


@dataclass(frozen=True)
class CaseRun:
    observation: Observation
    reach: Reach | None
    """None if the case's rows did not load, so that it never ran."""


def run_case(
    case: Case,
    suites: Sequence[Suite],
    tree: Tree,
    seconds: float,
    watch: Sequence[tuple[str, str]] = (),
    sql: Sequence[ChangedSql] = (),
) -> CaseRun:
    workshop = next((s.workshop for s in suites if s.workshop.project.holds(case.code_path)), suites[0].workshop)
    seconds = min(seconds, _MOST_SECONDS)
    with workshop.bench(tree) as bench:
        for loaded in bench.run_sql(case.rows, seconds) if case.rows.strip() else ():
            if loaded.error:
                return CaseRun(
                    Observation(output="", error=f"The rows did not load: {loaded.error}", passed=False), None
                )
        command = case.command
        if case.script:
            (bench.exchange.source / "case.py").write_text(case.script, errors="replace")
            command = f"python {shlex.quote(str(bench.sandbox.inside(bench.exchange) / 'case.py'))}"
        done = start_observed(bench, command, Orders(report=False, watch=watch), split_errors=True).finish(seconds)
        observation = Observation(
            output=clip(done.output.strip(), _SHOWN_CHARACTERS),
            error="" if done.ok else f"{done.errors[-_SHOWN_CHARACTERS:].strip()}\n({done.ending})".strip(),
            passed=done.ok and _lines(done.output) == _lines(case.expected),
        )
        return CaseRun(observation, gather(bench, done, sql).reach)


def check_case(trial: Trial, case: Case, before: Observation) -> tuple[Result, CaseReport]:
    run = run_case(case, trial.all_suites, trial.change.patched, trial.seconds_left, trial.functions, trial.sql)
    after = run.observation
    report = CaseReport(case=case, before=before, after=after)
    if not after.passed or not run.reach:
        witness = f"expected:\n{case.expected.strip()}\n\ngot:\n{after.output}\n{after.error}".strip()
        finding = Finding(kind="case", path=case.code_path, message=f"The case fails: {case.title}", witness=witness)
        return Result(
            Check(name=NAME, outcome="failed", detail="fails on the patch", command=case.command), [finding]
        ), report
    detail = "passes on both the base and the patch" if before.passed else "fails on the base and passes on the patch"
    shown = None if before.passed else Demonstration(SOURCE, [before.error], run.reach)
    return Result(Check(name=NAME, outcome="passed", detail=detail, command=case.command), demonstration=shown), report


def _lines(text: str) -> list[str]:
    return [squeeze(line) for line in text.splitlines() if line.strip()]
