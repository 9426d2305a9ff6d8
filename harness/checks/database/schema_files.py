"""Accounts for edits to the files that a schema is built from."""

from collections.abc import Iterator, Mapping, Sequence

from harness.checks.account import BY_HAND, Claim, Examined, Unexamined, doubted
from harness.checks.context import CheckResult
from harness.checks.database.evidence import Evidence
from harness.checks.database.schema_effects import SchemaChange, names
from harness.checks.runs import per_database
from harness.dialects.objects import ObjectChange
from harness.languages.piece import Piece, UnexaminedReason
from harness.languages.sql_files import sql_code
from harness.sql.script import Statement


@per_database
def check(evidence: Evidence) -> Iterator[CheckResult]:
    if not (pieces := [piece for piece in evidence.pieces if piece.kind == "schema"]):
        return
    change, schemas = evidence.context.change, evidence.schemas
    edits = {piece: _edits(piece) for piece in pieces}
    claims: list[Claim] = [
        Examined(piece, "Both versions were loaded, and their catalogs compared.") for piece in pieces
    ]
    # Where migrations make the same change as the file, they have answered for it.
    answered = {each for migrated in evidence.schema_changes for each in migrated.changes}
    for engine in evidence.prepared.project.engines:
        before, after = (schemas.database(tree, engine) for tree in (change.base, change.patched))
        for omission in sorted({*before.omissions()} ^ {*after.omissions()}):
            claims += doubted(pieces, omission, BY_HAND)
        built = SchemaChange(before.catalog(), after.catalog(), is_rehearsed=False)
        evidence.schema_changes.append(built)
        unseen = [each for each in built.unseen(evidence.compared_definitions) if each[0] not in answered]
        claims += [object_claim(each, doubt, edits) for each, doubt in unseen]
        for piece, statements in edits.items():
            claims += [Unexamined(piece, doubt) for _, doubt in list(built.unseen_statements(statements))[:1]]
    yield CheckResult(claims=claims)


def _edits(piece: Piece) -> list[Statement]:
    """The statements that are added, and then those that are removed."""
    old, new = ({sql_code(each.text): each for each in side} for side in (piece.sql_before, piece.sql_after))
    texts = [*(new[code] for code in new if code not in old), *(old[code] for code in old if code not in new)]
    return [Statement(each.text, each.line) for each in texts]


def object_claim(
    change: ObjectChange, doubt: UnexaminedReason, statements: Mapping[Piece, Sequence[Statement]]
) -> Claim:
    """The object is a piece of its own, placed at the statement that names it best."""
    subject = change.subject
    candidates = [(piece, each) for piece, own in statements.items() for each in own]
    piece, statement = max(candidates, key=lambda c: names(c[1].text, subject), default=(next(iter(statements)), None))
    line = statement.line if statement and piece.path.endswith(".sql") else None
    before, after = (f"{each.kind} {each.definition}" if each else "" for each in (change.before, change.after))
    return Unexamined(Piece(piece.path, str(subject), "schema", before, after, line=line), doubt)
