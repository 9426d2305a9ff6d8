"""Pairs the SQL that stands in the base's files with the patch's: queries, views and functions."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from harness.core.text import one_line
from harness.sql.changes import changed_line
from harness.sql.pair import Pair, Pairing, best_matches
from harness.sql.statement import Sql
from harness.sql.texts import is_migration, sql_texts
from harness.workspace.change import FileChange

VIEW = re.compile(
    r"(?is)CREATE\s+(?:OR\s+REPLACE\s+)?(?:MATERIALIZED\s+)?VIEW\s+(?:IF\s+NOT\s+EXISTS\s+)?(?P<name>[^\s(]+).*?"
    r"\sAS\s+(?P<query>(?:SELECT|WITH|\().*?)(?:\s+WITH\s+(?:(?:NO\s+)?DATA|(?:\w+\s+)?CHECK\s+OPTION))?\s*;?\s*\Z"
)
_FUNCTION = re.compile(r"(?is)CREATE\s+(?:OR\s+REPLACE\s+)?FUNCTION\s+(?P<name>[^\s(]+)\s*\(")
_OLD_FUNCTION = "querywright_before"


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


def pair_static(files: Sequence[FileChange], earlier_schema: Sequence[FileChange] = ()) -> Pairing:
    """`earlier_schema` holds the base's schema files in order, where a view that a migration replaces is found."""
    old = [found for file in files for found in _in_file(file, file.before)]
    new = [found for file in files for found in _in_file(file, file.after)]
    defined = {(f.kind, f.name): f for file in earlier_schema for f in _in_file(file, file.before) if f.kind != "query"}
    old += [
        defined[key] for f in new if (key := (f.kind, f.name)) in defined and key not in {(o.kind, o.name) for o in old}
    ]
    gone = [found for found in old if found.identity not in {other.identity for other in new}]
    come = list({f.identity: f for f in new if f.identity not in {other.identity for other in old}}.values())

    pairing = Pairing()
    matches = best_matches(gone, come, _likeness)
    for before, after in matches:
        if after.kind == "function":
            _pair_functions(before, after, pairing)
        elif (meanings := [_parameter_meanings(side.sql) for side in (before, after)])[0] != meanings[1]:
            pairing.gaps.append(
                f"The parameters of {after.label} changed, so its text was not compared with the base's."
            )
        else:
            pairing.pairs.append(Pair(after.label, after.path, before.sql, after.sql, line=after.line))
    alone = [found for found in come if not any(found is after for _, after in matches)]
    pairing.gaps += [f"New, with nothing on the base to compare it with: {found.label}." for found in alone]
    pairing.unpaired = len(come) - len(pairing.pairs)
    return pairing


def _in_file(file: FileChange, source: str) -> Iterator[_Found]:
    path = file.path
    for found in (found for found in sql_texts(path, source) if found.whole):
        line = changed_line(file, found.lines)
        if view := VIEW.match(found.text):
            yield _Found(path, "view", view["name"].lower(), Sql(view["query"]), line)
        elif function := _FUNCTION.match(found.text):
            yield _Found(path, "function", function["name"].lower(), Sql(found.text), line)
        elif Sql(found.text).is_query and not is_migration(path):
            yield _Found(path, "query", found.name, Sql(found.text), line)


def _likeness(old: _Found, new: _Found) -> float:
    same_place = old.name == new.name and (old.path == new.path or old.kind != "query")
    if old.kind != new.kind or (old.kind != "query" and not same_place):
        return 0.0
    alike = old.sql.likeness(new.sql)
    return alike + (same_place and (old.kind != "query" or old.sql.is_read == new.sql.is_read))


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


def _pair_functions(old: _Found, new: _Found, pairing: Pairing) -> None:
    """The base's version is created under another name beside the patch's, and both are called."""
    arguments = _argument_types(new.sql)
    if arguments != _argument_types(old.sql) or re.search(r"(?i)\bRETURNS\s+(?:event_)?trigger\b", new.sql.text):
        pairing.gaps.append(f"A trigger or a changed signature cannot be compared: {one_line(new.label)}.")
        return
    values = ", ".join(f"CAST(${number} AS {type_})" for number, type_ in enumerate(arguments, 1))
    before, after = (Sql(f"SELECT * FROM {name}({values}) AS result") for name in (_OLD_FUNCTION, new.name))
    setup = _FUNCTION.sub(f"CREATE FUNCTION {_OLD_FUNCTION}(", old.sql.text, count=1)
    pairing.pairs.append(Pair(new.label, new.path, before, after, setup=setup, line=new.line))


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
