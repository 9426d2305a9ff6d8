"""Pairs the SQL that stands in a piece of the base with the patch's: queries, views and functions."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from harness.checks.pairing.pair import Pair, Pairing, Unpaired, best_matches
from harness.languages.sql_files import changed_line
from harness.languages.sql_texts import SqlText
from harness.sql.statement import Sql
from harness.workspace.change import FileChange

VIEW = re.compile(
    r"(?is)CREATE\s+(?:OR\s+REPLACE\s+)?(?:MATERIALIZED\s+)?VIEW\s+(?:IF\s+NOT\s+EXISTS\s+)?(?P<name>[^\s(]+).*?"
    r"\sAS\s+(?P<query>(?:SELECT|WITH|\().*?)(?:\s+WITH\s+(?:(?:NO\s+)?DATA|(?:\w+\s+)?CHECK\s+OPTION))?\s*;?\s*\Z"
)
_FUNCTION = re.compile(r"(?is)CREATE\s+(?:OR\s+REPLACE\s+)?FUNCTION\s+(?P<name>[^\s(]+)\s*\(")
_OLD_FUNCTION = "querywright_before"
_MOST_MATCHINGS = 10_000


@dataclass(frozen=True)
class _Found:
    path: str
    kind: Literal["query", "view", "function"]
    name: str
    sql: Sql
    line: int

    @property
    def label(self) -> str:
        name = (
            f"{'the query in' if self.kind == 'query' else 'the ' + self.kind} {self.name}"
            if self.name
            else "the query"
        )
        return f"{name} in {self.path}"

    @property
    def identity(self) -> tuple[str, ...]:
        return self.kind, *(f"{token.kind} {token.text}" for token in self.sql.tokens if token.syntax != ";")


def pair_static(file: FileChange, before: Sequence[SqlText], after: Sequence[SqlText]) -> Pairing:
    """`before` and `after` are the texts of one piece of the file."""
    old, new = list(_found(file, before)), list(_found(file, after))
    identities = [[found.identity for found in side] for side in (old, new)]
    if len(old) == len(new) and all(_takes_its_place(*pair) for pair in zip(old, new, strict=True)):
        # By position, which also shows two statements that have changed places.
        matches = [(a, b) for a, b in zip(old, new, strict=True) if a.identity != b.identity]
        gone, come = [a for a, _ in matches], [b for _, b in matches]
    else:
        kept = set(identities[0]) & set(identities[1])
        gone, come = ([found for found in side if found.identity not in kept] for side in (old, new))
        matches = best_matches(gone, come, _likeness) if len(gone) * len(come) <= _MOST_MATCHINGS else []
    pairing = Pairing()
    for pair in matches:
        _add(pairing, *pair)
    matched = {id(found) for pair in matches for found in pair}
    pairing.unpaired += [Unpaired(f.sql, f"{f.label} is removed", "base") for f in gone if id(f) not in matched]
    pairing.unpaired += [Unpaired(f.sql, f"{f.label} is new", "patch") for f in come if id(f) not in matched]
    return pairing


def definitions_in(texts: Iterable[SqlText]) -> dict[str, SqlText]:
    """The last definition of each view and function."""
    return {text.defines: text for text in texts if text.defines}


def pair_definitions(file: FileChange, earlier: Mapping[str, SqlText], after: Sequence[SqlText]) -> Pairing:
    """The views and functions that a migration or a schema file defines anew. `earlier` holds the base's."""
    pairing = Pairing()
    for name, text in definitions_in(after).items():
        for old, new in zip(
            _found(file, [earlier[name]] if name in earlier else []), _found(file, [text]), strict=False
        ):
            if old.kind == new.kind and old.identity != new.identity:
                _add(pairing, old, new, name)
    return pairing


def _add(pairing: Pairing, before: _Found, after: _Found, defines: str = "") -> None:
    if after.kind != "function":
        pair = Pair(after.label, after.path, before.sql, after.sql, line=after.line)
        is_comparable = _parameter_meanings(before.sql) == _parameter_meanings(after.sql)
        lack = f"the parameters of {after.label} changed"
    else:
        pair = _function_pair(before, after)
        is_trigger = re.search(r"(?i)\bRETURNS\s+(?:event_)?trigger\b", after.sql.text)
        is_comparable = not is_trigger and _argument_types(before.sql) == _argument_types(after.sql)
        lack = f"{after.label} is a trigger's, or its signature changed"
    if is_comparable:
        pairing.pairs.append(replace(pair, defines=defines))
    else:
        pairing.unpaired.append(Unpaired(after.sql, lack))


def _found(file: FileChange, texts: Iterable[SqlText]) -> Iterator[_Found]:
    for text in (text for text in texts if text.whole):
        line = changed_line(file, text.lines)
        if view := VIEW.match(text.text):
            yield _Found(file.path, "view", view["name"].lower(), Sql(view["query"]), line)
        elif function := _FUNCTION.match(text.text):
            yield _Found(file.path, "function", function["name"].lower(), Sql(text.text), line)
        elif (sql := Sql(text.text)).is_query:
            yield _Found(file.path, "query", text.name, sql, line)


def _takes_its_place(old: _Found, new: _Found) -> bool:
    return (old.kind, old.name) == (new.kind, new.name) and (old.kind != "query" or old.sql.is_read == new.sql.is_read)


def _likeness(old: _Found, new: _Found) -> float:
    return old.sql.likeness(new.sql) + 1 if _takes_its_place(old, new) else 0.0


def _parameter_meanings(sql: Sql) -> list[str]:
    """A named parameter means its name. A positional one means the column that it stands beside, in its position."""
    meanings: dict[str, str] = {}
    for index, token in enumerate(sql.tokens):
        if token.kind != "parameter":
            continue
        if token.text == "%s" or token.text[0] == "$":
            position = f"{len(meanings):04}" if token.text == "%s" else token.text[1:].zfill(4)
            meanings.setdefault(position, sql.column_beside(index))
        else:
            name = re.findall(r"\w+", token.text)[0]
            meanings[name] = name
    return [meanings[key] for key in sorted(meanings)]


def _function_pair(old: _Found, new: _Found) -> Pair:
    """The base's version is created under another name beside the patch's, and both are called."""
    arguments = _argument_types(new.sql)
    values = ", ".join(f"CAST(${number} AS {type_})" for number, type_ in enumerate(arguments, 1))
    before, after = (Sql(f"SELECT * FROM {name}({values}) AS result") for name in (_OLD_FUNCTION, new.name))
    setup = _FUNCTION.sub(f"CREATE FUNCTION {_OLD_FUNCTION}(", old.sql.text, count=1)
    return Pair(new.label, new.path, before, after, setup=setup, line=new.line)


def _argument_types(function: Sql) -> list[str]:
    """Of the input arguments. One that has more than a word is taken to start with its name."""
    arguments: list[list[str]] = [[]]
    depth = 0
    for index, token in enumerate(function.tokens):
        depth -= token.syntax == ")"
        if token.syntax == ")" and depth == 0:
            break
        if token.syntax == "," and depth == 1:
            arguments.append([])
        elif depth:
            arguments[-1].append(function.source_of(index))
        depth += token.syntax == "("
    texts = [re.sub(r"(?is)^IN(?:OUT)? | (?:DEFAULT|=) .*", "", " ".join(words)) for words in arguments if words]
    return [re.sub(r"^\w+ (?=[\w\"])", "", text) for text in texts if not text.upper().startswith("OUT ")]
