"""Where two outcomes of a call differ, leaving out what differs by chance and what is only wording."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass

from pydantic import JsonValue

from harness.core.kinds import DifferenceKind

TreePath = tuple[str, ...]
"""Leads to a value. `*` stands for any item of a list."""

_CLASS = "(class)"
_WORD = re.compile(r"-?\d+(?:[.,:/-]\d+)*|\w+")
_WORDS_OF_PROSE = 3
# A short list of plain values is mostly a row, whose positions mean different things.
_LONGEST_ROW = 16


@dataclass(frozen=True)
class TreeDifference:
    kind: DifferenceKind
    path: TreePath
    before: JsonValue
    after: JsonValue
    words: frozenset[str] | None = None
    """For two texts: the words that only one has. Empty where they differ in order or punctuation."""


@dataclass(frozen=True)
class Noise:
    """What differs between two runs of one side."""

    paths: frozenset[TreePath] = frozenset()
    """Where no value stays the same."""
    values: frozenset[tuple[TreePath, JsonValue]] = frozenset()
    """Those that do not, where others do."""
    words: frozenset[str] = frozenset()

    def __or__(self, other: "Noise") -> "Noise":
        return Noise(self.paths | other.paths, self.values | other.values, self.words | other.words)

    @property
    def in_any_run(self) -> "Noise":
        """For further runs, whose values by chance will be yet others."""
        return Noise(self.paths | {path for path, _ in self.values}, words=self.words)


def words_in(text: str) -> list[str]:
    return _WORD.findall(text)


def noise_between(first: JsonValue, second: JsonValue) -> Noise:
    leaves: list[dict[TreePath, Counter[JsonValue]]] = [defaultdict(Counter), defaultdict(Counter)]
    for found, tree in zip(leaves, (first, second), strict=True):
        for path, leaf in _leaves(tree, ()):
            found[path][leaf] += 1
    paths, values, words = set(), set[tuple[TreePath, JsonValue]](), set[str]()
    for path in leaves[0].keys() | leaves[1].keys():
        if (ours := leaves[0][path]) != (theirs := leaves[1][path]):
            if path[0] != "tables" and all(map(_is_prose, ours + theirs)):
                a, b = (
                    Counter(word for text in side.elements() for word in words_in(str(text))) for side in (ours, theirs)
                )
                words |= {*(a - b), *(b - a)}
            elif ours & theirs:
                values |= {(path, leaf) for leaf in (ours - theirs) + (theirs - ours)}
            else:
                paths.add(path)
    return Noise(frozenset(paths), frozenset(values), frozenset(words))


def differences(
    before: JsonValue, after: JsonValue, noise: Noise, wording: Set[str] = frozenset()
) -> list[TreeDifference]:
    """`wording` holds the words that the patch adds to its source or takes out of it."""
    if before == after:
        return []
    fields = _common_fields(before, after)
    old, new = (_comparable(tree, (), noise, fields) for tree in (before, after))
    return list(_differences(old, new, (), noise.words | wording))


def without_new_columns(after: JsonValue, before: JsonValue, columns: Set[str]) -> JsonValue:
    """Where rows are plain objects, a column that the patch adds is a new key in each, perhaps as `dueAt`."""
    known = {key for path, _ in _leaves(before, ()) for key in path}
    names = {spelling(name) for name in columns}

    def kept(tree: JsonValue) -> JsonValue:
        if isinstance(tree, dict):
            return {key: kept(child) for key, child in tree.items() if key in known or spelling(key) not in names}
        return [kept(child) for child in tree] if isinstance(tree, list) else tree

    return kept(after)


def spelling(name: str) -> str:
    """The same for a column and for a program's name of it."""
    return name.replace("_", "").strip('"').lower()


def _children(tree: JsonValue, path: TreePath) -> list[tuple[TreePath, JsonValue]]:
    if isinstance(tree, dict):
        return [((*path, key), child) for key, child in tree.items()]
    if not isinstance(tree, list):
        return []
    is_row = len(tree) <= _LONGEST_ROW and not any(isinstance(each, list | dict) for each in tree)
    return [((*path, str(index) if is_row else "*"), child) for index, child in enumerate(tree)]


