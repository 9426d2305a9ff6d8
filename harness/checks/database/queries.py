"""Every changed query goes through `compare`, whether it stands in a file or an ORM built it.

A captured statement is compared with the values that it was sent with. An order that the base settles and the patch
leaves open is a finding here, though `compare` by itself only notes it. Where the patch changes the schema, both
statements run on the patched one if they can.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.checks.account import Examined, doubted
from harness.checks.context import QUERIES, CheckResult
from harness.checks.database.comparisons import COMPARE_BY_HAND, Comparisons
from harness.checks.database.evidence import Evidence
from harness.checks.pairing.changes import Heard, fragments, holds_all
from harness.checks.pairing.columns import differ_only_in
from harness.checks.pairing.models import DbtModels
from harness.checks.pairing.pair import Pair, Sighting, Unpaired
from harness.checks.pairing.static_pairs import pair_static
from harness.checks.runs import per_database
from harness.core.text import one_line
from harness.languages.piece import Piece

_NEAREST_MODELS = 3
"""Once a model's rows differ, those after it only show how far that goes."""


@per_database
def check(evidence: Evidence) -> Iterator[CheckResult]:
    comparisons, files = Comparisons(evidence), {file.path: file for file in evidence.context.production}
    written: list[tuple[Piece, Pair]] = []
    left: list[tuple[Piece, Unpaired]] = []
    models = DbtModels(evidence.context.change)
    for piece in (piece for piece in evidence.senders if piece.sql_before or piece.sql_after):
        if models.holds(piece):
            _compare_model(comparisons, models, piece)
            continue
        pairing = pair_static(files[piece.path], piece.sql_before, piece.sql_after)
        left += [(piece, each) for each in pairing.unpaired]
        for pair in (located(pair, evidence) for pair in pairing.pairs):
            if isinstance(cause := comparisons.compare(pair), str):
                left.append((piece, Unpaired(pair.after, cause.rstrip("."))))
            else:
                written.append((piece, pair))
    unfinished = {piece for piece, _ in left}
    left = [(piece, each) for piece, each in left if not _is_judged(evidence, piece)]
    for piece, pair in written:
        if not _is_overruled(comparisons, piece, pair):
            comparisons.record(pair, [piece], vouches=piece.only_sql and piece not in unfinished)
        if piece.only_sql:
            evidence.compared_texts |= {fragments(pair.before.text), fragments(pair.after.text)}

    columns = evidence.one_sided_columns
    sent = [pair for pair in evidence.captured.pairs if not differ_only_in(columns, pair.before, pair.after)]
    for pair in (pair for pair in sent if not _is_sent_pair_overruled(comparisons, pair)):
        for pieces in _causes(evidence, pair):
            if not any(piece in pieces and _covers(static, pair) for piece, static in written):
                # A changed statement shows what a changed default or setting does, if nothing else can be the cause.
                vouches = len(pieces) == 1 and pieces[0].kind in ("function", "value", "query")
                vouches |= _are_one_edit_to_querysets(pieces)
                comparisons.record(pair, pieces, vouches=vouches)

    heard = Heard(each.text for capture in evidence.captures for each in capture.after.sent)
    _account_for_unpaired(comparisons, left, sent, heard)
    _account_for_unsent(comparisons, [each for each in evidence.senders if not models.holds(each)], written, heard)
    yield comparisons.result(QUERIES, len(evidence.unpaired) + (0 if sent else len(left)))


def _are_one_edit_to_querysets(pieces: Sequence[Piece]) -> bool:
    """Several views may each hold the same queryset. New code counts with the old code that now uses it."""
    old = [piece for piece in pieces if not piece.is_new]
    is_one = len({(piece.before, piece.after) for piece in old}) <= 1
    return is_one and any(piece.model for piece in pieces) and all(piece.model for piece in old)


def _compare_model(comparisons: Comparisons, models: DbtModels, piece: Piece) -> None:
    """While a model gives the same rows and columns, so do those that read it."""
    evidence = comparisons.evidence
    own = located(models.pair(piece.path, piece), evidence)
    comparisons.record(own, [piece], vouches=True)
    evidence.compared_texts |= {fragments(each.text) for each in (*piece.sql_before, *piece.sql_after)}
    if not isinstance(found := comparisons.compare(own), str) and found.differs:
        downstream = models.downstream(piece)
        for pair in downstream if found.kinds == ["contract"] else downstream[:_NEAREST_MODELS]:
            comparisons.record(located(pair, evidence), [piece], vouches=False)


