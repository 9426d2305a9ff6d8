"""What a session of a noxfile would install, set and run, read without running the file.

Its loops and imported helpers are therefore left out.
"""

import ast
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from harness.languages.python.definitions import parse
from harness.languages.python.tox import NOT_FOR_TESTS
from harness.project.ci.expressions import UNKNOWN
from harness.project.ci.shell import Command
from harness.project.effort import counted_text, spend
from harness.project.files import Files

Value = str | list[str] | dict[str, str]
"""What an expression comes to. False and None are the empty text, and what only a run knows is `UNKNOWN`."""

_SELECTS = ("-s", "-e", "--session", "--sessions")
_RUNS = ("run", "run_install", "run_always")
_OUR_DATABASES = re.compile(r"postg|psql|psycopg|\bpg|clickhouse")
_MOST_NESTING = 4


def nox_script(command: Command, files: Files, python: str | None) -> str:
    """The work of the sessions that the command runs, as a shell script."""
    words = [*command.values[1:], "--"]
    options, arguments = words[: words.index("--")], words[words.index("--") + 1 : -1]
    if {"--install-only", "-l", "--list"} & {*options}:
        return ""
    module = parse(counted_text(files.text(posixpath.join(command.folder, "noxfile.py"))))
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    reader = _Reader(functions, {"session.posargs": arguments, "session.python": python or UNKNOWN}, command.env)
    list(reader.block(module.body))
    sessions = {name: node for node in functions.values() if (name := reader.session_name(node))}
    named = _named(options) or command.env.get("NOXSESSION", "").replace(",", " ").split()
    wanted = named or _words(reader.names.get("nox.options.sessions", [*sessions]))
    lines = []
    for each in wanted:
        # As in tests-3.12(django='5.2').
        name = re.sub(rf"(?:-(?:[\d.]+|{UNKNOWN}))?(?:\(.*)?$", "", each)
        if name in sessions and (named or not NOT_FOR_TESTS.search(name)):
            lines += ["(", *reader.session(sessions[name], each), ")"]
    # Without all of its packages a session would fail, and the project's layout is the better guess.
    return "" if any(line.startswith("pip install") and UNKNOWN in line for line in lines) else "\n".join(lines)


def _named(options: Sequence[str]) -> list[str]:
    names, is_selecting = [], False
    for word in (part for option in options for part in re.split(r"(?<=^--session)=", option)):
        if word.startswith("-"):
            is_selecting = word in _SELECTS or re.fullmatch(r"-[rR]s", word) is not None
        elif is_selecting:
            names.append(word)
    return names


