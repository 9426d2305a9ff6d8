"""A few of the many tests that reach a change, which between them show all that it was seen to do.

All of them have run on the patch. Only the sample runs again on both sides, to have its statements compared.
"""

from collections import defaultdict
from collections.abc import Sequence

from harness.checks.pairing.traffic import Traffic
from harness.checks.suite.observe import Observed
from harness.checks.suite.reach_map import covering
from harness.languages.piece import Piece

FEW_TESTS = 40
_FOR_THEIR_STATEMENTS = 20
_BUSIEST = 5


def sample_of(tests: Sequence[str], after: Observed, before: Observed | None, pieces: Sequence[Piece]) -> set[str]:
    """`before` is the base's own run. Each statement that a test gains or loses since that is in the sample."""
    changed = {(code.path, line) for piece in pieces for code in piece.must_run for line in code.lines}
    needed: dict[str, set[object]] = defaultdict(set)
    for note in (note for note in after.entries if (note.path, note.line) in changed):
        needed[note.test].add((note.path, note.line, note.is_request))
    known = before.map.sent if before else {}
    for test in tests:
        old, new = set(known.get(test, ())), set(after.map.sent.get(test, ()))
        needed[test] |= {(key, key in new) for key in (old ^ new if old else ())}
        if before and before.outcome(test) != after.outcome(test) and test in known:
            needed[test].add(test)
    traffic = after.traffic or Traffic()
    in_calls = {test: [each for call in traffic.calls_in(test) for each in traffic.during(call)] for test in tests}
    varied = covering({test: {each.sql.pattern for each in sent} for test, sent in in_calls.items()})
    # A query for each row shows where there are most rows.
    busiest = sorted(tests, key=lambda test: -len(in_calls[test]))
    return {*covering({test: needed[test] for test in tests}), *varied[:_FOR_THEIR_STATEMENTS], *busiest[:_BUSIEST]}
