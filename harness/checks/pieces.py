"""Cuts a change into pieces, and sets apart those that cannot concern the database."""

import difflib
import functools
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from harness.checks.dependencies import is_manifest
from harness.checks.unrelated_files import is_for_people, why_unrelated
from harness.languages import prisma_models
from harness.languages.piece import Piece, UnexaminedReason, digest
from harness.languages.references import References
from harness.languages.registry import is_program, languages, reader_of
from harness.languages.sql_files import query_pieces, whole_sql_file
from harness.languages.templates import is_template, template_piece
from harness.migrations.trees import is_migration
from harness.project.testing import belongs_to_tests, holds_tests, in_test_folder
from harness.workspace.change import Change, FileChange
from harness.workspace.tree import SUBMODULE, SYMLINK

MOST_BYTES = 2_000_000
MOST_STATEMENTS = 2_000

# Production may load what is in these, as Django does its fixtures.
_MAY_BE_SHIPPED = {"fixtures", "testing", "spec"}
_NOT_PROGRAMS = (".sql", ".json", ".yaml", ".yml", ".toml", ".csv", ".html")
_ONLY_COMMENTS = "Only comments, docstrings or layout changed."
_ONLY_MOVED = "It only moves to another file, or is imported from there, and its names mean the same."
_SPLIT_IT = "Keep data apart from code, and check it by hand."


def cut(change: Change, schema_paths: Collection[str] = ()) -> list[Piece]:
    """Every changed path has at least one piece. `schema_paths` are the files that the databases are built from."""
    references = References(change.patched, lambda path: not (_is_test(path) or is_for_people(path)))
    texts = {file.path: file for file in change.texts}
    pieces = [
        _named_by_its_edits(piece, texts.get(path))
        for path in change.paths
        for piece in _of_path(change, path, texts.get(path), schema_paths, references)
    ]
    programs = [texts[path] for path in dict.fromkeys(each.path for each in pieces if each.name) if is_program(path)]
    moved = {
        place
        for reader in {reader_of(file.path) for file in programs}
        for place in reader.only_moved([file for file in programs if reader_of(file.path) is reader], references)
    }
    return [_as_moved(each) if (each.path, each.name.partition(".")[0]) in moved else each for each in pieces]


def _as_moved(piece: Piece) -> Piece:
    kind = piece.kind if piece.kind == "function" else "value"
    place = Piece(piece.path, piece.name, kind, piece.before, piece.after, piece.lines, piece.old_lines, piece.line)
    return piece if piece.kind == "column" else replace(place, inert=_ONLY_MOVED)


def _named_by_its_edits(piece: Piece, file: FileChange | None) -> Piece:
    """So that a decision on a schema file or a template outlives a rebase onto other edits to that file."""
    if piece.name or piece.kind in ("migration", "query") or not (file and file.before and file.after):
        return piece
    if max(len(file.before), len(file.after)) > MOST_BYTES or (piece.unrelated and piece.kind != "test"):
        return piece
    if piece.kind == "schema":
        before, after, context = f" {piece.before}".split(";"), f" {piece.after}".split(";"), 0
    else:  # The same line may mean something else in another place.
        code = (piece.before, piece.after) if piece.blind_spot else (file.before, file.after)
        before, after, context = code[0].splitlines(), code[1].splitlines(), 1
    lines = difflib.unified_diff(before, after, n=context)
    return replace(piece, edits=digest(*(line for line in lines if not line.startswith("@@"))))


def _of_path(
    change: Change, path: str, file: FileChange | None, schema_paths: Collection[str], references: References
) -> Iterator[Piece]:
    old, new = (tree.files.get(path) for tree in (change.base, change.patched))
    before, after = (f"{entry.mode} {entry.blob}" if entry else "" for entry in (old, new))
    whole = Piece(path, "", "other", before, after)
    if not is_for_people(path) and (reason := _why_apart(path, file, references)):
        yield replace(whole, unrelated=reason)
    elif _is_test(path) and not _is_only_named_like_a_test(path, file):
        yield replace(whole, kind="test", unrelated="It belongs to the tests.")
    elif reason := why_unrelated(change, path, file, references):
        yield replace(whole, unrelated=reason)
    elif not file or {entry.mode for entry in (old, new) if entry} & {SYMLINK, SUBMODULE}:
        doubt = UnexaminedReason(
            "It is a binary file, a link or a submodule, which no check reads.", "Check it by hand."
        )
        yield replace(whole, blind_spot=doubt)
    elif max(len(file.before), len(file.after)) > MOST_BYTES:
        doubt = UnexaminedReason(f"It is larger than the limit of {MOST_BYTES:,} characters for one file.", _SPLIT_IT)
        yield replace(whole, blind_spot=doubt)
    elif is_manifest(path):
        yield replace(whole, kind="dependencies")
    else:
        pieces = [_within_limits(piece) for piece in _of_code(change, file, schema_paths, references)]
        changed = [piece for piece in pieces if piece.before != piece.after]
        yield from changed or [replace(whole, unrelated=_ONLY_COMMENTS if old and new else "It holds no code.")]


def _of_code(change: Change, file: FileChange, schema_paths: Collection[str], references: References) -> list[Piece]:
    path = file.path
    is_known = is_migration(path, change.patched, change.base)
    if path.lower().endswith(".sql"):
        # Whatever its folder is called, a file that is added to the schema has yet to meet production's rows.
        if is_known or (path in schema_paths and path not in change.base.files):
            return [whole_sql_file(file, "migration")]
        return [whole_sql_file(file, "schema")] if path in schema_paths else list(query_pieces(file, references))
    if path.endswith(prisma_models.SUFFIX):
        return prisma_models.model_pieces(file, references)
    if is_template(path) and not (is_known or is_program(path)):
        return [template_piece(file, is_followed=_renders_templates(references))]
    return reader_of(path).pieces(file, references, is_migration=is_known)


@functools.lru_cache(1)
def _renders_templates(references: References) -> bool:
    return any(language.reader.renders_templates(references) for language in languages())


def _why_apart(path: str, file: FileChange | None, references: References) -> str:
    reasons = (language.reader.why_apart(path, file, references) for language in languages())
    return next(filter(None, reasons), "")


def _within_limits(piece: Piece) -> Piece:
    if piece.kind == "schema" or max(len(piece.sql_before), len(piece.sql_after)) <= MOST_STATEMENTS:
        return piece
    doubt = UnexaminedReason(f"It holds more than the limit of {MOST_STATEMENTS:,} statements.", _SPLIT_IT)
    return Piece(piece.path, piece.name, "other", piece.before, piece.after, piece.lines, blind_spot=doubt)


def is_only_read_by_people(path: str) -> bool:
    """Whether its name alone tells that a change to it leaves nothing to run."""
    return is_for_people(path) and not _is_test(path)


def _is_test(path: str) -> bool:
    return belongs_to_tests(_without_shipped_folders(path))


def _without_shipped_folders(path: str) -> str:
    return "/".join(part for part in PurePosixPath(path).parts if part not in _MAY_BE_SHIPPED)


def _is_only_named_like_a_test(path: str, file: FileChange | None) -> bool:
    """Such as a migration `7_add_lab_tests.sql`, or a module `product_specs.py`."""
    if not (file and holds_tests(path)) or in_test_folder(_without_shipped_folders(path)):
        return False
    if defines_tests := reader_of(path).defines_tests:
        return not defines_tests.search(file.before + file.after)
    return path.lower().endswith(_NOT_PROGRAMS)