@dataclass(frozen=True)
class _Reader:
    functions: Mapping[str, ast.FunctionDef]
    names: dict[str, Value]
    env: Mapping[str, str]
    depth: int = 0

    def session_name(self, function: ast.FunctionDef) -> str | None:
        for decorator in function.decorator_list:
            call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
            if ast.unparse(call.func).endswith("session"):
                return _text(self._keywords(call).get("name", function.name))
        return None

    def session(self, function: ast.FunctionDef, typed: str) -> Iterator[str]:
        """Of a parameter's values, the typed one counts, or else one that names a database of ours, or the last."""
        parameters: dict[str, Value] = {}
        for call in (each for each in function.decorator_list if isinstance(each, ast.Call) and len(each.args) > 1):
            if values := _words(self._value(call.args[1]))[::-1]:
                best = max(values, key=lambda value: (value in typed, bool(_OUR_DATABASES.search(value))))
                parameters[_text(self._value(call.args[0]))] = best
        return replace(self, names=self.names | parameters).block(function.body)

    def block(self, statements: Sequence[ast.stmt]) -> Iterator[str]:
        for statement in statements:
            spend()
            match statement:
                case ast.Assign([ast.Subscript(holder, key)], value) if ast.unparse(holder).endswith(".env"):
                    yield from _exports({_text(self._value(key)): _text(self._value(value))})
                case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                    self.names[ast.unparse(target)] = self._value(value)
                case ast.AugAssign(target, ast.Add(), value):
                    self.names[ast.unparse(target)] = self._value(ast.BinOp(target, ast.Add(), value))
                case ast.Expr(ast.Call() as call):
                    yield from self._call(call)
                case ast.If(test, body, otherwise):
                    yield from self.block(body if self._value(test) else otherwise)
                case ast.With(managers, body):
                    calls = (each.context_expr for each in managers if isinstance(each.context_expr, ast.Call))
                    yield from [
                        "(",
                        *(line for call in calls for line in self._call(call)),
                        ":",
                        *self.block(body),
                        ")",
                    ]
                case ast.Try(body):
                    yield from self.block(body)

    def _call(self, call: ast.Call) -> Iterator[str]:
        holder, _, name = ast.unparse(call.func).rpartition(".")
        words = [word for argument in call.args for word in _words(self._value(argument))]
        if not holder and name in self.functions and self.depth < _MOST_NESTING:
            parameters = (each.arg for each in self.functions[name].args.args)
            given = dict(zip(parameters, map(self._value, call.args), strict=False)) | self._keywords(call)
            spend(len(self.names))
            yield from replace(self, names=self.names | given, depth=self.depth + 1).block(self.functions[name].body)
        elif name in ("append", "extend") and isinstance(known := self.names.get(holder), list):
            self.names[holder] = known + words
        elif name == "update" and holder.endswith(".env") and call.args:
            yield from _exports(self._value(call.args[0]))
        elif name == "install":
            yield shlex.join(["pip", "install", *words])
        elif name in ("chdir", "cd"):
            yield shlex.join(["cd", *words])
        elif name in _RUNS and words and holder != "subprocess":
            yield "\n".join(["(", *_exports(self._keywords(call).get("env", {})), shlex.join(words), ")"])

    def _keywords(self, call: ast.Call) -> dict[str, Value]:
        return {keyword.arg: self._value(keyword.value) for keyword in call.keywords if keyword.arg}

    def _value(self, node: ast.expr) -> Value:
        value = self._evaluated(node)
        spend(len(str(value)))
        return value

    def _evaluated(self, node: ast.expr) -> Value:
        match node:
            case ast.Constant(constant):
                return "" if constant is None or constant is False else str(constant)
            case ast.Attribute(_, "posargs" | "python" as name):
                return self.names[f"session.{name}"]
            case ast.Name(name):
                return self.names.get(name, UNKNOWN)
            case ast.Starred(inner) | ast.FormattedValue(inner) | ast.Call(ast.Name("str" | "list"), [inner]):
                return self._value(inner)
            case ast.List(elements) | ast.Tuple(elements):
                return [word for element in elements for word in _words(self._value(element))]
            case ast.Dict(keys, values):
                pairs = zip(keys, values, strict=True)
                return {_text(self._value(key)): _text(self._value(value)) for key, value in pairs if key}
            case ast.JoinedStr(parts):
                return "".join(_text(self._value(part)) for part in parts)
            case ast.BinOp(left, ast.Add(), right):
                first, second = self._value(left), self._value(right)
                return _words(first) + _words(second) if isinstance(first, list) else _text(first) + _text(second)
            case ast.BoolOp(ast.Or(), values):
                return next(filter(None, map(self._value, values)), "")
            case ast.UnaryOp(ast.Not(), operand):
                return "" if self._value(operand) else "True"
            case ast.IfExp(test, body, otherwise):
                return self._value(body if self._value(test) else otherwise)
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as sign], [right]):
                return "True" if (self._value(left) == self._value(right)) == isinstance(sign, ast.Eq) else ""
            case ast.Call(function, [variable, *default]) if ast.unparse(function).endswith(("environ.get", "getenv")):
                return self.env.get(_text(self._value(variable))) or (self._value(default[0]) if default else "")
            case ast.Call(ast.Attribute(_, "dependency_groups"), [_, *groups]):
                return [word for group in groups for word in ("--group", _text(self._value(group)))]
        return UNKNOWN


def _text(value: Value) -> str:
    return value if isinstance(value, str) else UNKNOWN


def _words(value: Value) -> list[str]:
    return value if isinstance(value, list) else [_text(value)]


def _exports(env: Value) -> list[str]:
    pairs = env.items() if isinstance(env, dict) else ()
    return [f"export {name}={shlex.quote(value)}" for name, value in pairs if name.isidentifier()]
