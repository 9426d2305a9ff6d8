"""The usual mistakes in Python, and in the queries that Django and SQLAlchemy build from it."""

import ast
import copy
import itertools
import re
from collections.abc import Collection, Iterator

from harness.core.text import one_line
from harness.languages.python import definitions
from harness.languages.python.literals import literal_text, replacing
from harness.languages.records import Mutant

_Mistake = tuple[str, ast.expr, ast.expr]
"""Its family, the expression, and the wrong version of that."""

_SHOWN_CHARACTERS = 90
_OPPOSITES = [(ast.Lt, ast.LtE), (ast.Gt, ast.GtE), (ast.Eq, ast.NotEq), (ast.In, ast.NotIn), (ast.Is, ast.IsNot)]
_COMPARISONS: dict[type[ast.cmpop], type[ast.cmpop]] = dict([*_OPPOSITES, *((b, a) for a, b in _OPPOSITES)])
_OPERATORS: dict[type[ast.operator], type[ast.operator]] = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Add,
    ast.Div: ast.Mult,
    ast.FloorDiv: ast.Mult,
}
_FUNCTIONS = {"min": "max", "max": "min", "sum": "max", "any": "all", "all": "any"}
_METHODS = {
    "asc": "desc",
    "desc": "asc",
    "outerjoin": "join",
    "exclude": "filter",
    "sum": "max",
    "min": "max",
    "max": "min",
}
_DROPPED_CALLS = {"filter": "predicate", "filter_by": "predicate", "where": "predicate", "distinct": "distinct"}
_LOOKUPS = {"gt": "gte", "gte": "gt", "lt": "lte", "lte": "lt"}
# What these are given is wording, which no test should have to pin down.
_MESSAGES = re.compile(r"(?i)(?:^|\.)(?:print|warn|_?log\w*\.\w+)$")


def mutants(path: str, source: str, statements: Collection[range]) -> Iterator[Mutant]:
    for statement, lines in definitions.statements(definitions.parse(source)):
        for family, node, wrong in _mistakes(statement) if lines in statements else ():
            description = "the result is lost" if family == "result" else _difference(node, wrong)
            yield Mutant(path, node.lineno, family, description, source, replacing(source, node, wrong))


def _difference(node: ast.expr, replacement: ast.expr) -> str:
    old, new = ast.unparse(node), ast.unparse(replacement)
    # A long chain of calls is shown from a little before the link that changed.
    common = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False)))
    skipped = max(0, common - _SHOWN_CHARACTERS // 3) if len(old) > _SHOWN_CHARACTERS else 0
    old, new = ("…" * bool(skipped) + one_line(text[skipped:], _SHOWN_CHARACTERS) for text in (old, new))
    return f"`{old}` becomes `{new}`"


def _mistakes(statement: ast.stmt) -> Iterator[_Mistake]:
    """In the statement's own expressions, and not in the block under it."""
    match statement:
        case ast.Raise() | ast.Assert() | ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return
        case ast.If(test=ast.Name() | ast.Attribute() | ast.Call() as test):
            yield ("condition", test, ast.UnaryOp(ast.Not(), test))
        case ast.Return(value=ast.expr() as value) if not isinstance(value, ast.Constant):
            # The work is still done, and only its result is lost.
            yield ("result", value, ast.Subscript(ast.Tuple([value, ast.Constant(None)]), ast.Constant(1)))
    for child in ast.iter_child_nodes(statement):
        if isinstance(child, ast.expr) and child is not getattr(statement, "annotation", None):
            yield from _within(child)


def _within(node: ast.AST) -> Iterator[_Mistake]:
    if isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Call) and _MESSAGES.search(ast.unparse(node.func))):
        return
    if isinstance(node, ast.expr):
        versions = _wrong_calls(node) if isinstance(node, ast.Call) else _wrong_values(node)
        yield from ((family, node, version) for family, version in versions)
    for child in ast.iter_child_nodes(node):
        yield from _within(child)


def _wrong_values(node: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    match node:
        case ast.Compare(left=left, ops=[first, *rest], comparators=others):
            family = "boundary" if isinstance(first, ast.Lt | ast.LtE | ast.Gt | ast.GtE) else "condition"
            yield family, ast.Compare(left, [_COMPARISONS[type(first)](), *rest], others)
        case ast.BoolOp(op=operator, values=values):
            yield "condition", ast.BoolOp(ast.Or() if isinstance(operator, ast.And) else ast.And(), values)
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            yield "condition", operand
        case ast.IfExp(test=test, body=body, orelse=otherwise):
            yield "condition", ast.IfExp(test, otherwise, body)
        case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
            if literal_text(left) is None and literal_text(right) is None:
                yield "arithmetic", ast.BinOp(left, _OPERATORS[type(operator)](), right)
        case ast.Constant(value=bool() as value):
            yield "constant", ast.Constant(not value)
        case ast.Constant(value=int() | float() as value):
            yield "constant", ast.Constant(value + 1)


def _wrong_calls(call: ast.Call) -> Iterator[tuple[str, ast.expr]]:
    match call.func:
        case ast.Name(id=name) if name in _FUNCTIONS:
            yield "aggregate", ast.Call(ast.Name(_FUNCTIONS[name]), call.args, call.keywords)
        case ast.Attribute(value=owner, attr=name) if name in _DROPPED_CALLS:
            # A Django manager is no query set until it is asked for one.
            is_manager = isinstance(owner, ast.Attribute) and name == "filter" and bool(call.keywords)
            yield _DROPPED_CALLS[name], ast.Call(call.func, [], []) if is_manager else owner
        case ast.Attribute(value=owner, attr=name) if name in _METHODS:
            yield "query", ast.Call(ast.Attribute(owner, _METHODS[name]), call.args, call.keywords)
        case ast.Attribute(attr="order_by") if call.args and (key := literal_text(call.args[0])):
            turned = ast.Constant(key[1:] if key.startswith("-") else f"-{key}")
            yield "order", ast.Call(call.func, [turned, *call.args[1:]], call.keywords)
    for index, keyword in enumerate(call.keywords):
        column, separator, lookup = (keyword.arg or "").rpartition("__")
        if separator and lookup in _LOOKUPS:
            version = copy.deepcopy(call)
            version.keywords[index].arg = f"{column}__{_LOOKUPS[lookup]}"
            yield "boundary", version
