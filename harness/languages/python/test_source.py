"""What the source of a test file says about its tests."""

import ast

from harness.languages.python.bindings import bindings
from harness.languages.python.definitions import functions, parse, try_parse
from harness.languages.records import MODULE_LEVEL
from harness.workspace.change import FileChange


def changed_tests(file: FileChange) -> set[str]:
    return {name for scope in _changed(file) for name in scope if name.startswith("test")}


def changes_only_tests(file: FileChange) -> bool:
    others = [scope[0] for scope in _changed(file) if not any(name.startswith("test") for name in scope)]
    # A new class of tests is no edit to an existing test.
    return all("Test" in name and f"class {name}" not in file.before for name in others)


def _changed(file: FileChange) -> list[list[str]]:
    """By their code, since a diff may take a new test's last line for its neighbour's. An import may come or go."""
    if not (module := try_parse(file.after)):
        return [[MODULE_LEVEL]]
    old, new = bindings(parse(file.before)), bindings(module)
    edited = [name for name in old.keys() & new.keys() if old[name].code != new[name].code]
    lone = [name for name in old.keys() ^ new.keys() if (old | new)[name].kind != "import"]
    return [name.split(".") for name in (*edited, *lone)]


def assertions(source: str) -> dict[str, int]:
    tests = ((name, node) for name, node in functions(parse(source)) if node.name.startswith("test"))
    return {name: sum(map(_can_fail, ast.walk(node))) for name, node in tests}


def _can_fail(node: ast.AST) -> bool:
    match node:
        case ast.Assert(test=ast.BoolOp(op=ast.Or(), values=options)):
            return not any(isinstance(option, ast.Constant) and option.value for option in options)
        case ast.Assert(test=condition):
            return not isinstance(condition, ast.Constant)
        case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)) if (
            name.startswith("assert") or name == "raises"
        ):
            return not node.args or not all(isinstance(argument, ast.Constant) for argument in node.args)
    return False