def _leaves(tree: JsonValue, path: TreePath) -> Iterator[tuple[TreePath, JsonValue]]:
    if not isinstance(tree, list | dict):
        yield path, tree
    for child_path, child in _children(tree, path):
        yield from _leaves(child, child_path)


def _common_fields(*trees: JsonValue) -> dict[JsonValue, set[str]]:
    """By class, what all its objects have. A field that is new, or is not loaded, is no difference."""
    fields: dict[JsonValue, set[str]] = {}
    unread = list(trees)
    while unread:
        if isinstance(tree := unread.pop(), dict) and _CLASS in tree:
            name = str(tree[_CLASS])
            fields[name] = fields.get(name, set(tree)) & set(tree)
        unread += [child for _, child in _children(tree, ())]
    return fields


def _comparable(tree: JsonValue, path: TreePath, noise: Noise, fields: Mapping[JsonValue, set[str]]) -> JsonValue:
    if not isinstance(tree, list | dict):
        return "(varies)" if path in noise.paths or (path, tree) in noise.values else tree
    children = [
        (child_path[-1], _comparable(child, child_path, noise, fields)) for child_path, child in _children(tree, path)
    ]
    if isinstance(tree, dict):
        return {key: child for key, child in children if _CLASS not in tree or key in fields[str(tree[_CLASS])]}
    items = [child for _, child in children]
    return sorted(items, key=_key) if path[0] == "tables" else items


def _differences(old: JsonValue, new: JsonValue, path: TreePath, ignored: Set[str]) -> Iterator[TreeDifference]:
    if old == new:
        return
    if path[:1] == ("tables",) and len(path) == 2:
        yield TreeDifference("values", path, old or {}, new or {})
    elif isinstance(old, dict) and isinstance(new, dict):
        if old.keys() != new.keys() and path != ("tables",):
            yield TreeDifference("contract", path, old, new)
        else:
            for key in old | new:
                yield from _differences(old.get(key), new.get(key), (*path, key), ignored)
    elif isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):
            yield TreeDifference("grain", path, old, new)
        elif sorted(old, key=_key) == sorted(new, key=_key):
            yield TreeDifference("order", path, old, new)
        else:
            for index, pair in enumerate(zip(old, new, strict=True)):
                yield from _differences(*pair, (*path, str(index)), ignored)
    elif _is_text(old) and _is_text(new):
        yield from _between_texts(str(old), str(new), path, ignored)
    elif old is None or new is None:
        yield TreeDifference("null", path, old, new)
    else:
        is_retyped = str(old).partition(" (")[0] == str(new).partition(" (")[0]
        yield TreeDifference("values" if _form(old) == _form(new) and not is_retyped else "contract", path, old, new)


def _between_texts(old: str, new: str, path: TreePath, ignored: Set[str]) -> Iterator[TreeDifference]:
    a, b = ([word for word in words_in(text) if word not in ignored] for text in (old, new))
    if only_in_one := frozenset([*(Counter(a) - Counter(b)), *(Counter(b) - Counter(a))]):
        yield TreeDifference("values", path, old, new, only_in_one)
    elif a != b:
        yield TreeDifference("order", path, old, new, frozenset())
    elif words_in(old) == words_in(new) and not _is_prose(old):
        yield TreeDifference("values", path, old, new, frozenset())


def _form(value: JsonValue) -> tuple[type, bool]:
    """A date is of another form than a moment."""
    return type(value), isinstance(value, str) and bool(re.fullmatch(r"\d{4}-\d\d-\d\d", value))


def _is_text(leaf: JsonValue) -> bool:
    return isinstance(leaf, str) and leaf.startswith('"')


def _is_prose(leaf: JsonValue) -> bool:
    return _is_text(leaf) and len(str(leaf).split(maxsplit=_WORDS_OF_PROSE)) >= _WORDS_OF_PROSE


def _key(tree: JsonValue) -> str:
    return json.dumps(tree, sort_keys=True)
