"""The witness of a replayed call, as text."""

import difflib
import itertools
import re
from collections.abc import Iterator
from typing import TypeGuard

from pydantic import JsonValue
from rich.cells import cell_len

from harness.core.outcomes import CLASS, Fields, inline, is_response, is_written, key_of, row_writes
from harness.core.replay import CallWitness
from harness.core.text import counted, listed, one_line
from harness.report.comparison import packed, titled_grid
from harness.report.tables import WIDTH, indented, printable

_MOST_LINES = 14
_MOST_TABLES = 3
_MOST_FIELDS = 8
_ASPECTS = {
    "returns": "What it returns", "raises": "What it raises", "prints": "What it prints", "tables": "What it writes",
    "commits": "What it commits", "mocks": "What it hands to mocks",
}  # fmt: skip
_GENERATED = "Some rows are generated: the schema allows them, but the application may never write them."


def call_lines(witness: CallWitness) -> list[str]:
    """The rows, and then what each side did, with the lines that differ marked."""
    named = [table for table in witness.tables if table.name not in witness.background]
    # A table comes after those that it refers to, so the last are the nearest to the result. Those written are nearer.
    outcome = set(re.findall(r"\w+", f"{witness.aspect} {witness.before} {witness.after}"))
    nearest = sorted(named, key=lambda table: table.name in outcome)[-_MOST_TABLES:]
    tables = [table for table in named if table in nearest]
    lines = packed([titled_grid(table.name, table) for table in tables] or [["(no rows in the tables that it uses)"]])
    if others := [table.name for table in witness.tables if table not in tables]:
        lines.append(printable(f"(and rows of {listed(others, 4)})"))
    lines += ["", *[_GENERATED] * witness.is_generated]
    lines += [f"The clock says {witness.clock}."] if witness.clock else []
    aspect, _, place = witness.aspect.partition(".")
    what = f"What it writes to {place}" if aspect == "tables" and place else _ASPECTS.get(aspect, aspect.capitalize())
    legend = f"{what}, before (-) and after (+)"
    if witness.aspect == "another writer":
        lines.append(
            f"The call waits before write {witness.write}, while another session commits the value marked (-)."
        )
        legend = "What is left in the end, before (-) and after (+)"
    elif witness.aspect == "a new reference":
        lines.append(f"The call waits before write {witness.write}, while another session commits a row.")
        legend = "That row (-), and what the patch's call then raises (+)"
    elif witness.kind == "race":
        other = ", with the same values in another order," if witness.in_other_order else ""
        lines += [printable(f"The other call is {witness.rival}.")] if witness.rival else []
        lines.append(f"One call waits before write {witness.write}, while a second{other} goes as far as it can.")
        legend = "The patch, one call after the other (-) and both at once (+)"
    elif witness.kind == "reference":
        legend = f"{what}, by the reference (-) and by the patch (+)"
    elif witness.write:
        what = what if aspect == "raises" else "What stays committed"
        legend = f"{what} when write {witness.write} fails, before (-) and after (+)"
    before, after = _without_bodies(witness.before, witness.after)
    before, after = _with_writes(before), _with_writes(after)
    dull = _equal_fields(before, after)
    return [*indented([*lines, printable(f"{legend}:")]), *_diff(*(_lines(_without(x, dull)) for x in (before, after)))]


def _diff(before: list[str], after: list[str]) -> list[str]:
    marked = list(difflib.unified_diff(before, after, n=1, lineterm=""))[3:]
    lines = ["  …" if line.startswith("@@") else printable(f"{line[0]} {line[1:]}") for line in marked[:_MOST_LINES]]
    if (rest := len(marked) - _MOST_LINES) > 0:
        return [*lines, f"  (and {counted(rest, 'more line')})"]
    changed = [place for place, line in enumerate(lines) if line[0] != " "]
    if [lines[place][0] for place in changed] == ["-", "+"] and len(lines[changed[1]]) <= WIDTH:
        lines[changed[1] + 1 : changed[1] + 1] = _underlining(lines[changed[0]][2:], lines[changed[1]][2:])
    return lines


