"""JSON documents built from the keys and constants that the SQL reads."""

import json
from collections.abc import Iterator

from harness.evidence.generator.hints import Phrase
from harness.evidence.generator.pools import ColumnHints, Pool, distinct

_OTHER_LEAVES: list[object] = [None, "a", "", 1, 0, 2.5, "1", True, False, [], ["a"], ["a", "a"], {}]


def document_pool(hints: ColumnHints, size: int) -> Pool:
    exact: list[object] = []
    near: list[object] = []
    for phrase in hints.phrases:
        for path, leaf in _readings(phrase):
            exact.append(_nested(path, leaf))
            near += [_nested(path, other) for other in [*_lookalikes(leaf), *_OTHER_LEAVES]]
            near += [_nested(path[:depth], {}) for depth in range(1, len(path))]
    # Conditions on several keys are met only by a document that has them all.
    whole: object = {}
    for document in reversed(exact):
        whole = _merged(whole, document)
    near += [_merged(whole, document) for document in near]
    plain: list[object] = [{"a": index + 1} for index in range(size)]
    edges: list[object] = [{}, {"a": None}, {"a": {"b": 1}}, [], [1], [{"a": 1}, {"a": 1}], None]
    groups = (plain, [whole, *exact] if exact else [], near[:160], edges)
    return Pool(*(distinct(json.dumps(document) for document in group) for group in groups))


def _readings(phrase: Phrase) -> Iterator[tuple[list[str], object]]:
    """Each way to read a phrase's constants as a path and the value at its end."""
    path: list[str] = []
    for text in phrase.strings:
        if isinstance(document := _parsed(text), dict | list):
            yield from _leaves(path, document)
        elif text.startswith(("{", "$.")):
            path = [*path, *text.strip("{}$.").replace(".", ",").replace(" ", "").split(",")]
        else:
            path = [*path, text]
    if path:
        for number in phrase.numbers:
            yield path, _parsed(number)
        if len(path) > 1:
            yield path[:-1], path[-1]
            yield from ((path[:1], text) for text in path[1:-1])
        yield path, True if "true" in phrase.names or "boolean" in phrase.names else 1


def _leaves(path: list[str], document: object) -> Iterator[tuple[list[str], object]]:
    yield path, document
    if isinstance(document, dict):
        for key, value in document.items():
            yield from _leaves([*path, key], value)


def _lookalikes(leaf: object) -> list[object]:
    """Values that one operator takes for the leaf and another does not."""
    found = [_parsed(leaf) if isinstance(leaf, str) else json.dumps(leaf), [leaf], [leaf, leaf]]
    return [*found, leaf + 1, leaf - 1, leaf * 10] if isinstance(leaf, int | float) else found


def _parsed(text: str) -> object:
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text


def _nested(path: list[str], leaf: object) -> object:
    return {path[0]: _nested(path[1:], leaf)} if path else leaf


def _merged(first: object, second: object) -> object:
    if isinstance(first, dict) and isinstance(second, dict):
        return first | {key: _merged(first.get(key), value) for key, value in second.items()}
    return second
