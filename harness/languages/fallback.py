"""Files in a language that no check reads. All that we can tell is whether more than their comments changed."""

import re
from collections.abc import Iterator

from harness.languages.piece import Piece, UnexaminedReason
from harness.workspace.change import FileChange

# Comments that a compiler or an interpreter obeys.
_DIRECTIVE = re.compile(r"//\s*(?:go:|\+build)|#!|#\s*(?:frozen_string_literal|syntax=)")


def other_file(file: FileChange) -> Piece:
    from pygments.lexers import find_lexer_class_for_filename  # It is slow to load, and most changes never need it.

    lexer = find_lexer_class_for_filename(file.path)
    what = f"written in {lexer.name}," if lexer and lexer.name != "Text only" else "a kind of file"
    doubt = UnexaminedReason(
        f"It is {what} which no check can follow to the database.",
        "Read it yourself. If it changes a query or a migration, try that with `querywright compare` or `rehearse`.",
    )
    before, after = ("\n".join(_code_lines(file.path, text)) if lexer else text for text in (file.before, file.after))
    return Piece(file.path, "", "other", before, after, line=min(file.added_lines, default=None), blind_spot=doubt)


def _code_lines(path: str, text: str) -> Iterator[str]:
    """Without comments and blank lines. Indentation stays, since some languages go by it."""
    from pygments.lexers import get_lexer_for_filename
    from pygments.token import Comment, String, is_token_subtype

    kept = []
    for kind, token in get_lexer_for_filename(path).get_tokens(text):
        is_code = kind in (Comment.Preproc, Comment.PreprocFile) or _DIRECTIVE.match(token)
        if is_token_subtype(kind, Comment) and not (is_code or "{{" in token or "{%" in token):
            kept.append("\n" * token.count("\n"))
        else:
            kept.append(token.replace("\n", "\\n") if is_token_subtype(kind, String) else token)
    return filter(None, map(str.rstrip, "".join(kept).split("\n")))
