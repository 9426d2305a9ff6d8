"""What a Python file defines, and which definitions a change touches."""

import ast
import warnings
from collections.abc import Iterator

from harness.workspace.change import FileChange

MODULE_LEVEL = "<module>"

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef


def parse(source: str) -> ast.Module:
    """The syntax tree, or an empty one for text that does not parse. The syntax check reports that."""
    return try_parse(source) or ast.Module([], [])


def try_parse(source: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None


def definitions(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, Definition]]:
    """Functions and classes with their dotted names, outer ones first."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Definition):
            yield prefix + child.name, child
            yield from definitions(child, f"{prefix}{child.name}.")
        else:
            yield from definitions(child, prefix)


def changed_definitions(file: FileChange) -> set[str]:
    """The innermost definitions around the changed lines. Blank lines, comments and imports do not count."""
    if not file.path.endswith(".py"):
        return set()
    return _scopes(file.before, file.removed_lines) | _scopes(file.after, file.added_lines)


def _scopes(source: str, lines: dict[int, str]) -> set[str]:
    module = parse(source)
    owners: dict[int, str | None] = {}
    for statement in module.body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            owners |= dict.fromkeys(line_range(statement))
    for name, node in definitions(module):
        owners |= dict.fromkeys(line_range(node), name)
    meaningful = [number for number, text in lines.items() if text.strip() and not text.lstrip().startswith("#")]
    return {owner for number in meaningful if (owner := owners.get(number, MODULE_LEVEL))}


def statements(node: ast.AST) -> Iterator[tuple[ast.stmt, range]]:
    """Those within the node that do something, each with its own lines: of a block, only the heading's."""
    for child in ast.walk(node):
        if isinstance(child, ast.stmt) and child is not node and not _is_inert(child):
            lines = line_range(child)
            inner = child.cases[0].pattern if isinstance(child, ast.Match) else getattr(child, "body", [None])[0]
            end = line_range(inner).start if inner else lines.stop
            yield child, range(lines.start, max(end, lines.start + 1))


def own_nodes(statement: ast.AST) -> Iterator[ast.AST]:
    """The nodes within a statement, without the statements of its blocks."""
    for child in ast.iter_child_nodes(statement):
        if not isinstance(child, ast.stmt):
            yield child
            yield from own_nodes(child)


def _is_inert(node: ast.stmt) -> bool:
    match node:
        case ast.Expr(value=ast.Constant()) | ast.AnnAssign(value=None) | ast.While(test=ast.Constant()):
            return True
    return isinstance(node, ast.Pass | ast.Global | ast.Nonlocal | ast.Try | ast.TryStar | ast.Import | ast.ImportFrom)


def line_range(node: ast.stmt | ast.expr | ast.pattern) -> range:
    first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
    return range(first, (node.end_lineno or first) + 1)
