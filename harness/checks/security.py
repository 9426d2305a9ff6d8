"""Credentials that the patch commits, and SQL that it builds from a caller's strings."""

import ast
import re
from collections import Counter
from collections.abc import Iterator

from harness.checks.trial import Result, Trial
from harness.core.records import Finding
from harness.core.secrets import CREDENTIAL
from harness.sql.python_source import definitions, parse
from harness.sql.texts import literal_text, looks_like_sql

_HARMLESS_CALL = re.compile(r"^(?:int|float|bool|len|range|Identifier|Literal|Placeholder)$|quote|escape")


def check_security(trial: Trial) -> Iterator[Result]:
    findings = [*_credentials(trial), *_injections(trial)]
    yield Result.of_findings("security", findings, "no new credential, and no new SQL built from arguments")


def _credentials(trial: Trial) -> Iterator[Finding]:
    known = {match for file in trial.change.texts for match in CREDENTIAL.findall(file.before)}
    for file in trial.change.texts:
        for match in CREDENTIAL.finditer(file.after):
            if match[0] not in known:
                line = file.after.count("\n", 0, match.start()) + 1
                message = f"Line {line} holds what looks like a credential. Read it from the environment instead."
                yield Finding(kind="secret", path=file.path, line=line, message=message)


def _injections(trial: Trial) -> Iterator[Finding]:
    python = [file for file in trial.production if file.path.endswith(".py")]
    old = Counter(ast.unparse(value) for file in python for value in _values_put_into_sql(file.before))
    for file in python:
        for value in _values_put_into_sql(file.after):
            text = ast.unparse(value)
            old[text] -= 1
            if old[text] < 0:
                message = f"Line {value.lineno} puts `{text}` into SQL as text. Pass it as a bind parameter."
                yield Finding(kind="sql_injection", path=file.path, line=value.lineno, message=message)


def _values_put_into_sql(source: str) -> list[ast.expr]:
    found: dict[int, ast.expr] = {}
    for _, function in definitions(parse(source)):
        if not isinstance(function, ast.ClassDef):
            outside = _names_from_outside(function)
            for node in ast.walk(function):
                found |= {id(value): value for value in _inserted_values(node) if _carries(value, outside)}
    return list(found.values())


def _inserted_values(node: ast.AST) -> list[ast.expr]:
    """What an f-string, `%`, `format` or `+` inserts into a text that is SQL."""
    match node:
        case ast.JoinedStr(values=parts):
            text, values = literal_text(node), [part.value for part in parts if isinstance(part, ast.FormattedValue)]
        case ast.BinOp(op=ast.Mod(), left=template, right=value):
            text, values = literal_text(template), [value]
        case ast.Call(func=ast.Attribute(attr="format", value=template)):
            text, values = literal_text(template), [*node.args, *(keyword.value for keyword in node.keywords)]
        case ast.BinOp(op=ast.Add()):
            terms = _terms(node)
            text = "".join(literal_text(term) or "{}" for term in terms)
            values = [term for term in terms if literal_text(term) is None]
        case _:
            return []
    return values if text and (looks_like_sql(text) or re.match(r"\s*(?:AND|OR|LIMIT)\s", text)) else []


def _terms(node: ast.expr) -> list[ast.expr]:
    return [*_terms(node.left), node.right] if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add) else [node]


def _names_from_outside(function: ast.FunctionDef | ast.AsyncFunctionDef) -> set[str]:
    """The function's parameters, and the locals that get their text from them."""
    names = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)} - {"self", "cls"}
    for node in ast.walk(function):
        if isinstance(node, ast.Assign | ast.For):
            source, targets = (node.value, node.targets) if isinstance(node, ast.Assign) else (node.iter, [node.target])
            if _carries(source, names):
                names |= {name.id for target in targets for name in ast.walk(target) if isinstance(name, ast.Name)}
    return names - {"self", "cls"}


def _carries(node: ast.AST, names: set[str]) -> bool:
    """Whether text from one of the names can end up in the expression's value."""
    match node:
        case ast.Name(id=name):
            return name in names
        case ast.IfExp():
            return _carries(node.body, names) or _carries(node.orelse, names)
        case ast.Subscript():
            return _carries(node.value, names)
        case ast.Compare():
            return False
        case ast.Call() if _HARMLESS_CALL.search(ast.unparse(node.func).rpartition(".")[2]):
            return False
        case ast.GeneratorExp() | ast.ListComp():
            drawn = [loop.target for loop in node.generators if _carries(loop.iter, names)]
            return _carries(node.elt, names | {n.id for t in drawn for n in ast.walk(t) if isinstance(n, ast.Name)})
    return any(_carries(child, names) for child in ast.iter_child_nodes(node))