def _is_judged(evidence: Evidence, piece: Piece) -> bool:
    return evidence.replays.has_examined(piece) or evidence.replays.shows_a_difference(piece)


def _is_overruled(comparisons: Comparisons, piece: Piece, pair: Pair) -> bool:
    """Where only its SQL changed, other parameters than the replayed call's may still give other rows."""
    replays = comparisons.evidence.replays
    if replays.shows_a_difference(piece) or not (piece.only_sql or piece.only_sql_text):
        return _is_judged(comparisons.evidence, piece)
    found = comparisons.compare(pair)
    return replays.has_examined(piece) and (isinstance(found, str) or set(found.kinds) <= {"contract"})


def _is_sent_pair_overruled(comparisons: Comparisons, pair: Pair) -> bool:
    """Where the code around a template is unchanged, nothing makes up for the other rows that it now gives."""
    evidence = comparisons.evidence
    if not (pair.seen_after and evidence.is_overruled(pair.seen_after)):
        return False
    senders = evidence.sent_by(pair.seen_after)
    if not senders or any(map(evidence.replays.shows_a_difference, senders)):
        return True
    return not all(each.only_sql_text for each in senders) or _is_overruled(comparisons, senders[0], pair)


def _account_for_unpaired(
    comparisons: Comparisons, left: Sequence[tuple[Piece, Unpaired]], sent: Sequence[Pair], heard: Heard
) -> None:
    """What the files could not pair, the log may have."""
    for piece, each in left:
        text = fragments(each.sql.text)
        if any(holds_all((pair.before if each.only_in == "base" else pair.after).text, text) for pair in sent):
            continue
        if each.only_in == "patch" and piece.is_new and heard.has(text):
            comparisons.claims.append(Examined(piece, "The tests sent it."))
        elif not each.only_in or (piece.kind == "query" and not piece.is_new):
            reason = f"`{one_line(each.sql.text, 80)}` was not compared with the base's: {each.reason}."
            comparisons.claims += doubted([piece], reason, COMPARE_BY_HAND)


def _account_for_unsent(
    comparisons: Comparisons, senders: Sequence[Piece], written: Sequence[tuple[Piece, Pair]], heard: Heard
) -> None:
    """SQL that neither `compare` nor a test ran. A test that mocks the database reaches its line all the same."""
    evidence = comparisons.evidence
    for piece in (piece for piece in senders if not _is_judged(evidence, piece)):
        compared = {pair.after.text for own, pair in written if own is piece}
        old = {fragments(each.text) for each in piece.sql_before}
        for each in piece.sql_after if not (piece.kind == "query" and piece.blind_spot) else ():
            if each.text not in compared and (text := fragments(each.text)) and text not in old and not heard.has(text):
                reason = f"No test sent `{one_line(each.text, 80)}` to the database."
                comparisons.claims += doubted([piece], reason, "Add a test that sends it.")
                break


def _causes(evidence: Evidence, pair: Pair) -> list[list[Piece]]:
    """The pieces behind each place that sends the pair. The same edit may have been made in several."""
    assert pair.seen_before and pair.seen_after
    old, new = pair.seen_before.sent.sql.shape, pair.seen_after.sent.sql.shape
    sightings = [pair.seen_after]
    for capture in evidence.captures if old != new else ():
        for test, sent in capture.after.queries.items():
            if any(each.sql.shape == old for each in capture.before.queries.get(test, ())):
                sightings += [Sighting(capture.after, each, test) for each in sent if each.sql.shape == new]
    groups = {frozenset(pieces): pieces for pieces in map(evidence.suspects, sightings)}
    narrowest = [pieces for group, pieces in groups.items() if not any(other < group for other in groups)]
    return sorted(narrowest, key=lambda pieces: (pieces[0].path, pieces[0].name))


def _covers(static: Pair, captured: Pair) -> bool:
    """Whether the captured pair is the static one, with values filled in."""
    sides = ((static.before, captured.before), (static.after, captured.after))
    return all(holds_all(b.text, fragments(a.text)) for a, b in sides)


def located(pair: Pair, evidence: Evidence) -> Pair:
    """A query from a file ran on some database, whose tables a test may have made."""
    pieces = fragments(pair.after.text)
    for traffic in (capture.after for capture in evidence.captures):
        queries = [each for sent in traffic.queries.values() for each in sent]
        own = next((each for each in queries if holds_all(each.text, pieces)), None)
        if sent := own or next((each for each in queries if each.sql.relations & pair.after.relations), None):
            return replace(pair, seen_after=Sighting(traffic, sent))
    return pair
