"""Findings as a model is shown them, with nothing said twice."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass

from harness.core.records import Finding

_MOST_LOGS = 5
_MOST_WITNESSES = 20
_LINES_OF_AN_ERROR = 3


@dataclass(frozen=True)
class ListedFinding:
    finding: Finding
    in_full: bool
    ends_like: int = 0
    """The number of an earlier finding that shows the same error."""


def listing(findings: Sequence[Finding]) -> list[ListedFinding]:
    """Each kind has room of its own, so that many findings of one do not hide another's."""
    listed: list[ListedFinding] = []
    errors: dict[tuple[str, ...], int] = {}
    for number, finding in enumerate(findings, 1):
        lines = [line.strip() for line in (finding.witness or "").splitlines() if line.strip()]
        # A case's witness ends with its exit status.
        ending = tuple(lines[: -1 if finding.kind == "case" else None][-_LINES_OF_AN_ERROR:])
        if finding.kind == "test" and ending in errors:
            listed.append(ListedFinding(finding, False, errors[ending]))
            continue
        shown = sum(each.in_full and each.finding.kind == finding.kind for each in listed)
        listed.append(ListedFinding(finding, shown < (_MOST_WITNESSES if finding.details else _MOST_LOGS)))
        if ending and listed[-1].in_full:
            errors.setdefault(ending, number)
    return listed


def edited_from(after: str, before: str) -> str:
    """The second of two statements, as the lines that differ from the first if that is much shorter."""
    lines = list(difflib.unified_diff(before.splitlines(), after.splitlines(), n=1, lineterm=""))[3:]
    edits = "\n".join(["the same, but for these lines:", *("..." if line[0] == "@" else line for line in lines)])
    return edits if lines and len(edits) < len(after) // 2 else after
