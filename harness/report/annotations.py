"""Each finding and unexamined piece as plain text at a line, for check runs, workflow logs and SARIF."""

from dataclasses import dataclass

from harness.core.kinds import FailOn
from harness.core.records import AccountEntry, Finding, Report, SetAside
from harness.core.text import clip
from harness.report.details import excerpt
from harness.report.explanations import link_to
from harness.report.inert import without_controls
from harness.report.remedies import remedy

_CHARACTERS = 4000


@dataclass(frozen=True)
class Remark:
    id: str
    rule: str
    title: str
    level: FailOn
    path: str | None
    line: int | None
    text: str
    set_aside: SetAside | None
    is_opinion: bool = False
    link: str | None = None
    """To the manual's entry for its kind."""


def remarks(result: Report) -> list[Remark]:
    """Open findings come first."""
    aside = {each.id: each for each in (*result.switched_off, *result.accepted)}
    findings = [*result.findings, *(each.finding for each in aside.values() if each.finding)]
    return [
        *(_of_finding(finding, aside.get(finding.id)) for finding in findings),
        *(_of_piece(entry, aside.get(entry.id)) for entry in result.changes if entry.is_in_doubt),
    ]


def _of_finding(finding: Finding, aside: SetAside | None) -> Remark:
    is_opinion = finding.policy.is_opinion
    title = "A model's opinion" if is_opinion else finding.kind.replace("_", " ").capitalize()
    paragraphs = [finding.message, str(remedy(finding)), "\n".join(excerpt(finding))]
    link = link_to(finding.kind)
    text = _text("\n\n".join(paragraphs), finding.id) + (f"\n\nAbout this kind: {link}" if link else "")
    return Remark(
        finding.id, finding.kind, title, finding.level, finding.path, finding.line, text, aside, is_opinion, link
    )


def _of_piece(entry: AccountEntry, aside: SetAside | None) -> Remark:
    text = _text(f"{f'`{entry.name}`: ' if entry.name else ''}{entry.reason} {entry.remedy}", entry.id)
    return Remark(entry.id, "unexamined", "Not examined in full", "incomplete", entry.path, entry.line, text, aside)


def _text(words: str, key: str) -> str:
    return without_controls(clip(words.strip(), _CHARACTERS)) + (f"\n\nid {key}" if key else "")
