"""Functions, classes and constants that only go to another file, and the imports that follow them."""

import ast
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from harness.languages.python.bindings import Binding, bindings, outline
from harness.languages.python.definitions import last_name, try_parse
from harness.languages.references import References
from harness.workspace.change import FileChange

# A framework goes by the place of what stands in these.
_FOUND_BY_PLACE = re.compile(r"(?i)settings|conf|(?:^|/)(?:models|admin|apps|urls|commands|templatetags)(?:\.py$|/)")
_KNOWS_ITS_PLACE = re.compile(r"\b(?:__name__|__file__|__package__|__module__|__tablename__|Global)\b|level=[1-9]")
_PLAIN_DECORATORS = ("dataclass", "contextmanager", "asynccontextmanager")


@dataclass(frozen=True, eq=False)
class _Module:
    path: str
    names: Mapping[str, Binding]

    @property
    def name(self) -> str:
        return self.path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")

    def defines(self, name: str) -> bool:
        return name in self.names and self.names[name].kind != "import"

    def origin(self, name: str) -> str:
        """The dotted name of what the name stands for here. Empty if it stands for nothing."""
        if name not in self.names or self.defines(name):
            return f"{self.name}.{name}" if name in self.names else ""
        *others, node = self.names[name].nodes
        if others or not isinstance(node, ast.ImportFrom):
            return self.names[name].code
        package = posixpath.normpath(self.path + "/.." * node.level).replace("/", ".").strip(".") * bool(node.level)
        imported = next(each.name for each in node.names if (each.asname or each.name) in (name, "*"))
        return ".".join(filter(None, [package, node.module, imported]))


@dataclass(frozen=True)
class _Move:
    name: str
    source: _Module
    """As the base has it."""
    target: _Module

    def leads(self, old: str, new: str) -> bool:
        return _is_same(old, self.source.origin(self.name)) and _is_same(new, self.target.origin(self.name))


def only_moved(files: Sequence[FileChange], references: References) -> set[tuple[str, str]]:
    """By path and outermost name."""
    if len(files) < 2:
        return set()
    trees = {file.path: (try_parse(file.before), try_parse(file.after)) for file in files}
    sides = [(_Module(path, bindings(a)), _Module(path, bindings(b))) for path, (a, b) in trees.items() if a and b]
    moves = list(_equal_definitions(sides, references))
    while len(kept := [move for move in moves if _means_the_same(move, moves)]) < len(moves):
        moves = kept
    found = {(module.path, move.name) for move in moves for module in (move.source, move.target)}
    for old, new in sides if moves else ():
        shared = old.names.keys() & new.names.keys()
        found |= {(old.path, n) for n in shared if any(move.leads(old.origin(n), new.origin(n)) for move in moves)}
    return found


def _equal_definitions(sides: Sequence[tuple[_Module, _Module]], references: References) -> Iterator[_Move]:
    sides = [(old, new) for old, new in sides if not _FOUND_BY_PLACE.search(old.path)]
    come = {name: new for old, new in sides for name in new.names if new.defines(name) and not old.defines(name)}
    for old, new in sides:
        for name in (name for name in old.names if name in come and "." not in name and not new.defines(name)):
            was, now = old.names[name], come[name].names[name]
            is_equal = (was.code, outline(was.nodes)) == (now.code, outline(now.nodes))
            move = _Move(name, old, come[name])
            is_still_there = move.leads(old.origin(name), new.origin(name))
            # A base class may register its heirs, which it does only if something imports them.
            is_an_heir = any(getattr(node, "bases", ()) for node in was.nodes)
            is_lost = is_an_heir and sum(name in text for text in references.texts.values()) < 2
            if (
                is_equal
                and not is_lost
                and _can_move(was)
                and (is_still_there or not _is_still_sought(move, references))
            ):
                yield move


def _can_move(binding: Binding) -> bool:
    """Nothing happens as it is defined, such as that it is registered."""
    if binding.kind == "statement" or _KNOWS_ITS_PLACE.search(outline(binding.nodes)):
        return _is_a_logger(binding)
    decorators = [each for node in binding.nodes for each in getattr(node, "decorator_list", ())]
    names = {last_name(each.func if isinstance(each, ast.Call) else each) for each in decorators}
    bases = {last_name(each) for node in binding.nodes for each in getattr(node, "bases", ())}
    calls = [each for node in binding.nodes for each in ast.walk(node) if isinstance(each, ast.Call)]
    is_made = binding.kind == "value" and any(last_name(each.func) != "compile" for each in calls)
    return names.issubset(_PLAIN_DECORATORS) and not (is_made or bases & {"Model", "SQLModel", "Base"})


def _is_a_logger(binding: Binding) -> bool:
    return binding.kind == "value" and "getLogger" in binding.code


def _is_still_sought(move: _Move, references: References) -> bool:
    """Whether some code, or a text in it, looks for it in its old place."""
    module, name = re.escape(move.source.name.rpartition(".")[2]), re.escape(move.name)
    there = re.compile(rf"[\w.]*\b{module}(?=[.:]{name}\b| import (?:\([^)]*|.*)(?:\b{name}\b|\*))")
    places = (each.lstrip(".") for text in references.texts.values() if module in text for each in there.findall(text))
    return any(_is_same(place, move.source.name) for place in places)


def _means_the_same(move: _Move, moves: Sequence[_Move]) -> bool:
    """Whether each name that it uses stands for the same thing in its new place."""
    nodes = (each for node in move.source.names[move.name].nodes for each in ast.walk(node))
    imports = [{name for name in side.names if "." in name} for side in (move.source, move.target)]
    for name in {each.id for each in nodes if isinstance(each, ast.Name)}:
        old, new = move.source.origin(name), move.target.origin(name)
        is_a_logger = all(name in side.names and _is_a_logger(side.names[name]) for side in (move.source, move.target))
        if not (_is_same(old, new) or is_a_logger or any(each.leads(old, new) for each in moves)):
            return False
        # `import os.path` gives the name `os`, and `import *` may give any.
        given = [{each for each in side if each.startswith(f"{name}.") or each.endswith("*")} for side in imports]
        if not old and given[0] != given[1]:
            return False
    return True


def _is_same(a: str, b: str) -> bool:
    """A path may begin with folders, such as `src`, that are no part of a module's name."""
    return a == b or (bool(a and b) and (a.endswith(f".{b}") or b.endswith(f".{a}")))
