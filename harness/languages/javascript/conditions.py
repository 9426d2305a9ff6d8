"""The conditions on which some JavaScript code branches."""

from collections.abc import Iterable, Iterator

from tree_sitter import Node

from harness.languages.cutting import Condition
from harness.languages.javascript.outline import outline
from harness.languages.javascript.syntax import children, descendants, field, text_of, unwrapped


def conditions_in(nodes: Iterable[Node]) -> Iterator[Condition]:
    for node in (node for each in nodes for node in descendants(each)):
        if test := field(node, "condition"):
            yield from _operands(test)
        elif _operator(node) == "&&":  # Outside a test, `||` mostly gives a default.
            yield from _operands(node)


def _operands(node: Node, is_joined: bool = False) -> Iterator[Condition]:
    if (operator := _operator(node := unwrapped(node))) in ("&&", "||", "!"):
        yield from (each for child in children(node) for each in _operands(child, is_joined or operator != "!"))
    else:
        yield Condition(outline(node), text_of(node), is_joined)


def _operator(node: Node) -> str:
    return text_of(field(node, "operator"))
