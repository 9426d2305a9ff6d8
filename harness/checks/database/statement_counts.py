"""Statements a test on base and patch, so that a query that is now sent once for each row shows."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.checks.account import found_in
from harness.checks.context import CheckResult, Demonstration
from harness.checks.database.captures import Capture
from harness.checks.database.evidence import Evidence
from harness.checks.pairing.pair import Sighting
from harness.checks.pairing.traffic import Sent, Traffic
from harness.checks.runs import per_database
from harness.core.records import Check, Finding
from harness.core.text import counted, listed, one_line
from harness.languages.piece import Piece

NAME = "statement counts"
_LOOP = re.compile(r"(?i)\b(?:(?:async)?for(?:each)?|while|comprehension|(?:flat)?map|reduce)\b")


@dataclass(frozen=True)
class _Counted:
    test: str
    before: Sequence[Sent]
    after: Sequence[Sent]
    traffic: Traffic
    calls: int
    """Of changed functions. One more lookup in a function that is called ten times is no query for each row."""

    def __str__(self) -> str:
        return f"{self.test} {len(self.before)} → {len(self.after)}"

    @property
    def repeats(self) -> Iterator[list[Sent]]:
        """The runs of each query that the patch sends over and over, with other values each time."""
        old = Counter(each.sql.shape for each in self.before)
        new = Counter(each.sql.shape for each in self.after if each.sql.is_read)
        for shape, extra in (new - old).most_common():
            runs = [each for each in self.after if each.sql.shape == shape]
            until = self.traffic.calls_noted_until(self.test)
            noted = sum(run.received.time <= until for run in runs) / len(runs)
            if (
                extra * noted >= 2 * self.calls
                and len(self.after) > len(self.before)
                and len({run.sql.text for run in runs}) > 1
                and not _each_in_its_own_transaction(runs)
            ):
                yield runs


def _each_in_its_own_transaction(runs: Sequence[Sent]) -> bool:
    """As a lock is taken. Nothing could fetch those together."""
    return len({run.transaction for run in runs} - {None}) == len(runs)


@per_database
def check(evidence: Evidence) -> Iterator[CheckResult]:
    tests = [test for capture in evidence.captures for test in _counted(capture)]
    if not tests:
        return
    changed = sorted(
        (t for t in tests if len(t.before) != len(t.after)), key=lambda t: -abs(len(t.after) - len(t.before))
    )
    reached = (test for test in reversed(changed) if _may_be_the_patchs(evidence, test))
    found = (_finding(evidence, test, runs) for test in reached for runs in test.repeats)
    known = {piece.id for piece in evidence.senders if evidence.replays.has_found("n_plus_one", piece)}
    fixed = {piece.id for piece in evidence.senders if _sends_a_fixed_number(evidence, piece)}
    findings = {
        (each.subject, each.pieces): each
        for each in found
        if known.isdisjoint(each.pieces) and not fixed.issuperset(each.pieces)
    }
    same = f"as many on the patch as on the base, in {counted(len(tests), 'run')} of a test or case"
    figures = f"base → patch, in {listed(list(map(str, changed)), 3)}" if changed else same
    detail = f"SQL statements sent to the database, {figures}"
    detail += "" if findings else ". None was seen to be newly sent once for each row"
    check = Check(name=evidence.name(NAME), outcome="failed" if findings else "passed", detail=detail)
    fewer = changed and all(len(test.after) < len(test.before) for test in changed)
    shown = Demonstration("less work", f"fewer statements ({changed[0]})") if fewer else None
    yield CheckResult(check, list(findings.values()), demonstration=shown)


def _may_be_the_patchs(evidence: Evidence, test: _Counted) -> bool:
    """A test that calls none of the changed code may still get what an earlier one left running."""
    old = (piece for piece in evidence.senders if not (piece.is_new or piece.inert))
    return bool(test.traffic.calls_in(test.test)) or not all(
        any(code.function for code in piece.must_run) and not piece.model for piece in old
    )


def _sends_a_fixed_number(evidence: Evidence, piece: Piece) -> bool:
    """Replay multiplies the rows and not the arguments, so only code without a loop is cleared by it."""
    counts = [call.replay.query_counts for call in evidence.replays.calls if call.piece is piece]
    is_flat = counts and all(len({count.after - count.before for count in each}) == 1 for each in counts)
    return bool(is_flat) and not _LOOP.search(piece.after)


def _counted(capture: Capture) -> Iterator[_Counted]:
    """Only what ran to its end on both sides can be counted against each other."""
    before, after = capture.before, capture.after
    passed = before.passed & after.passed
    for test in after.queries:
        if test in before.queries and test in passed and (before.queries[test] or after.queries[test]):
            yield _Counted(test, before.queries[test], after.queries[test], after, max(1, after.outer_calls_in(test)))


def _finding(evidence: Evidence, test: _Counted, runs: Sequence[Sent]) -> Finding:
    behind = evidence.suspects(Sighting(test.traffic, runs[0], test.test))
    message = (
        f"One query is now sent {len(runs)} times in {test.test}, which goes from "
        f"{counted(len(test.before), 'statement')} to {len(test.after)}."
    )
    witness = "\n".join(f"{one_line(run.sql.text, 1000)};" for run in runs[:3])
    return found_in(behind, "n_plus_one", message, witness, runs[0].sql.pattern)
