"""Cuts the change to a `schema.prisma` into its columns, keys and enums."""

from collections.abc import Iterator
from dataclasses import replace

from harness.languages.piece import Piece, UnexaminedReason
from harness.languages.references import References
from harness.migrations.prisma_schema import Block, Member, blocks_in
from harness.workspace.change import FileChange

SUFFIX = ".prisma"

_CONFIGURES = UnexaminedReason("It configures Prisma, and no check follows what that changes.", "Check it by hand.")
_NO_COLUMN = "It only names the other side of a relation, which has no column."


def model_pieces(file: FileChange, references: References) -> list[Piece]:
    texts = [file.before, *(text for path, text in references.texts.items() if path.endswith(SUFFIX))]
    blocks = [block for text in texts for block in blocks_in(text) if block.kind in ("model", "view")]
    # Two lists that point at each other stand for a table of pairs. Only a side with `fields` tells that it is not so.
    pointing = {(each.type, block.name, each.relation) for block in blocks for each in block.fields if each.key_fields}
    old, new = (
        {piece.name: piece for piece in _parts(file.path, text, pointing)} for text in (file.before, file.after)
    )
    pieces = []
    for name, piece in (old | new).items():
        was, now = old.get(name), new.get(name)
        keys = (was.keys_on if was else frozenset()) ^ (now.keys_on if now else frozenset())
        piece = replace(
            piece, before=was.after if was else "", after=now.after if now else "", line=now.line if now else None
        )
        keyed = frozenset(column for key in keys for column in key.split()[1:])
        pieces.append(replace(piece, keys_on=keyed, unrelated="" if was else piece.unrelated))
    return pieces


def _parts(path: str, text: str, pointing: set[tuple[str, str, str]]) -> Iterator[Piece]:
    """In `keys_on`, each key is one text: its kind and then its columns."""
    for block in blocks_in(text):
        own = block.attributes if block.kind == "model" else block.members
        code = " ".join([block.kind, *(each.code for each in own)])
        whole = Piece(path, block.name, "column", "", code, line=block.line, declares=block.in_database)
        if block.kind not in ("model", "enum"):
            yield replace(whole, kind="other", blind_spot=_CONFIGURES)
            continue
        yield replace(whole, keys_on=frozenset(_key(block, each) for each in block.attributes))
        for each in block.fields if block.kind == "model" else ():
            is_other_side = (block.name, each.type, each.relation) in pointing and not each.key_fields
            yield Piece(
                path,
                f"{block.name}.{each.name}",
                "column",
                "",
                each.code,
                line=each.line,
                unrelated=_NO_COLUMN if is_other_side else "",
                declares=next(iter(block.columns_of(each.key_fields)), each.in_database),
            )


def _key(block: Block, attribute: Member) -> str:
    return " ".join([attribute.code.replace(" ", ""), *block.columns_of(attribute.key_fields)])
