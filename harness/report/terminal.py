"""A result as text for a terminal."""

from collections.abc import Iterator, Sequence

from harness.core.records import AgentResult, CaseReport, Finding, Observation, Report, ReviewResult
from harness.core.text import counted
from harness.report.tables import indented, printable

_HEADINGS = {
    "verified": "Verified", "unverified": "Not verified", "needs_answer": "Needs an answer", "no_patch": "No patch",
    "clean": "Clean", "findings": "Not clean", "incomplete": "Incomplete",
}  # fmt: skip


def render_result(result: AgentResult | ReviewResult) -> str:
    blocks = _of_run(result) if isinstance(result, AgentResult) else _of_review(result)
    lines = [line for block in blocks for text in (*block, "") for line in text.split("\n")]
    # Models and repositories wrote much of this, and must not get to send the terminal commands.
    return "\n".join("\t".join(map(printable, line.removesuffix("\r").split("\t"))) for line in lines).rstrip()


def _of_review(result: ReviewResult) -> Iterator[list[str]]:
    yield [f"{_HEADINGS[result.status]}. {result.verdict}"]
    yield from map(_finding, result.findings)
    yield from _checks_and_gaps(result)


def _checks_and_gaps(result: Report) -> Iterator[list[str]]:
    yield from _section("Checks run", [f"{check.outcome:<10}{check.name}: {check.detail}" for check in result.checks])
    yield from _section("Known gaps", [f"- {gap}" for gap in result.gaps])


def _of_run(result: AgentResult) -> Iterator[list[str]]:
    if result.plan:
        yield from _section("A run would", [f"- {step}" for step in result.plan])
        yield [result.verdict]
        return
    if result.patch:
        yield [result.patch.rstrip("\n")]
    yield [f"{_HEADINGS[result.status]}. {result.verdict}"]
    if question := result.question:
        yield [question.text, *indented([f"{number}. {option}" for number, option in enumerate(question.options, 1)])]
    yield from _section("Summary" + (", in the model's words" if result.model else ""), result.summary.splitlines())
    yield from map(_finding, result.findings)
    if result.case:
        yield from _section(f"Case: {result.case.case.title}", _case(result.case))
    for dispute in result.disputes:
        yield from _section(f'Accepted by a model only, for "{dispute.quote}"', _finding(dispute.finding))
    yield from _section("Retained constraints", [f'{c.status:<10}{c.text} ("{c.quote}")' for c in result.constraints])
    yield from _checks_and_gaps(result)
    yield from _section("Other drafts", [f"{a.draft}. {a.summary} {a.why_not}" for a in result.alternatives])
    usage = result.usage
    yield [f"{counted(usage.steps, 'model call')}, ${result.cost_usd:.4f}, {usage.seconds:,.0f} s. Run {result.run_id}"]


def _section(title: str, lines: Sequence[str]) -> Iterator[list[str]]:
    if lines:
        yield [title, *indented(lines)]


def _finding(finding: Finding) -> list[str]:
    source = "the reviewing model" if finding.kind == "review" else finding.kind
    place = f"{finding.path}: " if finding.path else ""
    lines = [f"[{source}] {place}{finding.message}"]
    if shown := finding.illustration or finding.witness:
        lines += ["", *indented(shown.splitlines(), 4)]
    return lines


def _case(report: CaseReport) -> list[str]:
    def shown(side: Observation) -> str:
        return "\n".join([side.output, *side.error.splitlines()[-2:]]).strip()

    sides = {"before": shown(report.before), "after": shown(report.after), "expected": report.case.expected.strip()}
    return [
        f"{label if number == 0 else '':<10}{line}"
        for label, text in sides.items()
        for number, line in enumerate(text.splitlines() or ["(nothing)"])
    ]
