"""Sets aside what a person has accepted, and what the repository has switched off.

A decision covers one finding or one piece, so a piece that has a finding and was also examined only in part needs two.
A finding is switched off by path only if all the changed code behind it lies there. Switching off is for reviews, and
never for a model's patch.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from harness.checks.account import pieces_behind
from harness.core.decisions import Decision, is_decision_file, read_decision
from harness.core.details import CallDetails
from harness.core.errors import QuerywrightError
from harness.core.records import AccountEntry, Finding, SetAside
from harness.languages.piece import Piece
from harness.workspace.change import Change

_SEARCH_ENDS = (
    "The comparison of two queries ends soon after its first difference, so an accepted one may hide another."
)
_REPLAY_ENDS = (
    "After a call's first difference, replay looks only for a new exception, another order and another form, and "
    "tries no further call of that code. So an accepted difference may hide another."
)


def decisions_added_by(change: Change, add_gap: Callable[[str], None]) -> list[Decision]:
    """A file that the base has already was about an earlier change, and excuses nothing in this one."""
    decisions = []
    for path, content in change.patched.read_many(filter(is_decision_file, change.added)).items():
        try:
            decisions.append(read_decision(content, path))
        except QuerywrightError as error:
            add_gap(str(error))
    return decisions


def accepted_among(
    findings: Sequence[Finding], changes: Sequence[AccountEntry], decisions: Sequence[Decision]
) -> list[SetAside]:
    """Of several decisions on one thing, the last counts."""
    found, pieces = {each.id: each for each in findings}, {each.id: each for each in changes if each.is_in_doubt}
    return [
        SetAside(id=key, reason=each.reason, by=each.by, finding=found.get(key), piece=pieces.get(key))
        for key, each in {decision.id: decision for decision in decisions}.items()
        if key in found or key in pieces
    ]


def lapsed_among(decisions: Sequence[Decision], set_aside: Sequence[SetAside]) -> list[Decision]:
    in_force = {each.id for each in set_aside}
    return [decision for decision in decisions if decision.id not in in_force]


def what_may_be_hidden(lifted: Sequence[Finding]) -> str:
    differences = (finding for finding in lifted if finding.is_difference)
    return " ".join(
        {_REPLAY_ENDS if isinstance(each.details, CallDetails) else _SEARCH_ENDS: 0 for each in differences}
    )


@dataclass(frozen=True)
class Switches:
    """What the target branch's configuration leaves out of a review."""

    kinds: Collection[str]
    paths: Collection[str]
    """The changed files that its patterns match."""

    def findings_among(self, findings: Sequence[Finding], pieces: Sequence[Piece]) -> list[SetAside]:
        reasons = ((finding, self._reason_for(finding, pieces)) for finding in findings)
        return [SetAside(id=finding.id, reason=reason, finding=finding) for finding, reason in reasons if reason]

    def pieces_among(self, changes: Sequence[AccountEntry]) -> list[SetAside]:
        left_out = (entry for entry in changes if entry.is_in_doubt and entry.path in self.paths)
        return [SetAside(id=entry.id, reason="Its path is in `ignore_paths`.", piece=entry) for entry in left_out]

    def _reason_for(self, finding: Finding, pieces: Sequence[Piece]) -> str:
        if finding.kind in self.kinds:
            return "Its kind is in `ignore_kinds`."
        # Where it shows does not count: a failing test in such a path may have its cause anywhere.
        causes = {piece.path for piece in pieces_behind(finding, pieces)}
        return "Its path is in `ignore_paths`." if causes and causes <= set(self.paths) else ""
