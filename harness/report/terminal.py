"""A result as text for a terminal."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len, chop_cells

from harness.core.records import (
    AgentResult,
    CaseReport,
    Constraint,
    Finding,
    Observation,
    Report,
    ReviewResult,
    SetAside,
)
from harness.core.text import counted, listed
from harness.report.account import can_be_accepted, how_much, omissions, place, sorted_checks, to_decide
from harness.report.findings import FindingGroup, grouped, location
from harness.report.tables import indented, printable

COLUMNS = 100
_WITNESS_LINES = 40
_MOST_PIECES = 5
_HEADINGS = {
    "verified": "Verified", "unverified": "Not verified", "needs_answer": "Needs an answer", "no_patch": "No patch",
    "clean": "Clean", "findings": "Not clean", "incomplete": "Incomplete",
}  # fmt: skip


def render_result(result: AgentResult | ReviewResult) -> str:
    if isinstance(result, ReviewResult):
        return _joined(_of_review(result))
    return _patch(result) + _joined(_of_run(result))


def render_approval(result: AgentResult) -> str:
    return _patch(result) + _joined([_heading(result), *_not_examined(result), *_approval(result)])


def _patch(result: AgentResult) -> str:
    """Its lines stay whole, however long they are."""
    lines = [_harmless(line) for line in result.patch.rstrip("\n").split("\n")]
    return "\n".join([*lines, "", ""]) if result.patch else ""


def _joined(blocks: Iterable[list[str]]) -> str:
    lines = [line for block in blocks for text in (*block, "") for line in text.split("\n")]
    return "\n".join(part for line in lines for part in _wrapped(_harmless(line).expandtabs(4))).rstrip()


def _harmless(line: str) -> str:
    """Models and repositories wrote much of this, and must not get to send the terminal commands."""
    return "\t".join(map(printable, line.removesuffix("\r").split("\t")))


def _wrapped(line: str) -> list[str]:
    if cell_len(line) <= COLUMNS:
        return [line]
    indent = " " * min(len(line) - len(line.lstrip()) + 2, COLUMNS // 2)
    parts = textwrap.wrap(line, COLUMNS, subsequent_indent=indent, break_on_hyphens=False)
    return [piece for part in parts for piece in chop_cells(part, COLUMNS)]


def _heading(result: AgentResult | ReviewResult) -> list[str]:
    lines = [f"{_HEADINGS[result.status]}. {result.verdict}"]
    lines += [f"To decide: {open_items}"] if (open_items := to_decide(result)) else []
    lines += filter(None, [how_much(result.changes)])
    return lines + [f"Confidence: {result.confidence}, since {result.confidence_reason}."] * bool(result.checks)


def _not_examined(result: Report) -> Iterator[list[str]]:
    lines = [
        line
        for each in omissions(result)
        for line in (listed(each.places, 10), f"  {each.reason}", f"  To do: {each.remedy}")
    ]
    yield from _section("Not examined", lines)


def _approval(result: AgentResult) -> Iterator[list[str]]:
    yield from _section("Needs approval", [f"- {reason}" for reason in result.needs_approval])


def _spent(result: Report) -> str:
    return f"{counted(result.usage.steps, 'model call')}, ${result.cost_usd:.4f}, {result.usage.seconds:,.0f} s."


def _where_to_read(findings: Sequence[Finding]) -> str:
    return f"To read what a kind of finding means: querywright explain {findings[0].kind}"


def _of_review(result: ReviewResult) -> Iterator[list[str]]:
    yield _heading(result)
    yield from _findings(result.findings)
    yield from _not_examined(result)
    if can_be_accepted(result):
        yield ['If one is meant, accept it by its id: querywright accept ID --reason "why it is fine"']
    yield from _checks_and_gaps(result)
    if result.findings:
        yield [_where_to_read(result.findings), "--markdown and --json have every witness and check."]
    if result.usage.steps:
        yield [_spent(result)]


def _set_aside(each: SetAside) -> list[str]:
    what = f"[not examined] {place(each.piece)}" if each.piece else ""
    if finding := each.finding:
        what = _said(finding, location(finding))
    return [f"- {what} [id {each.id}]", f"  {f'{each.by}: ' if each.by else ''}{each.reason}"]


def _checks_and_gaps(result: Report) -> Iterator[list[str]]:
    yield from _section("Accepted", [line for each in result.accepted for line in _set_aside(each)])
    switched_off = [line for each in result.switched_off for line in _set_aside(each)]
    yield from _section("Switched off by the target branch's .querywright.toml", switched_off)
    lapsed = [f"- {each.id}: {each.reason}" for each in result.lapsed]
    yield from _section("Decisions that match nothing now, as when the code behind them has changed", lapsed)
    examined = [f"{place(entry)}: {entry.reason}" for entry in result.changes if entry.state in ("same", "new")]
    if not result.findings:
        more = len(examined) - _MOST_PIECES
        yield from _section("Examined", examined[:_MOST_PIECES] + [f"and {more:,} more"] * (more > 0))
    checks = sorted_checks(result)
    lines = [f"{check.outcome}: {check.name}: {check.detail}" for check in checks.in_full]
    lines += [f"{how}: {names}" for how, names in (("failed", checks.failed), ("passed", checks.passed)) if names]
    yield from _section("Checks run", lines)
    yield from _section("Known gaps", [f"- {gap}" for gap in result.gaps])


def _of_run(result: AgentResult) -> Iterator[list[str]]:
    if result.plan:
        yield from _section("A run would", [f"- {step}" for step in result.plan])
        yield [result.verdict]
        return
    yield _heading(result)
    yield from _approval(result)
    yield from _section("Parts", [f"[{'x' if part.done else ' '}] {part.text}" for part in result.parts])
    if question := result.question:
        yield [question.text, *indented([f"{number}. {option}" for number, option in enumerate(question.options, 1)])]
    yield from _section("Summary" + (", in the model's words" if result.model else ""), result.summary.splitlines())
    yield from _findings(result.findings)
    yield from _not_examined(result)
    if result.case:
        yield from _section(f"Case: {result.case.case.title}", _case(result.case))
    for dispute in result.disputes:
        source = f" in {dispute.path}" if dispute.path else ""
        ruling = [dispute.ruling] if dispute.ground else []
        yield from _section(
            f'Accepted by a model only, for "{dispute.quote}"{source}',
            [*ruling, *_group(FindingGroup([dispute.finding]))],
        )
    yield from _section("Retained constraints", list(map(_constraint, result.constraints)))
    yield from _checks_and_gaps(result)
    yield from _section("Other drafts", [f"{a.draft}. {a.summary} {a.why_not}" for a in result.alternatives])
    if result.findings:
        yield [_where_to_read(result.findings)]
    yield [f"{_spent(result)} Run {result.run_id}"]


def _constraint(constraint: Constraint) -> str:
    source = "a lesson" if constraint.is_lesson else f'"{constraint.quote}"'
    return f"{constraint.status:<10}{constraint.text} ({source})"


def _section(title: str, lines: Sequence[str]) -> Iterator[list[str]]:
    if lines:
        yield [title, *indented(lines)]


def _findings(findings: Sequence[Finding]) -> Iterator[list[str]]:
    """Every finding is named. Witnesses are shown until they have filled a screen."""
    room = _WITNESS_LINES
    for group in grouped(findings):
        yield _group(group, with_witness=room > 0)
        room -= len(group.witness)


def _group(group: FindingGroup, *, with_witness: bool = True) -> list[str]:
    where = location(group.first)
    lines = []
    for each in group.findings:
        is_repeat = each is not group.first and each.message == group.first.message
        said = _said(each, "" if location(each) == where else location(each), is_repeat=is_repeat)
        lines.append(f"{said} [id {each.id}]" if each.id else said)
    lines += ["", *indented(witness), ""] if with_witness and (witness := group.witness) else []
    return [where or "The change as a whole", *indented([*lines, *map(str, group.remedies)])]


def _said(finding: Finding, where: str, *, is_repeat: bool = False) -> str:
    source = "the reviewing model" if finding.policy.is_opinion else finding.kind
    return f"[{source}] {f'{where}: ' if where else ''}{'The same.' if is_repeat else finding.message}"


def _case(report: CaseReport) -> list[str]:
    def shown(side: Observation) -> str:
        return "\n".join([side.output, *side.error.splitlines()[-2:]]).strip()

    sides = {"before": shown(report.before), "after": shown(report.after), "expected": report.case.expected.strip()}
    return [
        f"{label if number == 0 else '':<10}{line}"
        for label, text in sides.items()
        for number, line in enumerate(text.splitlines() or ["(nothing)"])
    ]
