"""Python code without what only people and type checkers read: messages, log lines and most annotations."""

import ast
import copy
import re
from collections.abc import Sequence

from harness.languages.cutting import is_prose
from harness.languages.python.bindings import outline
from harness.languages.python.definitions import Function, last_name
from harness.languages.sql_texts import looks_like_sql

_LOGGER = re.compile(r"(?i)_*(?:\w+_)?log(?:ger|ging)?")
_LEVELS = ("debug", "info", "warn", "warning", "error", "exception", "critical")
_TELEMETRY = re.compile(r"(?i)sentry(?:_sdk)?|\w*statsd|metrics|span|tracer|posthog|warnings|traceback")
_TRANSLATES = re.compile(r"_|\w*gettext\w*")
_FOR_PEOPLE = ("help", "help_text", "label", "description", "summary", "verbose_name", "short_description")
# What these are given may be looked for among stored rows, or be a piece of SQL.
_COMPARES = re.compile(
    r"(?i)\w*(?:filter|exclude|where|having|execute|startswith|endswith|order_by|sql|raw|extra|split|replace)\w*"
    r"|get(?:_or_\w+)?|update_or_create|Q|When|in_|i?like|contains|text|match|search|sub|compile"
)


class WordingRemover(ast.NodeTransformer):
    """Takes the wording out of some statements."""

    def __init__(self, nodes: Sequence[ast.stmt], *, reads_types: bool) -> None:
        """`reads_types` says that a framework may read the types of the function's parameters."""
        self._reads_types = reads_types
        self._is_message = self._is_compared = self._is_in_function = False
        self.prose: set[str] = set()
        """The texts that were taken for wording by their words alone, and not by their place."""
        self.rest = outline([self.visit(copy.deepcopy(node)) for node in nodes])

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if not isinstance(node.value, str) or self._is_compared or looks_like_sql(node.value):
            return node
        if not self._is_message and is_prose(node.value):
            self.prose.add(node.value)
        return ast.Constant("") if self._is_message or is_prose(node.value) else node

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        if isinstance(call := node.value, ast.Call) and _logs(call):
            # An attribute or a call among its arguments may send a query.
            given = [*call.args, *(each.value for each in call.keywords)]
            parts = (part for each in given for part in _inserted(each))
            busy = [part for part in parts if not isinstance(part, ast.Name | ast.Constant)]
            return ast.Expr(ast.Tuple(busy)) if busy else ast.Pass()
        return self.generic_visit(node)

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        if isinstance(node.exc, ast.Call):
            node.exc.args = [self._message(each) for each in node.exc.args]
        return self.generic_visit(node)

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        node.value = self._message(node.value) if node.arg in _FOR_PEOPLE else self.visit(node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if _TRANSLATES.fullmatch(name := last_name(node.func)):
            node.args = [self._message(each) for each in node.args]
        return self._compared(node) if _COMPARES.fullmatch(name) else self.generic_visit(node)

    def _compared(self, node: ast.AST) -> ast.AST:
        was, self._is_compared = self._is_compared, True
        self.generic_visit(node)
        self._is_compared = was
        return node

    visit_Compare = visit_MatchValue = visit_Subscript = visit_Set = _compared

    def _message(self, node: ast.expr) -> ast.expr:
        """Only a literal: what a call makes of a text is another matter."""
        if not isinstance(node, ast.Constant | ast.JoinedStr):
            return self.visit(node)  # type: ignore[no-any-return]
        self._is_message = True
        parts = [self.visit(each) if isinstance(each, ast.Constant) else each for each in _inserted(node)]
        self._is_message = False
        return ast.Tuple([each for each in parts if not (isinstance(each, ast.Constant) and each.value == "")])

    def _function(self, node: Function) -> ast.AST:
        if not (self._reads_types or self._is_in_function or _may_register(node)):
            node.returns = None
            for each in (each for each in ast.walk(node.args) if isinstance(each, ast.arg)):
                each.annotation = each.annotation if _holds_a_call(each.annotation) else None
        was, self._is_in_function = self._is_in_function, True
        self.generic_visit(node)
        if isinstance(last := node.body[-1], ast.Return) and not last.value:
            node.body.pop()
        self._is_in_function = was
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = _function

    def visit_Return(self, node: ast.Return) -> ast.AST:
        is_none = isinstance(node.value, ast.Constant) and node.value.value is None
        return ast.Return(None) if is_none else self.generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        return node  # Its annotations may declare fields.

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        if not self._is_in_function:
            return self.generic_visit(node)
        return self.generic_visit(ast.Assign([node.target], node.value)) if node.value else ast.Pass()

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        """`raise error` is a bare `raise`, and a name that nothing reads is none."""
        inner = (each for statement in node.body for each in ast.walk(statement))
        if not any(isinstance(each, ast.ExceptHandler | Function) or _binds(each, node.name) for each in inner):
            for each in (each for each in ast.walk(node) if isinstance(each, ast.Raise) and not each.cause):
                each.exc = None if isinstance(each.exc, ast.Name) and each.exc.id == node.name else each.exc
        self.generic_visit(node)
        is_read = any(isinstance(each, ast.Name) and each.id == node.name for each in ast.walk(node))
        node.name = node.name if is_read else None
        return node


def as_an_option(node: ast.stmt) -> ast.stmt:
    """A class's list of options means the same as a tuple, and as a `ClassVar`. Linters ask for either."""
    if isinstance(node, ast.AnnAssign) and node.value and "ClassVar" in ast.unparse(node.annotation):
        node = ast.Assign([node.target], node.value)
    if isinstance(node, ast.Assign) and isinstance(node.value, ast.List):
        return ast.Assign(node.targets, ast.Tuple(node.value.elts, ast.Load()))
    return node


def _binds(node: ast.AST, name: str | None) -> bool:
    return isinstance(node, ast.Name) and node.id == name and not isinstance(node.ctx, ast.Load)


def _logs(call: ast.Call) -> bool:
    if not isinstance(method := call.func, ast.Attribute):
        return False
    owner = last_name(method.value)
    return bool(_TELEMETRY.fullmatch(owner) or (method.attr in _LEVELS and _LOGGER.fullmatch(owner)))


def _inserted(node: ast.expr) -> list[ast.expr]:
    """The texts and the values of an f-string, or else the node itself."""
    if not isinstance(node, ast.JoinedStr):
        return [node]
    return [each.value if isinstance(each, ast.FormattedValue) else each for each in node.values]


def _may_register(function: Function) -> bool:
    plain = ("property", "cached_property", "staticmethod", "classmethod")
    return any(last_name(each) not in plain for each in function.decorator_list)


def _holds_a_call(node: ast.AST | None) -> bool:
    return node is not None and any(isinstance(each, ast.Call) for each in ast.walk(node))
