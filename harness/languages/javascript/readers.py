"""Which statements of a repository's functions read a value, or another value that is made from it."""

import functools
import re
from collections.abc import Iterator, Set

from tree_sitter import Node

from harness.languages.javascript import SUFFIXES
from harness.languages.javascript.apart import why_apart
from harness.languages.javascript.bindings import JsBinding, JsBindings
from harness.languages.javascript.definitions import EXPORTS, reads, statements
from harness.languages.javascript.outline import outline
from harness.languages.javascript.syntax import (
    ancestors,
    children,
    field,
    last_name,
    line_of,
    parse,
    text_of,
    unwrapped,
)
from harness.languages.piece import Code
from harness.languages.references import References

_FILES_KEPT = 512


def readers(
    references: References, name: str, path: str, *, is_local: bool = False, keys: Set[str] | None = None
) -> list[Code]:
    """`path` defines the name. With `keys`, it is an object of which only those members matter."""
    waiting, found = [(name, path if is_local else _only_file(references, name, path))], list[Code]()
    for each, only in waiting:  # It grows on the way.
        for other, text in references.texts.items():
            if only not in ("", other) or not other.endswith(SUFFIXES) or each not in text:
                continue
            if other != path and why_apart(other, None, references):
                continue
            for use in (use for use in _file(text).uses(each) if each != name or _may_read(use, keys)):
                around = {use, *ancestors(use)}
                for holder, binding in _file(text).holding(around):
                    own = holder.rpartition(".")[2]
                    found += _reading(other, own, binding, around)
                    is_made = binding.kind == "value" and own != EXPORTS
                    if is_made and (made := (own, _only_file(references, own, other))) not in waiting:
                        waiting.append(made)
    return list(dict.fromkeys(found))


def changed_keys(old: JsBinding, new: JsBinding) -> set[str] | None:
    """None unless both are a literal object whose members all have names."""
    before, after = _members(old), _members(new)
    if before is None or after is None:
        return None
    return {key for key in before.keys() | after.keys() if before.get(key) != after.get(key)}


def _members(binding: JsBinding) -> dict[str, str] | None:
    value = field(binding.nodes[0], "value")
    if len(binding.nodes) > 1 or not value or unwrapped(value).type != "object" or re.search(r"\bthis\b", binding.code):
        return None
    members = {last_name(field(each, "key", "name") or each): outline(each) for each in children(unwrapped(value))}
    return None if "" in members else members


def _may_read(use: Node, keys: Set[str] | None) -> bool:
    is_indexed = use.parent and use.parent.type == "member_expression" and field(use.parent, "object") == use
    return keys is None or not is_indexed or last_name(use.parent) in keys


def _only_file(references: References, name: str, path: str) -> str:
    """Its own, for a variable that the file does not export. Other files' variables of that name are other things."""
    return path if path in references.texts and _file(references.texts[path]).keeps_to_itself(name) else ""


class _File:
    def __init__(self, text: str) -> None:
        self._module = parse(text)
        self.uses = functools.cache(lambda name: list(reads(self._module, name)))

    @functools.cached_property
    def _bindings(self) -> dict[str, JsBinding]:
        return JsBindings(self._module).found

    def holding(self, around: set[Node]) -> Iterator[tuple[str, JsBinding]]:
        return ((name, each) for name, each in self._bindings.items() if not around.isdisjoint(each.nodes))

    def keeps_to_itself(self, name: str) -> bool:
        binding = self._bindings.get(name)
        if not binding or any(each.type != "variable_declarator" for each in binding.nodes):
            return False
        exports = (each for each in children(self._module.root) if re.search(r"^export|\bexports\b", text_of(each)))
        is_passed_on = any(_passes_on(each, name) for each in exports)
        # Without any export it may be a script whose variables are global.
        return not is_passed_on and bool(re.search(r"\bexports?\b", text_of(self._module.root)))


def _passes_on(export: Node, name: str) -> bool:
    """Whether the name stands in it outside any function's body."""
    pending = [export]
    while pending:
        if text_of(node := pending.pop()) == name:
            return True
        pending += node.named_children if node.type != "statement_block" else ()
    return False


_file = functools.lru_cache(_FILES_KEPT)(_File)


def _reading(path: str, name: str, binding: JsBinding, around: set[Node]) -> Iterator[Code]:
    """The innermost statement among the nodes around a use. A default takes effect when its function is called."""
    for function in around.intersection(binding.functions):
        body = _statements(function)
        for _, lines in [each for each in body if each[0] in around][-1:] or body[:1]:
            yield Code(path, lines, name, line_of(function))


_statements = functools.lru_cache(_FILES_KEPT)(statements)
