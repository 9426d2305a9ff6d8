"""The string literals of a Python file that hold SQL, and how one is rewritten in place."""

import ast
import functools
import re

from harness.languages.python.definitions import Ancestors, Function, line_range, parse, walk
from harness.languages.records import INSERTED, Replacement, SqlLiteral
from harness.languages.sql_texts import looks_like_sql

_STRINGS = (ast.Constant, ast.JoinedStr)


def literal_text(node: ast.AST, mark: str = "{{}}") -> str | None:
    """A string literal's text, with `{}` or else the numbered `mark` where an f-string inserts something."""
    if isinstance(node, ast.JoinedStr):
        parts = enumerate(node.values)
        return "".join(str(part.value) if isinstance(part, ast.Constant) else mark.format(at) for at, part in parts)
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def sql_literals(source: str) -> dict[ast.expr, SqlLiteral]:
    found: dict[ast.expr, SqlLiteral] = {}
    for node, around in walk(parse(source)):
        if not (isinstance(node, _STRINGS) and looks_like_sql(text := literal_text(node) or "")):
            continue
        if not any(isinstance(each, ast.JoinedStr) for each in around):
            is_joined = any(isinstance(each, ast.BinOp | ast.AugAssign) for each in around)
            found[node] = SqlLiteral(
                _holder(around),
                text.strip(),
                whole=not (is_joined or re.search(r"\{\w*\}", text)),
                line=node.lineno,
                end_line=line_range(node)[-1],
                marked=literal_text(node, INSERTED) or "",
                rewrite=functools.partial(_rewrite, source, node),
            )
    return found


def replacing(source: str, node: ast.expr, replacement: ast.expr) -> Replacement:
    lines = source.encode().splitlines(keepends=True)

    def offset(line: int | None, byte: int | None) -> int:
        assert line is not None
        return len((b"".join(lines[: line - 1]) + lines[line - 1][:byte]).decode())

    start, end = offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset)
    return Replacement(start, end, f"({ast.unparse(replacement)})")


def _holder(around: Ancestors) -> str:
    """The name of the innermost function, or else of the variable that is assigned."""
    name = ""
    for node in around:
        if isinstance(node, Function):
            name = node.name
        elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            name = name or node.targets[0].id
    return name


def _rewrite(source: str, literal: ast.expr, marked: str) -> Replacement:
    if not isinstance(literal, ast.JoinedStr):
        return replacing(source, literal, ast.Constant(marked))
    pieces = enumerate(re.split(INSERTED.format(r"(\d+)"), marked))
    values = [literal.values[int(piece)] if index % 2 else ast.Constant(piece) for index, piece in pieces]
    return replacing(source, literal, ast.JoinedStr(values))
