"""Calls the base's and the patch's code on the same rows, and reports what they do differently."""

from collections.abc import Iterator, Sequence

from harness.checks.account import Claim, Examined, doubted, found_in
from harness.checks.context import MORE_TIME, CheckResult
from harness.checks.replay.calls import lines_of
from harness.checks.replay.consequence import consequence
from harness.checks.replay.replays import ReplayedCall, Replays
from harness.checks.runs import Runs
from harness.core.details import CallDetails
from harness.core.records import Check, Finding
from harness.core.replay import CallWitness
from harness.core.text import counted, listed, one_line
from harness.languages.piece import Piece

NAME = "replay"
_LOST_LOCK = "It no longer locks the rows that it reads, and what it does may depend on them."
_HIDDEN_TRANSACTION = "It seems to lose a transaction, which does not show within the one that its test hands it."


def check(runs: Runs) -> Iterator[CheckResult]:
    for suite in runs.suites:
        if replays := runs.replays(suite):
            yield _result(runs.context.label(NAME, suite), replays, runs.context.code_of(suite))


def _result(name: str, replays: Replays, pieces: Sequence[Piece]) -> CheckResult:
    found = (_finding(call, witness, pieces) for call in replays.calls for witness in call.replay.witnesses)
    findings = list({(each.kind, each.pieces): each for each in reversed(list(found))}.values())[::-1]
    examined = [piece for piece in pieces if replays.has_examined(piece)]
    claims: list[Claim] = [
        Examined(piece, "Its calls were replayed on both sides.") for piece in examined if not piece.blind_spot
    ]
    claims += doubted(
        replays.ran_out_of_time, "Time ended the replay of its calls.", MORE_TIME, is_up_to_the_writer=False
    )
    for piece, test in replays.told_apart_by.items() if not findings else ():
        reason = f"Its query changes and {test} fails on the base's code, but replay did not find the rows that differ."
        claims += doubted([piece], reason, "Read that test to see what changes.") if piece in examined else []
    for piece in replays.undecided:
        reason = (
            f"Only one side asks `{one_line(piece.lone_condition, 80)}`, and no call was seen in which that decides."
        )
        claims += doubted([piece], reason, "Add a test in which it does.")
    gaps = []
    for piece, seen in ((call.piece, call.replay) for call in replays.calls):
        gaps += [
            f"On replaying `{seen.call}`: {gap}" for gap in (seen.caveats if replays.has_entered(piece) else seen.gaps)
        ]
        gaps += [f"`{seen.call}` was not raced: {seen.unraced}."] if seen.unraced else []
        if seen.loses_a_lock and not any(witness.kind == "race" for witness in seen.witnesses):
            claims += doubted(
                [piece], _LOST_LOCK, "Try the other transactions that write those rows with `querywright race`."
            )
        if seen.hides_transactions and piece.before.lower().count("transact") > piece.after.lower().count("transact"):
            claims += doubted([piece], _HIDDEN_TRANSACTION, "Add a test that calls it outside any transaction.")
    unreplayed = {piece: cause for piece, cause in replays.obstacles.items() if not replays.has_entered(piece)}
    gaps += [f"{piece.label} could not be replayed: {cause}." for piece, cause in unreplayed.items()]
    if not (calls := [call.replay for call in replays.calls if call.replay.uses_the_database or call.replay.witnesses]):
        return CheckResult(gaps=gaps, claims=claims)
    effort = [counted(sum(each.data_sets for each in calls), "data set")]
    effort += [counted(n, "failed write") for n in [sum(each.failed_writes for each in calls)] if n]
    effort += [f"{counted(n, 'schedule')} of two calls at once" for n in [sum(each.schedules for each in calls)] if n]
    outcome = counted(len(findings), "difference") if findings else "no difference found"
    called = listed(list(dict.fromkeys(each.call for each in calls)), 3)
    detail = f"{called} on both sides, with {', '.join(effort)}: {outcome}"
    ran = Check(name=name, outcome="failed" if findings else "passed", detail=detail)
    return CheckResult(ran, findings, list(dict.fromkeys(gaps)), claims=claims, replayed=examined)


def _finding(call: ReplayedCall, witness: CallWitness, pieces: Sequence[Piece]) -> Finding:
    ran = [piece for piece in pieces if not lines_of(piece.must_run).isdisjoint(witness.lines)]
    behind = list(dict.fromkeys([call.piece, *ran] if call.piece in ran or not ran else ran))
    subject = (
        f"{call.call.view or call.call.instead or call.call.entry.partition('@')[0]} {witness.aspect.partition('.')[0]}"
    )
    return found_in(behind, witness.kind, consequence(witness), witness.sql, subject, CallDetails(witness=witness))
