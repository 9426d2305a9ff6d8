"""Where a repository's production code uses a name. It goes by the name alone, so it may find too much."""

import ast
import functools
import re
from collections.abc import Callable, Iterator

from harness.languages.piece import Code
from harness.languages.python.definitions import Function, definitions, line_range, own_nodes, parse, statements
from harness.workspace.tree import Tree


class References:
    def __init__(self, tree: Tree, is_code: Callable[[str], bool]) -> None:
        self._tree, self._is_code = tree, is_code
        self._parse = functools.cache(parse)

    def mentions(self, name: str) -> bool:
        """Whether any file has the word, be it in a string, a template or a setting."""
        word = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
        return any(name in text and word.search(text) for text in self._texts.values())

    def is_module(self, name: str) -> bool:
        return any(f"/{path}".endswith((f"/{name}.py", f"/{name}/__init__.py")) for path in self._texts)

    def readers(self, name: str, within: str | None = None) -> list[Code]:
        """The statements of Python functions that read the name, or another value that is made from it."""
        names, found = [name], list[Code]()
        for each in names:  # It grows on the way.
            for path, text in self._texts.items():
                if path.endswith(".py") and each in text and within in (None, path):
                    found += _reading(path, self._parse(text), each)
                    names += [other for other in _made_from(self._parse(text), each) if other not in names]
        return list(dict.fromkeys(found))

    @functools.cached_property
    def _texts(self) -> dict[str, str]:
        contents = self._tree.read_many(filter(self._is_code, self._tree.files))
        return {
            path: data.decode("utf-8-sig", errors="replace") for path, data in contents.items() if b"\0" not in data
        }


def _reading(path: str, module: ast.Module, name: str) -> Iterator[Code]:
    for _, function in definitions(module):
        if isinstance(function, Function):
            body = sorted(statements(function), key=lambda found: found[1].start)
            reading = [lines for statement, lines in body if _reads(own_nodes(statement), name)]
            # A default or a decorator takes effect when the function is called.
            reading += [lines for _, lines in body[:1] if _reads(own_nodes(function), name)]
            yield from (Code(path, lines, function.name, line_range(function).start) for lines in reading)


def _made_from(module: ast.Module, name: str) -> Iterator[str]:
    scopes: list[ast.Module | ast.ClassDef] = [
        module,
        *(node for _, node in definitions(module) if isinstance(node, ast.ClassDef)),
    ]
    for statement in (statement for scope in scopes for statement in scope.body):
        match statement:
            case ast.Assign(targets=[ast.Name(id=made)]) | ast.AnnAssign(target=ast.Name(id=made)):
                if _reads(ast.walk(statement), name):
                    yield made
            case ast.ImportFrom(names=aliases):
                yield from (alias.asname for alias in aliases if alias.name == name and alias.asname)


def _reads(nodes: Iterator[ast.AST], name: str) -> bool:
    for node in nodes:
        match node:
            case ast.Name(id=used, ctx=ast.Load()) | ast.Attribute(attr=used, ctx=ast.Load()) if used == name:
                return True
    return False
