"""The conditions on which some Python code branches."""

import ast
from collections.abc import Iterable, Iterator

from harness.languages.cutting import Condition
from harness.languages.python.bindings import outline


def conditions_in(statements: Iterable[ast.stmt]) -> Iterator[Condition]:
    for node in (node for each in statements for node in ast.walk(each)):
        match node:
            case ast.If(test=test) | ast.IfExp(test=test) | ast.While(test=test):
                yield from _operands(test)
            case ast.comprehension(ifs=tests):
                yield from (each for test in tests for each in _operands(test))
            case ast.BoolOp(op=ast.And()):  # Outside a test, `or` mostly gives a default.
                yield from _operands(node)


def _operands(node: ast.expr, is_joined: bool = False) -> Iterator[Condition]:
    match node:
        case ast.BoolOp(values=values):
            yield from (each for value in values for each in _operands(value, is_joined=True))
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            yield from _operands(operand, is_joined)
        case _:
            yield Condition(outline(node), ast.unparse(node), is_joined)
