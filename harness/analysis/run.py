"""The lifecycle of an analysis.

A statement's text only raises a suspicion, and a finding needs legal rows on which the fault shows. Only
`sql_injection` may lack them, and its message then says so. Python is followed inside one file, and callers are not
traced. The project's own linter is not run, since it would need the project's environment.
"""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import get_args

from harness.analysis.database import check_risks
from harness.analysis.lint import lint_sources
from harness.analysis.opinion import Reader
from harness.analysis.repository import Repository
from harness.analysis.targets import choose_files, read_files
from harness.checks.context import CheckResult
from harness.core.kinds import RiskKind
from harness.core.records import Finding, Progress, ReviewResult, ReviewStatus
from harness.core.secrets import Redactor
from harness.core.settings import Settings
from harness.core.text import counted
from harness.core.trace import Trace, open_trace
from harness.options import AgentOptions, new_budget
from harness.workspace.checkout import open_checkout

# Among what was shown by rows, and then among what was only read, the most harmful comes first.
_KINDS = (*get_args(RiskKind), "syntax", "review", "lint")


def analyze(
    project: Path,
    paths: Sequence[str] = (),
    *,
    request: str = "",
    opinion: bool = False,
    max_cost: float | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    run_id: str | None = None,
) -> ReviewResult:
    """Without `paths`, those that `request` names, or else everything. With `run_id`, a trace is kept."""
    settings, limits = Settings.load(), AgentOptions(max_cost=max_cost)
    with (
        open_checkout(project) as checkout,
        open_trace(settings.state_dir if run_id else None, Redactor.of(settings), on_progress, run_id) as trace,
    ):
        trace.write("start", kind="analyze", task=request, project=str(checkout.source), base=checkout.base.id)
        repository, files = Repository(checkout), choose_files(checkout, paths, request)
        results = _observe(repository, files, settings, trace)
        spent: dict[str, object] = {}
        if opinion and files and settings.api_key and settings.model:
            schema_files = [path for project in repository.survey.projects for path in project.schema_files]
            reader = Reader(settings, trace, new_budget(limits, repository.survey.config), schema_files)
            results.append(reader.suspect(checkout.base, files, request, _ranked(results)))
            spent = {
                "model": reader.model_name,
                "usage": reader.budget.usage(),
                "cost_usd": round(reader.budget.cost, 6),
            }
        trace.closing = _report(results, files).model_copy(update=spent).model_dump(mode="json")
        return ReviewResult.model_validate(trace.redact.within(trace.closing))


def _observe(repository: Repository, files: list[str], settings: Settings, trace: Trace) -> list[CheckResult]:
    trace.progress("analyze", f"Reading {counted(len(files), 'file')}")
    sources, unread = read_files(repository.checkout.source, files)
    risks = check_risks(repository, sources, settings, functools.partial(trace.progress, "analyze"))
    return [*lint_sources(sources), risks, CheckResult(gaps=unread, incomplete=bool(unread))]


def _ranked(results: Sequence[CheckResult]) -> list[Finding]:
    findings = (finding for result in results for finding in result.findings)
    return sorted(findings, key=lambda finding: (not finding.details, _KINDS.index(finding.kind)))


def _report(results: Sequence[CheckResult], files: list[str]) -> ReviewResult:
    findings = _ranked(results)
    gaps = [gap for result in results for gap in result.gaps]
    status, verdict = _judged(findings, files, is_complete=not any(result.incomplete for result in results))
    checks = [result.check for result in results if result.check]
    return ReviewResult(status=status, verdict=verdict, gaps=gaps, checks=checks, findings=findings, files=files)


def _judged(findings: Sequence[Finding], files: list[str], *, is_complete: bool) -> tuple[ReviewStatus, str]:
    where = counted(len(files), "file")
    if findings:
        shown = sum(bool(finding.details) for finding in findings)
        suspected = sum(finding.policy.is_opinion for finding in findings)
        counts = {
            "shown by a run": shown,
            "read from the code": len(findings) - shown - suspected,
            "suspected by a model": suspected,
        }
        sorts = ", ".join(f"{count:,} {sort}" for sort, count in counts.items() if count)
        return "findings", f"{counted(len(findings), 'finding')} in {where}: {sorts}."
    if not files:
        return "incomplete", "There is no Python or SQL to analyze outside the tests."
    if not is_complete:
        return "incomplete", f"Nothing was found in {where}, but not everything ran."
    return "clean", f"Nothing was found in {where} by the checks below. That is evidence, not a proof."
