"""The parameters of a function to which the repository's code only ever passes literals or its own settings."""

import ast
import itertools
import re
from collections.abc import Iterator, Sequence

from harness.languages.python.definitions import Function, last_name, parameters
from harness.languages.python.literals import literal_text

# A request's `environ` and a user's `settings` are their senders' to choose, so only these owners count.
_SETTING = re.compile(
    r"(?:os\.environ|os\.getenv|(?:(?:self|cls|app|current_app)\.)?_?(?:settings|config|conf|cfg))"
    r"(?:\.\w+|\['\w+'\]|\('\w+'(?:, '\w*')?\))+"
)


def is_setting(node: ast.AST) -> bool:
    """Such as `settings.TABLE` or `os.environ["SCHEMA"]`, which whoever deploys the code chooses."""
    return isinstance(node, ast.Attribute | ast.Subscript | ast.Call) and bool(_SETTING.fullmatch(ast.unparse(node)))


def literal_parameters(function: Function, modules: Sequence[ast.Module]) -> set[str]:
    """Empty if nothing calls the function, or if it is handed on, so that not every call can be seen."""
    signature, names = function.args, {function.name}
    nodes = [(module, node) for module in modules for node in ast.walk(module)]
    names |= {n.asname for _, n in nodes if isinstance(n, ast.alias) and n.name == function.name and n.asname}
    calls = [(module, node) for module, node in nodes if isinstance(node, ast.Call) and _name(node.func) in names]
    is_handed_on = len(calls) < sum(_name(node) in names for _, node in nodes)
    if not calls or is_handed_on or any(_name(each) != "staticmethod" for each in function.decorator_list):
        return set()
    positional = [each.arg for each in (*signature.posonlyargs, *signature.args)]
    literal = {parameter.arg for parameter in parameters(function)}
    for module, call in calls:
        for parameter, value in _arguments(call, positional):
            if not _is_literal(value, module):
                literal = literal - {parameter} if parameter else set()
    defaults = (*signature.defaults, *filter(None, signature.kw_defaults))
    return literal if all(isinstance(default, ast.Constant) for default in defaults) else set()


def _name(node: ast.AST) -> str:
    """A string counts, since `getattr` may be given it."""
    return literal_text(node) or last_name(node)


def _arguments(call: ast.Call, positional: list[str]) -> Iterator[tuple[str | None, ast.expr]]:
    """Each with its parameter, or with None where it could go to any."""
    is_method = positional[:1] in (["self"], ["cls"])
    is_plain = not any(isinstance(value, ast.Starred) for value in call.args)
    # A method that is called through its class takes the instance as an argument.
    is_plain &= not is_method or ast.unparse(call.func).startswith(("self.", "cls."))
    places = positional[is_method:] if is_plain and len(call.args) <= len(positional) - is_method else []
    yield from itertools.zip_longest(places[: len(call.args)], call.args)
    yield from ((keyword.arg if keyword.arg in positional else None, keyword.value) for keyword in call.keywords)


def _is_literal(node: ast.AST, module: ast.Module, seen: frozenset[str] = frozenset()) -> bool:
    if is_setting(node):
        return True
    if isinstance(node, ast.Name):
        sources = _sources(node.id, module) if node.id not in seen else []
        return bool(sources) and all(_is_literal(source, module, seen | {node.id}) for source in sources)
    parts = (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))
    is_plain = isinstance(node, ast.Constant | ast.JoinedStr | ast.FormattedValue | ast.BinOp | ast.Tuple | ast.List)
    return is_plain and all(_is_literal(part, module, seen) for part in parts)


def _sources(name: str, module: ast.Module) -> list[ast.expr]:
    """What the file assigns to the name, or loops it over. Nothing if it can get a value in any other way."""
    sources, bindings = [], 0
    for node in ast.walk(module):
        match node:
            case ast.Assign(targets=[target], value=source) | ast.For(target=target, iter=source):
                targets = target.elts if isinstance(target, ast.Tuple) else [target]
                sources += [source for each in targets if isinstance(each, ast.Name) and each.id == name]
            case ast.Name(id=bound, ctx=ast.Store()) | ast.arg(arg=bound) | ast.MatchAs(name=str(bound)):
                bindings += bound == name
            case ast.Attribute(value=ast.Name(id=changed)) | ast.Subscript(value=ast.Name(id=changed), ctx=ast.Store()):
                bindings += changed == name
            case ast.alias():
                bindings += (node.asname or node.name) == name
    return sources if len(sources) == bindings else []
