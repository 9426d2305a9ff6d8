"""Parses a Python file and walks its tree, once for all who ask: what it defines, reads and executes."""

import ast
import functools
import warnings
from collections.abc import Iterator

from harness.languages.records import MODULE_LEVEL
from harness.workspace.change import FileChange

Function = ast.FunctionDef | ast.AsyncFunctionDef
DefinitionNode = Function | ast.ClassDef
Ancestors = tuple[ast.AST, ...]

_FILES_KEPT = 8
_LEAVES = (ast.Name, ast.Constant)


def parse(source: str) -> ast.Module:
    """The syntax tree, or an empty one for text that does not parse. The syntax check reports that."""
    return try_parse(source) or ast.Module([], [])


@functools.lru_cache(_FILES_KEPT)
def try_parse(source: str) -> ast.Module | None:
    """The tree is shared, so it must not be changed."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # The parser gives the last for deep nesting.
        return None


@functools.lru_cache(_FILES_KEPT)
def walk(module: ast.Module) -> list[tuple[ast.AST, Ancestors]]:
    """The nodes in the order of the source, each with those around it. Docstrings and bare operators are left out."""
    # A stack of our own, since generated code can nest deeper than Python recurses.
    found, pending = [], list[tuple[ast.AST, Ancestors]]([(module, ())])
    while pending:
        node, around = item = pending.pop()
        if isinstance(node, _LEAVES):
            found.append(item)
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            found.append(item)
            around = (*around, node)
            pending += [(child, around) for child in ast.iter_child_nodes(node) if child._fields][::-1]
    return found


def definitions(module: ast.Module) -> Iterator[tuple[str, DefinitionNode]]:
    """Functions and classes with their dotted names, outer ones first."""
    for node, around in walk(module):
        if isinstance(node, DefinitionNode):
            yield ".".join(each.name for each in (*around, node) if isinstance(each, DefinitionNode)), node


def functions(module: ast.Module) -> Iterator[tuple[str, Function]]:
    return ((name, node) for name, node in definitions(module) if isinstance(node, Function))


def last_name(node: ast.AST) -> str:
    """Of `a` or `b.a`. Empty for any other node."""
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def reads(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load) and last_name(node) == name


def reads_variable(scope: ast.AST, name: str) -> bool:
    return any(isinstance(node, ast.Name) and reads(node, name) for node in ast.walk(scope))


def parameters(function: Function) -> list[ast.arg]:
    return [node for node in ast.walk(function.args) if isinstance(node, ast.arg)]


def changed_definitions(file: FileChange) -> set[str]:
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
