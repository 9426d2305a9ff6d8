"""The verdict as a check run on the commit, with the findings as annotations."""

import structlog

from app.github.api import GitHubError
from app.github.client import Annotation, CheckOutput, Conclusion, NewCheckRun
from app.round.context import RoundContext
from harness.core.records import AgentResult, Finding, ReviewResult
from harness.core.text import clip, one_line
from harness.report.details import illustration
from harness.report.inert import without_controls
from harness.report.markdown import render_markdown

CHECK_NAME = "Querywright"
_MOST_ANNOTATIONS = 50

log = structlog.get_logger()


async def show_check_run(context: RoundContext, name: str, commit: str, result: AgentResult | ReviewResult) -> None:
    placed = [finding for finding in result.findings if finding.path]
    output = CheckOutput(
        title=one_line(without_controls(f"{result.status.replace('_', ' ').capitalize()}: {result.verdict}"), 200),
        summary=context.redact(render_markdown(result)),
        annotations=[_annotation(finding) for finding in placed[:_MOST_ANNOTATIONS]],
    )
    # A person's change may mean what it alters, so only our own patch is failed.
    failed = isinstance(result, AgentResult) and bool(result.findings)
    passed = result.status in ("verified", "clean")
    run = NewCheckRun(
        name=name,
        head_sha=commit,
        conclusion="success" if passed else "failure" if failed else "neutral",
        output=output,
    )
    await _post(context, run)


async def show_notice(context: RoundContext, name: str, commit: str, title: str, notice: str, *, blocks: bool) -> None:
    """Replaces our check run with a notice. If the check is required, only a notice that `blocks` stops a merge."""
    output = CheckOutput(title=title, summary=notice, annotations=[])
    conclusion: Conclusion = "action_required" if blocks else "neutral"
    await _post(context, NewCheckRun(name=name, head_sha=commit, conclusion=conclusion, output=output))


async def _post(context: RoundContext, run: NewCheckRun) -> None:
    """A failure is only logged: the App may lack the permission, and the pull request has the report anyway."""
    try:
        async with context.allowed_to({"checks": "write"}) as client:
            await client.add_check_run(run)
    except GitHubError as error:
        log.warning("no_check_run", cause=str(error))


def _annotation(finding: Finding) -> Annotation:
    is_opinion = finding.policy.is_opinion
    return Annotation(
        path=finding.path or "",
        start_line=finding.line or 1,
        end_line=finding.line or 1,
        annotation_level="notice" if is_opinion else "warning",
        title="A model's opinion" if is_opinion else one_line(finding.kind.replace("_", " ").capitalize(), 100),
        message=without_controls(clip(f"{finding.message}\n\n{illustration(finding)}".strip(), 8000)),
    )
