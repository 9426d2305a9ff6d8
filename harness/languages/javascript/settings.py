"""What a file of settings spells out, and which variables it reads and sets."""

import re
from collections.abc import Collection, Iterator, Mapping

from tree_sitter import Node

from harness.languages.javascript.definitions import kind_of_test
from harness.languages.javascript.syntax import (
    ancestors,
    arguments,
    callee,
    children,
    field,
    last_name,
    parse,
    string_value,
    text_of,
    unwrapped,
)
from harness.languages.records import KeyedValues

_VARIABLE = re.compile(r"""process\.env(?:\.(\w+)\b|\[["'](\w+)["']\])""")
_WITHOUT_DEFAULT = re.compile(rf"{_VARIABLE.pattern}(?!\s*(?:\|\||\?\?|=[^=]))")
_TAKEN_APART = re.compile(r"\{([^{}]{0,1000})\}\s*=\s*process\.env\b")


def variables_without_default(source: str) -> list[tuple[str, bool]]:
    """A missing variable is only `undefined`, so all that can be said is that a URL is likely to be needed."""
    if "process.env" not in source:
        return []
    names = [dotted or quoted for dotted, quoted in _WITHOUT_DEFAULT.findall(source)]
    names += [
        each.partition(":")[0].strip()
        for listed in _TAKEN_APART.findall(source)
        for each in listed.split(",")
        if "=" not in each
    ]
    return [(name, name.endswith(("URL", "URI"))) for name in names]


def variables_set(source: str) -> dict[str, str]:
    """Also those under `env` in a test runner's configuration."""
    module, found = parse(source), dict[str, Node | None]()
    for node in module.all("assignment_expression", "augmented_assignment_expression"):
        if (variable := _VARIABLE.fullmatch(text_of(field(node, "left")))) and not _is_in_a_test(node):
            found[variable[1] or variable[2]] = field(node, "right")
    for node in module.all("pair"):
        if last_name(field(node, "key")) == "env" and not _is_in_a_test(node):
            found |= {last_name(field(each, "key")): field(each, "value") for each in children(field(node, "value"))}
    return {name: value for name, node in found.items() if (value := _constant(node, {})) is not None}


def _is_in_a_test(node: Node) -> bool:
    return any(each.type == "call_expression" and kind_of_test(each) for each in ancestors(node))


def keyed_values(source: str, keys: Collection[str], env: Mapping[str, str]) -> Iterator[KeyedValues]:
    for node in parse(source).all("object"):
        pairs = {last_name(field(each, "key")).lower(): field(each, "value") for each in children(node)}
        call = node.parent.parent if node.parent and node.parent.type == "arguments" else None
        yield KeyedValues(
            called=text_of(callee(call))[-100:] if call else "",
            code={key: text_of(pairs[key]) for key in keys if key in pairs},
            values={key: value for key in keys if (value := _constant(pairs.get(key), env)) is not None},
            title=" ".join(last_name(field(each, "key")) for each in ancestors(node) if each.type == "pair"),
        )


def _constant(node: Node | None, env: Mapping[str, str]) -> str | None:
    """A literal, or what reading a variable with a default would give."""
    if not node:
        return None
    node = unwrapped(node)
    if variable := _VARIABLE.fullmatch(text_of(node)):
        return env.get(variable[1] or variable[2])
    if node.type == "binary_expression" and text_of(field(node, "operator")) in ("||", "??"):
        return next(filter(None, (_constant(each, env) for each in children(node))), None)
    if node.type == "call_expression" and last_name(callee(node)) in ("Number", "parseInt", "String"):
        return _constant(next(iter(arguments(node)), None), env)
    return text_of(node) if node.type == "number" else string_value(node)
