"""Follows a Python file's assignments, to find the texts that it puts together.

Code that adds filters one `if` at a time can send many statements. Two are followed: with every such branch taken, and
with none.

A hole is taken to be harmless if its argument is annotated as a number, a date or a UUID, is named like a number, is
looked up in a list or matched with a pattern, or passes through a function.
"""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from harness.languages.python.definitions import Function, line_range, parameters, parse
from harness.languages.python.strings import Strings, Value
from harness.languages.records import Hole, Text

_HARMLESS_TYPE = re.compile(r"\b(?:int|float|bool|Decimal|UUID|date|datetime|timedelta|Literal)\b")
_NUMBERS_NAME = re.compile(r"(?:\w+_)?(?:limit|offset|count|size|threshold|year|days|seconds|ts|timestamp)")
_CHECKING_CALL = re.compile(r"(?i)match|valid|check|is_?(?:identifier|digit|decimal|alnum|alpha|safe)")


def built_texts(source: str) -> dict[Text, str]:
    module, texts = parse(source), _Texts()
    for takes_branches in (False, True):
        _Walk(Strings({}, takes_branches, texts.pieces), texts).scope(module.body)
    return {text: name for text, name in texts.constants.items() if text not in texts.pieces} | texts.used


@dataclass
class _Texts:
    used: dict[Text, str] = field(default_factory=dict)
    """Handed to a call, returned, or the like."""
    constants: dict[Text, str] = field(default_factory=dict)
    """Of a module or a class, and so perhaps used by another file."""
    pieces: set[Text] = field(default_factory=set)


@dataclass
class _Walk:
    strings: Strings
    texts: _Texts
    function: str = ""
    deferred: list[Function | ast.ClassDef] = field(default_factory=list)

    def scope(self, body: Iterable[ast.stmt]) -> None:
        """Functions come last, since they see the final values of the variables around them."""
        self.follow(body)
        for definition in self.deferred:
            inner = replace(self._fork(), deferred=[])
            if isinstance(definition, Function):
                inner.function = definition.name
                inner.strings.lines = line_range(definition)
                inner.strings.variables |= _parameters(definition)
            inner.scope(definition.body)

    def follow(self, body: Iterable[ast.stmt]) -> None:
        for statement in body:
            self._step(statement)

    def _step(self, statement: ast.stmt) -> None:
        strings = self.strings
        match statement:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self.deferred.append(statement)
            case ast.Expr(value=ast.Constant()):  # a docstring
                pass
            case ast.Assign(targets=[ast.Name(id=name)], value=value) | ast.AnnAssign(ast.Name(id=name), value=value):
                if value:
                    strings.variables[name] = self._noted(name, value)
            case ast.AugAssign(target=ast.Name(id=name) as target, op=ast.Add(), value=value):
                longer = ast.copy_location(ast.BinOp(target, ast.Add(), value), statement)
                strings.variables[name] = self._noted(name, longer)
            case ast.Expr(value=ast.Call(func=ast.Attribute(ast.Name(id=name), method), args=[given])) if method in (
                "append",
                "extend",
            ) and isinstance(listed := strings.variables.get(name), tuple):
                strings.variables[name] = (*listed, *_texts(self._noted(name, given)))
            case ast.If() | ast.For() | ast.AsyncFor() | ast.While():
                self._branch(statement)
            case _:
                self._look_into(statement)

    def _noted(self, name: str, node: ast.expr) -> Value:
        value = self.strings.value(node)
        if not all(text.is_known_in_part for text in _texts(value)):
            self._look_into(node)
        if not self.function:
            self.texts.constants |= dict.fromkeys(_texts(value), name)
        return value

    def _branch(self, statement: ast.If | ast.For | ast.AsyncFor | ast.While) -> None:
        if isinstance(statement, ast.If | ast.While):
            self._look_into(statement.test)
        else:
            self._look_into(statement.iter)
            self._look_into(statement.target)
        taken, other = self._fork(), self._fork()
        taken.follow(statement.body)
        other.follow(statement.orelse)
        goes_on = not _leaves(statement.body) and (self.strings.takes_branches or _leaves(statement.orelse))
        self.strings.variables.update((taken if goes_on else other).strings.variables)

    def _look_into(self, node: ast.AST) -> None:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            self.strings.variables[node.id] = Text((Hole(node.id, node.lineno, from_outside=False),), node.lineno)
        elif isinstance(node, ast.Name):
            self.texts.used |= dict.fromkeys(_texts(self.strings.variables.get(node.id, ())), self.function)
        elif isinstance(node, ast.expr) and (text := self.strings.known(node)):
            self.texts.used[text] = self.function
        else:
            for child in ast.iter_child_nodes(node):
                self._step(child) if isinstance(child, ast.stmt) else self._look_into(child)

    def _fork(self) -> "_Walk":
        return replace(self, strings=replace(self.strings, variables=dict(self.strings.variables)))


def _texts(value: Value) -> tuple[Text, ...]:
    return value if isinstance(value, tuple) else (value,)


def _leaves(body: list[ast.stmt]) -> bool:
    return bool(body) and isinstance(body[-1], ast.Return | ast.Raise | ast.Continue)


def _parameters(function: Function) -> dict[str, Text]:
    checked = {"self", "cls"} | _checked_names(function)

    def hole(parameter: ast.arg) -> Hole:
        guessed = "int" if _NUMBERS_NAME.fullmatch(parameter.arg) else ""
        declared = ast.unparse(parameter.annotation) if parameter.annotation else guessed
        may_be_text = re.search(r"\bstr\b", declared) or not _HARMLESS_TYPE.search(declared)
        return Hole(parameter.arg, parameter.lineno, bool(may_be_text) and parameter.arg not in checked)

    return {parameter.arg: Text((hole(parameter),), parameter.lineno) for parameter in parameters(function)}


def _checked_names(function: Function) -> set[str]:
    """Those that are looked up in a list of allowed values, matched with a pattern, or handed to a validator."""
    checks: list[ast.expr] = []
    for node in ast.walk(function):
        match node:
            case ast.Compare(ops=[ast.In() | ast.NotIn()]):
                checks.append(node.left)
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) if _CHECKING_CALL.search(name):
                checks.append(node)
    return {node.id for check in checks for node in ast.walk(check) if isinstance(node, ast.Name)}
