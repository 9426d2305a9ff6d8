"""The account of a change: what the checks said of each piece, and the state in which that leaves it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass

from harness.core.details import Details
from harness.core.kinds import FindingKind
from harness.core.records import AccountEntry, Finding, PieceState
from harness.core.text import counted, listed
from harness.languages.piece import Piece, UnexaminedReason, digest

BY_HAND = "Check it by hand."
_NOT_LOOKED_AT = UnexaminedReason("No check examined it.", "Add a test that runs it.")
_MAY_BE_TO_BLAME = UnexaminedReason("Something fails on the patch, and this may be why.", "Mend the findings.")


@dataclass(frozen=True)
class Examined:
    """A check vouches for the piece, unless another doubts it."""

    piece: Piece
    how: str
    question: str = ""
    """Which of the piece's open questions this answers."""


class Unrelated(Examined):
    """A check has seen that the piece makes no difference to any database."""


@dataclass(frozen=True)
class Unexamined:
    """A check could not see something that the piece does, whatever other checks saw."""

    piece: Piece
    doubt: UnexaminedReason
    until: str = ""
    """An open question. The doubt lapses when a check answers it."""


Claim = Examined | Unexamined


def doubted(pieces: Iterable[Piece], reason: str, remedy: str, *, is_up_to_the_writer: bool = True) -> list[Claim]:
    return [Unexamined(piece, UnexaminedReason(reason, remedy, is_up_to_the_writer)) for piece in pieces]


def found_in(
    pieces: Sequence[Piece], kind: FindingKind, message: str, witness: str, subject: str, details: Details | None = None
) -> Finding:
    """A finding that any of the pieces may have caused. It is placed at the first."""
    place, ids = pieces[0], tuple(sorted(piece.id for piece in pieces))
    finding = Finding(kind=kind, path=place.path, line=place.line, message=message, witness=witness, details=details)
    return finding.model_copy(update={"subject": subject, "pieces": ids})


def account_for(
    pieces: Sequence[Piece], claims: Sequence[Claim], findings: Sequence[Finding], is_lifted: Callable[[Finding], bool]
) -> list[AccountEntry]:
    """A claim may bring a piece of its own, such as an object that a migration was seen to change."""
    said: dict[str, list[Claim]] = defaultdict(list)
    for claim in claims:
        said[claim.piece.id].append(claim)
    found: dict[str, list[Finding]] = defaultdict(list)
    is_failing = False
    every = list({piece.id: piece for piece in (*pieces, *(claim.piece for claim in claims))}.values())
    for finding in findings:
        behind = pieces_behind(finding, every if finding.pieces else pieces)
        if finding.policy.names_no_cause and len(behind) > 1:
            is_failing |= not is_lifted(finding)
            continue
        for piece in behind:
            found[piece.id].append(finding)
    entries = [_entry(piece, said[piece.id], found[piece.id], is_lifted, is_failing=is_failing) for piece in every]
    return sorted(entries, key=lambda entry: (entry.path, entry.line or 0, entry.name))


def _entry(
    piece: Piece,
    claims: Sequence[Claim],
    findings: Sequence[Finding],
    is_lifted: Callable[[Finding], bool],
    *,
    is_failing: bool,
) -> AccountEntry:
    def entry(state: PieceState, reason: str, remedy: str = "") -> AccountEntry:
        return AccountEntry(
            path=piece.path, name=piece.name, state=state, reason=reason, id=piece.id, line=piece.line, remedy=remedy
        )

    ways = list(dict.fromkeys(claim.how for claim in claims if isinstance(claim, Examined)))
    answered = {claim.question for claim in claims if isinstance(claim, Examined) and claim.question}
    doubts = list(dict.fromkeys(c.doubt for c in claims if isinstance(c, Unexamined) and c.until not in answered))
    if not (ways or doubts or piece.unrelated or piece.inert):
        doubts = [piece.blind_spot or _NOT_LOOKED_AT]
    reasons, remedies = _reasons(doubts), _joined(each.remedy for each in doubts)
    has = f"It has {counted(len(findings), 'finding')}: {listed(sorted({each.kind for each in findings}))}."
    # Accepting a finding must not pass off what was never looked at beside it.
    if not all(map(is_lifted, findings)) or (findings and not doubts):
        return entry("differs", f"{has} {reasons}".strip(), remedies)
    if doubts:
        return entry("unexamined", reasons, remedies)
    shown_unrelated = next((claim.how for claim in claims if isinstance(claim, Unrelated)), "")
    if reason := piece.unrelated or shown_unrelated or ("" if is_failing else piece.inert):
        return entry("unrelated", reason)
    if is_failing:
        return entry("unexamined", _MAY_BE_TO_BLAME.reason, _MAY_BE_TO_BLAME.remedy)
    return entry("new" if piece.is_new else "same", _joined(ways))


def _reasons(doubts: Sequence[UnexaminedReason]) -> str:
    """Doubts with one remedy are mostly one doubt about several statements, so the first stands for the rest."""
    alike: dict[str, list[str]] = defaultdict(list)
    for doubt in doubts:
        alike[doubt.remedy].append(doubt.reason)
    return " ".join(first + (f" ({len(rest)} more like it.)" if rest else "") for first, *rest in alike.values())


def _joined(sentences: Iterable[str]) -> str:
    return " ".join(dict.fromkeys(sentences))


def pieces_behind(finding: Finding, pieces: Sequence[Piece]) -> list[Piece]:
    """Those that its check names, or else the one at its place, or else all that could be the cause."""
    if finding.pieces:
        return [piece for piece in pieces if piece.id in finding.pieces]
    in_file = [piece for piece in pieces if piece.path == finding.path]
    if finding.policy.names_no_cause:
        return [piece for piece in pieces if not piece.unrelated] or in_file
    return [piece for piece in in_file if piece.holds(finding.path, finding.line)] or in_file


def identified(findings: Sequence[Finding], pieces: Sequence[Piece], taken: Set[str] = frozenset()) -> list[Finding]:
    """Each with its id, which depends on what was found and on the code behind it, and on nothing else."""
    ids, result = set(taken), []
    for finding in findings:
        code = sorted(_code_behind(finding, pieces))
        key = digest(finding.kind, finding.path or "", finding.subject or finding.message, *code)
        while key in ids:  # Two findings may be about the same thing, such as two lost columns of one statement.
            key = digest(key)
        ids.add(key)
        result.append(finding.model_copy(update={"id": key}))
    return result


def _code_behind(finding: Finding, pieces: Sequence[Piece]) -> set[str]:
    """The ids of the pieces with which a decision on the finding lapses."""
    if finding.kind == "weakened_test":  # A file of tests is one piece. The subject holds the one test in question.
        return set()
    behind = pieces_behind(finding, pieces) or [piece for piece in pieces if not piece.unrelated]
    # A failing test is the other half of its finding.
    failing = [piece for piece in pieces if piece.path == finding.path] if finding.policy.names_no_cause else []
    return {*finding.pieces, *(piece.id for piece in (*behind, *failing))}
