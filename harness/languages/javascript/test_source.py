"""What the source of a test file says about its tests. A test is known by its title."""

from collections.abc import Iterator

from tree_sitter import Node

from harness.languages.javascript.definitions import is_import, kind_of_test, named
from harness.languages.javascript.outline import outline
from harness.languages.javascript.syntax import (
    ancestors,
    arguments,
    callee,
    descendants,
    field,
    last_name,
    parse,
    string_value,
    text_of,
)
from harness.workspace.change import FileChange

_TESTS, _GROUPS = ("it", "test", "specify"), ("describe", "suite", "context")
_CONSTANTS = ("true", "false", "null", "undefined", "number", "string")


def changed_tests(file: FileChange) -> set[str]:
    before, after = (_tests(source) for source in (file.before, file.after))
    return {name[-1] for name in before.keys() | after.keys() if before.get(name) != after.get(name)}


def changes_only_tests(file: FileChange) -> bool:
    """A new group may bring hooks and helpers of its own, since they reach no older test."""
    known = {name[:count] for name in _tests(file.before) for count in range(len(name))}
    sides = [_without_tests(source, known) for source in (file.before, file.after)]
    # One test that is marked `only` switches the others off.
    return sides[0] == sides[1] and file.before.count(".only") == file.after.count(".only")


def assertions(source: str) -> dict[str, int]:
    tests = ((name, node) for name, node in named(parse(source)) if _title_of(_call_around(node), _TESTS) is not None)
    return {name: sum(map(_can_fail, descendants(node))) for name, node in tests}


def _tests(source: str) -> dict[tuple[str, ...], str]:
    """The code of each, by its groups' titles and its own."""
    found: dict[tuple[str, ...], str] = {}
    for call in (each for each in parse(source).all("call_expression") if _title_of(each, _TESTS) is not None):
        found[_titles(call)] = found.get(_titles(call), "") + outline(call)
    return found


def _without_tests(source: str, known_groups: set[tuple[str, ...]]) -> str:
    module = parse(source)
    left_out: list[Node] = [each for each in module.root.named_children if is_import(each)]
    for call in module.all("call_expression"):
        is_new_group = _title_of(call, _GROUPS) is not None and _titles(call) not in known_groups
        # The titles of a new group's tests have to be known too.
        has_titles = all(_title_of(each, (*_TESTS, *_GROUPS)) is not None for each in _test_calls(call))
        if _title_of(call, _TESTS) is not None or (is_new_group and has_titles):
            left_out.append(next((each for each in ancestors(call) if each.type.endswith("statement")), call))
    return outline(module.root, dict.fromkeys(left_out))


def _test_calls(node: Node) -> Iterator[Node]:
    return (each for each in descendants(node) if each.type == "call_expression" and kind_of_test(each))


def _titles(call: Node) -> tuple[str, ...]:
    titles = (_title_of(each, (*_TESTS, *_GROUPS)) for each in (call, *ancestors(call)))
    return tuple(title for title in titles if title is not None)[::-1]


def _title_of(call: Node | None, kinds: tuple[str, ...]) -> str | None:
    """None for any other node, and for a title that is computed, as with `it.each`."""
    if not (call and call.type == "call_expression" and kind_of_test(call) in kinds and arguments(call)[1:]):
        return None
    return None if ".each" in text_of(callee(call)) else string_value(arguments(call)[0])


def _call_around(function: Node) -> Node | None:
    return next((each for each in ancestors(function) if each.type == "call_expression" and kind_of_test(each)), None)


def _can_fail(node: Node) -> bool:
    """Node's and Chai's `assert`, `expect` in Jest, Vitest, Chai and supertest, and should.js."""
    if node.type == "member_expression":
        return text_of(field(node, "property")) == "should"
    if node.type != "call_expression":
        return False
    names = (last_name(callee(node)), last_name(field(callee(node), "object")))
    is_assertion = names[0].startswith(("assert", "expect")) or names[1] in ("assert", "should", "t")
    is_of_a_response = names[0] == "expect" and field(callee(node), "object")
    return is_assertion and bool(is_of_a_response or any(each.type not in _CONSTANTS for each in arguments(node)))
