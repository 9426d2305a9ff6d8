"""Accounts for what comparing pairs of queries leaves out: one-sided statements, other values, transactions."""

from collections.abc import Iterator

from harness.checks.account import BY_HAND, Claim, doubted, found_in
from harness.checks.context import MORE_TIME, CheckResult
from harness.checks.database.captures import Capture
from harness.checks.database.evidence import Evidence
from harness.checks.pairing.changed_values import changed_values
from harness.checks.pairing.changes import fragments, holds_all
from harness.checks.pairing.columns import differ_only_in
from harness.checks.pairing.pair import Sighting, Unpaired
from harness.checks.pairing.sessions import lost_protection, other_statements
from harness.checks.pairing.traffic import MOST_STATEMENTS
from harness.checks.runs import per_database
from harness.core.records import Check, Finding
from harness.core.text import counted, listed, one_line
from harness.languages.piece import Piece
from harness.sql.parse import Unparsed

NAME = "statements sent"
_KEEP_THE_TRANSACTION = "Keep the transaction, or make sure by hand that nothing counts on it."
_KEEP_IT_APART = "Leave that statement as it was, or try both versions with `querywright compare`."


@per_database
def check(evidence: Evidence) -> Iterator[CheckResult]:
    if not (pieces := [piece for piece in evidence.senders if piece.must_run or piece.must_run_on_base]):
        return
    claims = list(
        _unobserved(
            evidence, [piece for piece in pieces if not (piece.only_sql or evidence.replays.has_examined(piece))]
        )
    )
    findings: dict[tuple[object, ...], Finding] = {}
    for each in evidence.unpaired:
        assert each.seen
        on_base = each.only_in == "base"
        if _was_compared_as_written(evidence, each.seen, on_base=on_base) or _is_accounted_for(evidence, each):
            continue
        if _is_a_new_migrations(evidence, each.seen):
            continue
        behind = evidence.sent_by(each.seen, on_base=on_base)
        if each.only_in and behind and not each.sql.is_read and not _counterparts(evidence, each):
            finding = _finding(each, behind)
            findings.setdefault((finding.subject, behind[0]), finding)
        else:
            reason = f"`{one_line(each.sql.without_values, 120)}` was not compared: {each.reason}."
            claims += doubted(evidence.suspects(each.seen, on_base=on_base), reason, _KEEP_IT_APART)
    for finding in _other_values(evidence):
        findings.setdefault((finding.subject, finding.pieces), finding)
    claims += [claim for capture in evidence.captures for claim in _around_the_queries(evidence, capture)]
    check = Check(name=evidence.name(NAME), outcome="failed", detail=counted(len(findings), "difference"))
    yield CheckResult(check if findings else None, list(findings.values()), claims=claims)


def _other_values(evidence: Evidence) -> Iterator[Finding]:
    """Those that `compare` was not given, because no changed constant explains them."""
    compared = {pair.after.shape for pair in evidence.captured.pairs}

    def matters(seen: Sighting) -> bool:
        # What a test sends after a call only follows from what the call returned, unless it is a delayed write.
        if seen.sent.sql.shape in compared or not (seen.calls or seen.sent.sql.kind in ("update", "delete")):
            return False
        return not (evidence.is_overruled(seen) or _was_compared_as_written(evidence, seen))

    for capture in evidence.captures:
        for each in changed_values(capture.before, capture.after, capture.base_again, matters):
            old, new = each.before.sent.sql, each.after.sent.sql
            behind, tables = evidence.suspects(each.after), listed(sorted(new.relations))
            what = f"another value for `{each.column}`" if each.column else "another value"
            message = f"In {each.after.test}, the code sends {what} to {tables}."
            witness = f"-- before\n{one_line(old.text, 2000)};\n-- after\n{one_line(new.text, 2000)};"
            yield found_in(behind, "values", message, witness, f"{each.column} {new.pattern}")


def _was_compared_as_written(evidence: Evidence, seen: Sighting, *, on_base: bool = False) -> bool:
    """That was with any values, so it does not matter whether the log's statements can be paired."""
    is_only_sql = all(piece.only_sql for piece in evidence.sent_by(seen, on_base=on_base))
    return is_only_sql and any(holds_all(seen.sent.text, text) for text in evidence.compared_texts)


def _is_a_new_migrations(evidence: Evidence, seen: Sighting) -> bool:
    """Tests that migrate by themselves send its statements too, which its rehearsal accounts for."""
    new = (piece for piece in evidence.pieces if piece.kind == "migration" and piece.is_new)
    texts = (fragments(each.text) for piece in new for each in piece.sql_after)
    return not seen.calls and any(holds_all(seen.sent.text, text) for text in texts if text)


