"""The constraints that something stays as it is, where replay showed that it does.

A model decides that a constraint says so. All of the patch's code must have been replayed, and its calls searched to
the end. Results are then kept if nothing differed and nothing was left out as chance. The number of queries is kept if
the patch sends no more on multiplied rows, and atomicity if failing each write leaves no new half-done work.
"""

from collections.abc import Iterator, Sequence

from harness.checks.context import CheckResult
from harness.checks.replay.calls import lines_of
from harness.checks.replay.replays import ReplayedCall, Replays
from harness.checks.runs import Runs
from harness.core.details import CallDetails
from harness.core.kinds import POLICIES
from harness.core.ledger import Keeps
from harness.core.records import Finding
from harness.core.text import counted, listed
from harness.evidence.replay.hazards import MOST_WRITES
from harness.languages.piece import Piece


def check(runs: Runs) -> Iterator[CheckResult]:
    context = runs.context
    replays = Replays([call for each in map(runs.replays, runs.suites) if each for call in each.calls])
    # Any changed code that was not replayed may be what the constraint's own code calls.
    code = [piece for piece in context.code if not piece.inert]
    if all(replays.has_examined(piece) and not piece.blind_spot for piece in code):
        entries = context.ledger.entries
        shown = {e: _evidence(e.keeps, replays.calls, code, runs.findings) for e in entries if e.keeps}
        yield CheckResult(kept={entry: evidence for entry, evidence in shown.items() if evidence})


def _evidence(keeps: Keeps, calls: Sequence[ReplayedCall], code: Sequence[Piece], findings: Sequence[Finding]) -> str:
    """What ran, or nothing if that does not show it. A finding speaks against it even if a model lifts it."""
    if keeps.functions:
        if not all(any(_runs(call, name, code) for call in calls) for name in keeps.functions):
            return ""
        calls = [call for call in calls if any(_runs(call, name, code) for name in keeps.functions)]
        code = [piece for piece in code if any(_has_run(call, piece) for call in calls)]
    seen = [call.replay for call in calls]
    if not (code and all(map(Replays(list(calls)).has_examined, code)) and all(each.complete for each in seen)):
        return ""
    kinds = {witness.kind for each in seen for witness in each.witnesses}
    kinds |= {finding.kind for finding in findings if not isinstance(finding.details, CallDetails)}
    subject = f"replay of {listed(list(dict.fromkeys(each.call for each in seen)), 3)}"
    if keeps.what == "results":
        differs = any(POLICIES[kind].level == "change" for kind in kinds) or kinds & {"race", "atomicity"}
        data_sets = counted(sum(each.data_sets for each in seen), "data set")
        # A caveat names what was left out of the comparison.
        return "" if differs or any(each.caveats for each in seen) else f"{subject}: no difference on {data_sets}"
    if keeps.what == "atomicity":
        failed = sum(each.failed_writes for each in seen)
        tried = f"{counted(failed, 'failed write')}, up to the first {MOST_WRITES} of a call,"
        return f"{subject}: {tried} left no new half-done work" if failed and "atomicity" not in kinds else ""
    counts = [count for each in seen for count in each.query_counts]
    lines = {line for count in counts for line in count.lines}
    is_counted = counts and all(not lines.isdisjoint(lines_of([each])) for piece in code for each in piece.must_run)
    if not is_counted or "n_plus_one" in kinds or any(count.after > count.before for count in counts):
        return ""
    return f"{subject}: no more queries than the base, on a few rows and on many"


def _runs(call: ReplayedCall, name: str, code: Sequence[Piece]) -> bool:
    """Whether the named function is the call's entry, or a changed function that it ran."""
    entry = (call.call.instead or call.call.entry).replace(":", ".")
    names = [entry, *(piece.name for piece in code if piece.kind == "function" and _has_run(call, piece))]
    return any(f".{each}".endswith(f".{name}") for each in names)


def _has_run(call: ReplayedCall, piece: Piece) -> bool:
    return not lines_of(piece.must_run).isdisjoint(call.replay.lines)
