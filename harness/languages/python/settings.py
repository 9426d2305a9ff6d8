"""What a file of settings spells out, and which variables it reads."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping

from harness.languages.python.definitions import parse
from harness.languages.records import KeyedValues

_READS_VARIABLE = re.compile(r"(?:os\.)?(?:environ(?:\.get)?|getenv)|env(?:\.(?:str|int|db|db_url))?|config")


def variables_without_default(source: str) -> list[tuple[str, bool]]:
    if "environ" not in source and "getenv" not in source:
        return []
    required = re.findall(r"""environ\[["'](\w+)["']\](?!\s*=[^=])""", source)
    optional = re.findall(r"""(?:environ\.get|getenv)\(\s*["'](\w+)["']\s*\)(?!\s*or\b)""", source)
    return [(name, name in required) for name in (*required, *optional)]


def keyed_values(source: str, keys: Collection[str], env: Mapping[str, str]) -> Iterator[KeyedValues]:
    for node in ast.walk(parse(source)):
        if isinstance(node, ast.Dict):
            pairs = {str(_constant(key, env)).lower(): value for key, value in zip(node.keys, node.values, strict=True)}
        elif isinstance(node, ast.Call):
            pairs = {(keyword.arg or "").lower(): keyword.value for keyword in node.keywords}
        else:
            continue
        if pairs.keys().isdisjoint(keys):
            continue
        yield KeyedValues(
            called=ast.unparse(node.func) if isinstance(node, ast.Call) else "",
            code={key: ast.unparse(pairs[key]) for key in keys if key in pairs},
            values={key: value for key in keys if (value := _constant(pairs.get(key), env)) is not None},
        )


def _constant(node: ast.expr | None, env: Mapping[str, str]) -> str | None:
    """A literal, or what reading a variable with a default would give."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str | int):
        return str(node.value)
    if isinstance(node, ast.BoolOp):
        return next(filter(None, (_constant(value, env) for value in node.values)), None)
    if isinstance(node, ast.Subscript) and _READS_VARIABLE.fullmatch(ast.unparse(node.value)):
        return env.get(_constant(node.slice, env) or "")
    if isinstance(node, ast.Call) and node.args:
        if ast.unparse(node.func) in ("int", "str"):
            return _constant(node.args[0], env)
        if _READS_VARIABLE.fullmatch(ast.unparse(node.func)):
            defaults = [*node.args[1:], *(keyword.value for keyword in node.keywords if keyword.arg == "default"), None]
            return env.get(_constant(node.args[0], env) or "") or _constant(defaults[0], env)
    return None
