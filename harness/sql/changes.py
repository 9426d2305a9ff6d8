"""Which of a patch's lines are SQL, and whether a server received them."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from harness.workspace.change import FileChange

_STATEMENT = re.compile(
    r"\bSELECT\b.+?\bFROM\b|\bINSERT\s+INTO\b|\bUPDATE\b.+?\bSET\b|\bDELETE\s+FROM\b"
    r"|\b(?:CREATE|ALTER|DROP)\s+(?:OR\s+REPLACE\s+|UNIQUE\s+)?(?:TABLE|INDEX|VIEW|FUNCTION)\b"
    r"|^\s*(?:WHERE|ORDER BY|GROUP BY|(?:LEFT |INNER )?JOIN)\b",
    re.DOTALL,
)
# English has the same words, so lower-case text must also begin like a statement.
_LOWER_CASE_START = re.compile(r"\s*(?:select|insert|update|delete|with|create|alter|drop)\b")
_PLACEHOLDER = re.compile(r"%\(\w+\)\w|%[sdbt]|\$\d+|(?<!:):\w+|\w*\{[^{}]*\}\w*|\?|\\[nt]")
_COMMENT = re.compile(r"--[^\n]*|/\*.*?\*/", re.DOTALL)
_NAMED_QUERY = re.compile(r"^(?=--\s*(?:name:|\w+ --\s*$))", re.MULTILINE)
_MIGRATION_FOLDERS = {"migrations", "migration", "migrate", "versions"}


@dataclass(frozen=True)
class ChangedSql:
    path: str
    fragments: frozenset[str]
    """Pieces of the new text, each of which a server's log would hold word for word."""


def received(changed: Sequence[ChangedSql], statements: Iterable[str]) -> frozenset[ChangedSql]:
    """Those of the changed texts that are among the statements."""
    texts = map(_words, statements) if changed else ()
    return frozenset(sql for text in texts for sql in changed if all(fragment in text for fragment in sql.fragments))


def looks_like_sql(text: str) -> bool:
    return bool(_STATEMENT.search(text.upper() if _LOWER_CASE_START.match(text) else text))


def is_migration(path: str) -> bool:
    file = PurePosixPath(path)
    return file.suffix in (".sql", ".py") and file.name != "__init__.py" and bool(_MIGRATION_FOLDERS & set(file.parts))


def changed_sql(file: FileChange) -> list[ChangedSql]:
    """The SQL texts that are new in the file: statements of a .sql file, and string literals of Python."""
    old = {_words(text) for text in _sql_texts(file.path, file.before)}
    new = [text for text in _sql_texts(file.path, file.after) if _words(text) not in old]
    pieces = [frozenset(filter(str.strip, map(_words, _PLACEHOLDER.split(_COMMENT.sub(" ", text))))) for text in new]
    return [ChangedSql(file.path, fragments) for fragments in pieces if fragments]


def literal_text(node: ast.AST) -> str | None:
    """A string literal's text, with `{}` where an f-string inserts something."""
    if isinstance(node, ast.JoinedStr):
        return "".join(str(part.value) if isinstance(part, ast.Constant) else "{}" for part in node.values)
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _sql_texts(path: str, source: str) -> list[str]:
    if path.endswith(".sql"):
        return [text for query in _NAMED_QUERY.split(source) for text in _COMMENT.sub(" ", query).split(";")]
    try:
        return list(filter(looks_like_sql, _literals(ast.parse(source)))) if path.endswith(".py") else []
    except (SyntaxError, ValueError):
        return []


def _literals(node: ast.AST) -> Iterator[str]:
    if (text := literal_text(node)) is not None:
        yield text
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):  # a docstring
        for child in ast.iter_child_nodes(node):
            yield from _literals(child)


def _words(text: str) -> str:
    """The text without what drivers change on the way: comments, case, spacing and punctuation."""
    return " " + " ".join(re.findall(r"\w+|[<>=!*+]", _COMMENT.sub(" ", text).lower())) + " "
