"""Credentials that the patch commits, and SQL that it builds from a caller's strings."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from harness.checks.context import CheckContext, CheckResult
from harness.checks.runs import Runs
from harness.checks.suite.layout import is_production
from harness.core.records import Finding
from harness.core.secrets import CREDENTIAL
from harness.languages.python.definitions import Function, definitions, parse
from harness.languages.python.literal_calls import literal_parameters
from harness.languages.sql_texts import literal_text, looks_like_sql
from harness.migrations.trees import is_migration
from harness.workspace.tree import Tree

_HARMLESS_CALL = re.compile(r"^(?:int|float|bool|len|range|Identifier|Literal|Placeholder)$|quote|escape")
_NAME_FROM_A_MODEL = re.compile(r"\._meta\.(?:\w+|.*\.column)$|\.__tablename__$")
_DEFINITION = re.compile(r"(?i)\s*(?:CREATE|ALTER|DROP)\s")


@dataclass(frozen=True)
class _Insertion:
    """A value that a function puts into the text of a statement."""

    function: Function
    statement: str
    value: ast.expr


def check(runs: Runs) -> Iterator[CheckResult]:
    context = runs.context
    findings = [*_credentials(context), *_injections(context)]
    yield CheckResult.of_findings("security", findings, "no new credential, and no new SQL built from arguments")


def _credentials(context: CheckContext) -> Iterator[Finding]:
    known = {match for file in context.change.texts for match in CREDENTIAL.findall(file.before)}
    for file in context.change.texts:
        for match in CREDENTIAL.finditer(file.after):
            if match[0] not in known:
                line = file.after.count("\n", 0, match.start()) + 1
                message = f"Line {line} holds what looks like a credential. Read it from the environment instead."
                yield Finding(kind="secret", path=file.path, line=line, message=message, subject="a credential")


def _injections(context: CheckContext) -> Iterator[Finding]:
    python = [file for file in context.production if file.path.endswith(".py")]
    old = Counter(map(ast.unparse, {each.value for file in python for each in _arguments_put_into_sql(file.before)}))
    for file in python:
        insertions = _arguments_put_into_sql(file.after)
        for value in dict.fromkeys(each.value for each in insertions):
            text, around = ast.unparse(value), [each for each in insertions if each.value is value]
            old[text] -= 1
            if old[text] < 0 and not all(
                _gets_only_literals(each, file.path, context.change.patched) for each in around
            ):
                is_definition = _DEFINITION.match(around[0].statement)
                remedy = "Quote it as an identifier or a literal" if is_definition else "Pass it as a bind parameter"
                message = f"Line {value.lineno} puts `{text}` into SQL as text. {remedy}."
                yield Finding(kind="sql_injection", path=file.path, line=value.lineno, message=message, subject=text)


def _gets_only_literals(insertion: _Insertion, path: str, tree: Tree) -> bool:
    """A public function's query stays a finding, since it could bind the value and may have callers elsewhere."""
    function = insertion.function
    is_private = function.name.startswith("_") and not function.name.endswith("__")
    if not (is_private or is_migration(path, tree) or _DEFINITION.match(insertion.statement)):
        return False
    sources = tree.read_many(path for path in tree.files if path.endswith(".py") and is_production(path)).values()
    modules = [parse(text.decode("utf-8-sig", errors="replace")) for text in sources if function.name.encode() in text]
    if not all(module.body for module in modules):
        return False
    open_parameters = _parameters(function) - literal_parameters(function, modules)
    return not _carries(insertion.value, _names_from(open_parameters, function))


def _arguments_put_into_sql(source: str) -> list[_Insertion]:
    """A value in a nested function is listed for each function whose argument it carries."""
    found: dict[tuple[Function, ast.expr], _Insertion] = {}
    for _, function in definitions(parse(source)):
        if not isinstance(function, ast.ClassDef):
            outside = _names_from(_parameters(function), function)
            insertions = (each for node in ast.walk(function) for each in _insertions(function, node))
            found |= {(function, each.value): each for each in insertions if _carries(each.value, outside)}
    return list(found.values())


def _insertions(function: Function, node: ast.AST) -> list[_Insertion]:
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
    if not (text and (looks_like_sql(text) or re.match(r"\s*(?:AND|OR|LIMIT)\s", text))):
        return []
    return [_Insertion(function, text, value) for value in values]


def _terms(node: ast.expr) -> list[ast.expr]:
    return [*_terms(node.left), node.right] if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add) else [node]


def _parameters(function: Function) -> set[str]:
    return {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)} - {"self", "cls"}


def _names_from(parameters: set[str], function: Function) -> set[str]:
    """Those parameters, and the locals that get their text from them."""
    names = set(parameters)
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
        case ast.Attribute() if _NAME_FROM_A_MODEL.search(ast.unparse(node)):
            return False
        case ast.Call() if _HARMLESS_CALL.search(ast.unparse(node.func).rpartition(".")[2]):
            return False
        case ast.GeneratorExp() | ast.ListComp():
            drawn = [loop.target for loop in node.generators if _carries(loop.iter, names)]
            return _carries(node.elt, names | {n.id for t in drawn for n in ast.walk(t) if isinstance(n, ast.Name)})
    return any(_carries(child, names) for child in ast.iter_child_nodes(node))
