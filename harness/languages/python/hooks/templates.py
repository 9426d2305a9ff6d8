"""Makes the templates of Django and Jinja look like functions to the other hooks, with each tag on its own line."""

from __future__ import annotations

import ast
import functools
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from . import tracing
from .importing import after_import
from .report import OPTIONS, repository_path

_FOLLOWED = OPTIONS["replay"]["lines"] if OPTIONS["replay"] else OPTIONS["watch"]
_NOTE = "_querywright_note"


def install() -> None:
    after_import("django.template.base", _follow_django)
    after_import("jinja2.environment", _follow_jinja)


_CALL = (lambda function, *args, **kwargs: function(*args, **kwargs)).__code__


@functools.lru_cache(None)
def _caller(path: str, line: int) -> Callable[..., Any]:
    """Calls what it is given, from a frame that seems to stand on that line. Line 0 stands for the whole template."""
    place = {"co_filename": tracing.name_for(path), "co_firstlineno": line or 1}
    return FunctionType(_CALL.replace(co_name="<tag>" if line else "<template>", **place), {})  # type: ignore[arg-type]


@functools.lru_cache(None)
def _own_path(file: str) -> str:
    """Empty for a library's template, and for one that is made from a string."""
    path = repository_path(file)
    return "" if file.startswith("<") or path.startswith("..") or "site-packages" in path else path


def _follow_django(base: Any) -> None:
    compile_nodelist, extend_nodelist = base.Template.compile_nodelist, base.Parser.extend_nodelist

    def compiled(template: Any) -> Any:
        nodes = compile_nodelist(template)
        if path := _own_path(str(template.origin.name)):
            nodes.render = functools.partial(_caller(path, 0), nodes.render)
        return nodes

    def extended(parser: Any, nodes: Any, node: Any, token: Any) -> None:
        extend_nodelist(parser, nodes, node, token)
        path = _own_path(str(getattr(parser.origin, "name", "<")))
        if path in _FOLLOWED and not isinstance(node, base.TextNode):
            node.render_annotated = functools.partial(_caller(path, token.lineno), node.render_annotated)

    base.Template.compile_nodelist, base.Parser.extend_nodelist = compiled, extended


def _follow_jinja(environment: Any) -> None:
    """Jinja compiles a template to Python, and lists the statements with which its lines begin."""
    original = environment.Environment._compile

    def compiled(self: Any, source: str, filename: str) -> Any:
        if not (path := _own_path(filename)):
            return original(self, source, filename)
        module = ast.parse(source)
        pairs = (each.split("=") for each in ast.literal_eval(module.body[-1].value).split("&") if each)  # type: ignore[attr-defined]
        lines = {int(generated): int(line) for line, generated in pairs} if path in _FOLLOWED else {}
        return compile(ast.fix_missing_locations(_Noting(path, lines).visit(module)), filename, "exec")

    environment.Environment._compile = compiled
    setattr(sys.modules["builtins"], _NOTE, lambda path, line: _caller(path, line)(bool))


class _Noting(ast.NodeTransformer):
    """Each function says that the template is rendered, and each of those statements that its line is."""

    def __init__(self, path: str, lines: dict[int, int]) -> None:
        self._path, self._lines = path, lines

    def visit(self, node: ast.AST) -> Any:
        line = self._lines.pop(node.lineno, 0) if isinstance(node, ast.stmt) else 0
        self.generic_visit(node)
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            node.body[:0] = [self._note(each, node) for each in {0, line}]
            return node
        return [self._note(line, node), node] if line else node

    def _note(self, line: int, place: ast.AST) -> ast.stmt:
        arguments: list[ast.expr] = [ast.Constant(self._path), ast.Constant(line)]
        return ast.copy_location(ast.Expr(ast.Call(ast.Name(_NOTE, ast.Load()), arguments, [])), place)