def _unobserved(evidence: Evidence, pieces: list[Piece]) -> Iterator[Claim]:
    """Pieces whose lines may have run, with no record of what they sent on both sides."""
    captures = evidence.captures
    # The tests are captured only if the suite used the database. Those that reach a plain helper need not.
    if len(captures) == len(evidence.cases) and not any(capture.after.sent for capture in captures):
        if evidence.prepared.project.test or evidence.cases:
            remedy = "See with `querywright doctor` which database they are given."
            reason = "The tests sent no statement to the database."
            for piece in pieces:  # The writer can add a test that sends its SQL. Without any, the setup is in question.
                yield from doubted([piece], reason, remedy, is_up_to_the_writer=bool(piece.sql_after))
    elif not all(capture.is_whole for capture in captures):
        yield from doubted(pieces, "Time ended the tests that reach it before both sides had run.", MORE_TIME)
    elif any(side.cut_off for capture in captures for side in (capture.before, capture.after)):
        reason = f"The tests that reach it send more than the limit of {MOST_STATEMENTS:,} statements."
        yield from doubted(pieces, reason, BY_HAND)
    else:
        ran_before, ran_after = (
            {
                piece
                for traffic in (capture.before if on_base else capture.after for capture in captures)
                for call in {(span.path, span.line, span.name): span for span in traffic.spans}.values()
                for piece in evidence.called(call, on_base=on_base)
            }
            for on_base in (True, False)
        )
        one_sided = [piece for piece in pieces if piece.kind == "function" and not piece.is_new]
        one_sided = [piece for piece in one_sided if piece in ran_after and piece not in ran_before]
        one_sided = [piece for piece in one_sided if not evidence.replays.shows_a_difference(piece)]
        reason = "No test ran the base's version of it, so nothing was compared."
        yield from doubted(one_sided, reason, "Add a test that calls it in a way that the base understands too.")


def _is_accounted_for(evidence: Evidence, each: Unpaired) -> bool:
    seen, on_base = each.seen, each.only_in == "base"
    assert seen
    if not each.only_in:
        return False
    counterparts = _counterparts(evidence, each)
    if any(differ_only_in(evidence.one_sided_columns, each.sql, other.sql) for other in counterparts):
        return True
    capture = next(c for c in evidence.captures if seen.traffic is (c.before if on_base else c.after))
    other_side = capture.after if on_base else capture.before
    calls = other_side.calls_in(seen.test)
    ran_there = {piece for call in calls for piece in evidence.called(call, on_base=not on_base)}
    senders = [piece for piece in evidence.sent_by(seen, on_base=on_base) if not piece.is_new]
    is_unreached = all(piece.kind == "function" and piece not in ran_there for piece in senders)
    if seen.test not in other_side.passed and is_unreached and not (on_base and senders):
        return True  # The test is new, or stopped early on the other side.
    if not each.sql.is_read or (on_base and (each.sql.locks or counterparts)):
        return False
    if seen.test not in seen.traffic.passed:
        return True  # The test fails on that side, so the reads on its way there are not missed.
    # One more read changes no row. One fewer is harmless where its tables are still read, as when a join replaces it.
    still_read = {
        table for sent in other_side.queries.get(seen.test, ()) if sent.sql.is_read for table in sent.sql.relations
    }
    return not on_base or each.sql.relations <= still_read


def _counterparts(evidence: Evidence, each: Unpaired) -> list[Unpaired]:
    """What only the other side sends to the same tables in that test, and so may be the same thing rewritten."""
    assert each.seen
    return [
        other
        for other in evidence.unpaired_by_test[each.seen.test]
        if other.only_in not in (None, each.only_in) and other.sql.is_read == each.sql.is_read
        if other.sql.relations & each.sql.relations and other.sql.pattern not in evidence.added_reads
    ]


def _finding(each: Unpaired, behind: list[Piece]) -> Finding:
    assert each.seen
    tables, how = listed(sorted(each.sql.writes)), "now makes" if each.only_in == "patch" else "no longer makes"
    message = f"In {each.seen.test}, the code {how} this write to {tables}."
    return found_in(
        behind, "values", message, f"{one_line(each.sql.text, 2000)};", f"{each.only_in} {each.sql.kind} {tables}"
    )


def _around_the_queries(evidence: Evidence, capture: Capture) -> Iterator[Claim]:
    before, after = capture.before, capture.after
    for test in (test for test in after.by_test if test in before.by_test and not after.is_threaded(test)):
        for sent, loss in lost_protection(before.by_test[test], after.by_test[test], is_whole=test in after.passed):
            reason = f"{loss}, and no check looks at what a failure or another writer then leaves."
            if not evidence.is_overruled(seen := Sighting(after, sent, test)):
                yield from doubted(evidence.suspects(seen), reason, _KEEP_THE_TRANSACTION)
    for on_base, side, other in ((True, before, after), (False, after, before)):
        for seen in other_statements(side, other, is_gain=not on_base):
            if seen.sent.text in evidence.compared_ddl or _is_a_new_migrations(evidence, seen):
                continue
            if seen.test in other.passed or not all(piece.is_new for piece in evidence.sent_by(seen, on_base=on_base)):
                sql, how = seen.sent.sql, "no longer sends" if on_base else "now sends"
                shown = one_line(sql.without_values, 80)
                reason = f"It {how} `{shown}`, and no check looks at what that does."
                if isinstance(sql, Unparsed):
                    reason = f"It sends `{shown}`, which cannot be parsed, because {sql.reason}."
                yield from doubted(evidence.suspects(seen, on_base=on_base), reason, BY_HAND)
