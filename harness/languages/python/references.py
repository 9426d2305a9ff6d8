"""Which statements of a repository's functions read a name."""

import ast
import math
from collections.abc import Iterator

from harness.languages.piece import Code
from harness.languages.python.bindings import bindings
from harness.languages.python.definitions import Function, functions, line_range, own_nodes, parse, reads, statements
from harness.languages.references import References


def is_module(references: References, name: str) -> bool:
    return any(f"/{path}".endswith((f"/{name}.py", f"/{name}/__init__.py")) for path in references.texts)


def readers(references: References, name: str, within: str | None = None, *, most: float = math.inf) -> list[Code]:
    """Also those that read another value that is made from it. None at all if there are more than `most`."""
    names, found = [name], list[Code]()
    for each in names:  # It grows on the way.
        for path, text in references.texts.items():
            if path.endswith(".py") and each in text and within in (None, path):
                found += _reading(path, parse(text), each)
                if len(set(found)) > most:
                    return []
                names += [other for other in _made_from(parse(text), each) if other not in names]
    return list(dict.fromkeys(found))


def _reading(path: str, module: ast.Module, name: str) -> Iterator[Code]:
    for _, function in functions(module):
        body = sorted(statements(function), key=lambda found: found[1].start)
        reading = [lines for statement, lines in body if any(reads(node, name) for node in own_nodes(statement))]
        # A default or a decorator takes effect when the function is called.
        reading += [lines for _, lines in body[:1] if any(reads(node, name) for node in own_nodes(function))]
        if reading and not _has_its_own(function, name):
            yield from (Code(path, lines, function.name, line_range(function).start) for lines in reading)


def _has_its_own(function: Function, name: str) -> bool:
    """Whether the name is only ever a parameter or a local variable there."""
    inner = [node for statement in function.body for node in ast.walk(statement)]
    is_bound = any(each.arg == name for each in ast.walk(function.args) if isinstance(each, ast.arg)) or any(
        isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store) for node in inner
    )
    others = (node for node in inner if not isinstance(node, ast.Name))
    is_shared = any(reads(node, name) or isinstance(node, ast.Global) for node in others)
    return is_bound and not is_shared and not any(reads(node, name) for node in own_nodes(function))


def _made_from(module: ast.Module, name: str) -> Iterator[str]:
    for made, binding in bindings(module).items():
        for statement in binding.nodes:
            if isinstance(statement, ast.ImportFrom):
                yield from (alias.asname for alias in statement.names if alias.name == name and alias.asname == made)
            elif binding.kind == "value" and any(reads(node, name) for node in ast.walk(statement)):
                yield made.rpartition(".")[2]
