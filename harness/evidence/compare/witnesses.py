"""Turns an observed difference into the record that people read."""

from collections import Counter

from harness.core.comparison import Answer, Grid, Shape, Witness
from harness.core.records import DifferenceKind
from harness.core.text import counted, listed, squeeze
from harness.evidence.compare.arena import Arena
from harness.evidence.compare.judge import Observation
from harness.evidence.compare.results import RESULT, Mask, Mismatch, Result, Rows, shared_items, unequal_parts
from harness.evidence.generator.material import Material
from harness.evidence.generator.tables import Row, Table

_NO_ROWS = "SELECT 'this witness needs no rows';\n"
_FEW_COLUMNS = 6
_KIND_OF_SHAPE: dict[Shape, DifferenceKind] = {
    "fan-out": "grain", "equal values": "grain", "unmerged parts": "grain", "NULL": "null", "tie": "order",
}  # fmt: skip
_ABOUT_MISSING_ROWS = {"left", "right", "full", "null", "coalesce"}


def contract_changes(seen: Observation) -> list[str]:
    if seen.before.error or seen.after.error:
        return []
    old, new = seen.before.returned, seen.after.returned
    if len(old.columns) != len(new.columns):
        return [f"the columns were ({listed(list(old.columns), 8)}) and are ({listed(list(new.columns), 8)})"]
    names = [f"column {a} became {b}" for a, b in zip(old.columns, new.columns, strict=True) if a != b]
    types = zip(new.columns, old.types, new.types, strict=True)
    return names + [f"{name} was {a} and is {b}" for name, a, b in types if a != b]


def contract_witness(arena: Arena, seen: Observation) -> Witness:
    return _witness(arena, seen, "any data", ["contract"], "; ".join(contract_changes(seen)) + ".", [])


def row_witness(arena: Arena, seen: Observation, found: Mismatch, shape: Shape, mask: Mask) -> Witness:
    if found == "error":
        summary = "only before fails." if seen.before.error else "only after fails."
        return _witness(arena, seen, shape, ["error"], summary, [])
    if found == "order":
        return _witness(arena, seen, shape, ["order"], "the same rows come in another order.", [])
    parts = unequal_parts(seen.before, seen.after, mask)
    old, new = (Counter(rows) for rows in shared_items(seen.before, seen.after, parts[0], mask))
    kinds: list[DifferenceKind] = [_KIND_OF_SHAPE[shape]] if shape in _KIND_OF_SHAPE else []
    if old.keys() == new.keys():
        kinds.append("grain")
    lost, gained = (sum(row.count(None) for row in rows.elements()) for rows in (old - new, new - old))
    if (lost != gained and old.total() == new.total()) or (shape == "empty" and _minds_missing_rows(arena.material)):
        kinds.append("null")
    if not kinds or old.total() == new.total():
        kinds.append("values")
    if parts[0] != RESULT:
        summary = f"they leave different rows in {listed(parts)}."
    elif old.total() == new.total():
        summary = "the values differ."
    else:
        summary = f"before returns {counted(old.total(), 'row')}, after {new.total():,}."
    return _witness(arena, seen, shape, list(dict.fromkeys(kinds)), summary, [part for part in parts if part != RESULT])


def _minds_missing_rows(material: Material) -> bool:
    return not _ABOUT_MISSING_ROWS.isdisjoint(material.hints.names)


def _witness(
    arena: Arena, seen: Observation, shape: Shape, kinds: list[DifferenceKind], summary: str, written: list[str]
) -> Witness:
    data = seen.trial.data
    shown = {column for result in seen.results for column in result.returned.columns}
    shown = shown if len(shown) <= _FEW_COLUMNS else set()
    by_table = data.by_table()
    tables = [table for table in arena.material.tables.values() if table in by_table]
    parameters = {parameter.label: seen.trial.values[parameter.name] for parameter in arena.parameters}
    bindings = "".join(f"-- {squeeze(f'{label} = {value}')}\n" for label, value in parameters.items())
    return Witness(
        shape=shape,
        kinds=kinds,
        summary=summary,
        sql=bindings + (arena.sql(data) or _NO_ROWS),
        tables=[_data_grid(table, by_table[table], arena.material, shown, table.name in written) for table in tables],
        parameters=parameters,
        before=_answer(seen.before, written),
        after=_answer(seen.after, written),
    )


def _data_grid(table: Table, rows: list[Row], material: Material, returned: set[str], whole: bool) -> Grid:
    """A column is shown if the queries name it, if it ties rows together, or if it is not plain and so may matter."""
    keys = {*table.linking_columns, *next(iter(table.keys), ()), *(table.merge_key or ()), *returned}
    columns = [
        name
        for name, pool in material.pools[table].items()
        if (whole and len(table.columns) <= _FEW_COLUMNS)
        or name in keys
        or material.matters(name)
        or any(row.values[name] not in pool.plain for row in rows)
    ] or list(table.columns)
    return Grid(name=table.name, columns=columns, rows=[row.pick(columns) for row in rows])


def _answer(result: Result, written: list[str]) -> Answer:
    tables = [_grid(name, result.parts[name]) for name in written]
    return Answer(
        result=_grid("", result.returned), types=list(result.returned.types), error=result.error, tables=tables
    )


def _grid(name: str, rows: Rows) -> Grid:
    return Grid(name=name, columns=list(rows.columns), rows=list(rows.cells))