def _underlining(old: str, new: str) -> list[str]:
    """A line that marks the values which are new. None if all of the line is, or nothing."""
    was, now = (re.findall(r"[\w.:+-]+|.", line) for line in (old, new))
    blocks = difflib.SequenceMatcher(None, was, now, autojunk=False).get_matching_blocks()
    same = {block.b + offset for block in blocks for offset in range(block.size)}
    marks = "".join((" " if place in same else "^") * cell_len(word) for place, word in enumerate(now))
    return [f"  {marks.rstrip()}"] if "^" in marks and any(now[place][0].isalnum() for place in same) else []


def _without_bodies(before: JsonValue, after: JsonValue) -> tuple[JsonValue, JsonValue]:
    """Responses with different statuses have nothing in common, and an error's page says nothing."""
    if is_response(before) and is_response(after) and before["status"] != after["status"]:
        return _in_brief(before), _in_brief(after)
    if is_response(before) and is_response(after) and before.get("headers") == after.get("headers"):
        return _without_headers(before), _without_headers(after)
    return before, after


def _without_headers(response: Fields) -> Fields:
    return {key: value for key, value in response.items() if key != "headers"}


def _in_brief(response: Fields) -> str:
    fields = _without_headers(response).items()
    return inline({key: value for key, value in fields if value and len(inline(value)) <= WIDTH})


def _with_writes(tree: JsonValue) -> JsonValue:
    """With each table's old and new rows put as what was done to them."""
    if is_written(tree):
        return "\n".join(_write(was, row) for was, row in row_writes(tree))
    return {key: _with_writes(child) for key, child in tree.items()} if isinstance(tree, dict) else tree


def _write(was: Fields, row: Fields) -> str:
    if not (was and row):
        return f"{'inserts' if row else 'deletes'} {inline(row or was)}"
    key = key_of(row)
    changes = (f"{name} {inline(was[name])} → {inline(row[name])}" for name in row if was[name] != row[name])
    return f"updates {key}={inline(row[key])}: {', '.join(changes)}"


def _equal_fields(before: JsonValue, after: JsonValue) -> set[str]:
    """Of wide rows that both sides have: the columns in which they agree, but for the first."""
    old, new = (list(_rows(each)) for each in (before, after))
    names = {name for row in (*old, *new) for name in list(row)[1:] if name not in ("id", CLASS)}
    if not (old and new) or len(old) != len(new):
        return {name for row in (*old, *new) for name in list(row)[_MOST_FIELDS:]}
    return {name for name in names if [row.get(name) for row in old] == [row.get(name) for row in new]}


def _rows(tree: JsonValue) -> Iterator[dict[str, JsonValue]]:
    if _is_wide_row(tree):
        yield tree
    elif isinstance(tree, list | dict):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from _rows(child)


def _is_wide_row(tree: JsonValue) -> TypeGuard[dict[str, JsonValue]]:
    return isinstance(tree, dict) and len(tree) > 3 and not any(isinstance(v, list | dict) for v in tree.values())


def _without(tree: JsonValue, fields: set[str]) -> JsonValue:
    if isinstance(tree, dict):
        return {key: _without(each, fields) for key, each in tree.items() if not (key in fields and _is_wide_row(tree))}
    return [_without(each, fields) for each in tree] if isinstance(tree, list) else tree


def _lines(tree: JsonValue) -> list[str]:
    """On one line if it fits, and else a line for each part."""
    if isinstance(tree, str) and "\n" in tree:
        return [one_line(line, 2 * WIDTH) for line in tree.removeprefix('"').splitlines() if line.strip()]
    if len(whole := inline(tree)) <= WIDTH * 2 // 3 or not isinstance(tree, list | dict):
        return [one_line(whole, 2 * WIDTH)]
    if isinstance(tree, list):
        return list(itertools.chain(*([row] if len(row := inline(each)) <= WIDTH else _lines(each) for each in tree)))
    parts = ((key, _lines(child)) for key, child in tree.items() if child != [])
    return [
        line
        for key, own in parts
        for line in ([f"{key}: {own[0]}"] if len(own) == 1 else [f"{key}:", *(f"  {each}" for each in own)])
    ]
