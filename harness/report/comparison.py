"""A comparison, for the terminal and as JSON."""

import functools
from collections import Counter

from harness.core.comparison import Answer, Comparison, Grid, Witness
from harness.core.text import counted, listed, one_line
from harness.report.search import caveat_lines, nothing_found, shortfall_lines
from harness.report.tables import indented, printable, side_by_side, text_table

_WIDTH = 120
_MOST_COLUMNS = 7


def comparison_fields(comparison: Comparison) -> dict[str, object]:
    """`differs`, `kinds` and `witness` are public. The rest may change with `version`."""
    return {
        "version": 1,
        "differs": comparison.differs,
        "kinds": comparison.kinds,
        "witness": comparison.witnesses[0].sql if comparison.witnesses else None,
        **comparison.model_dump(mode="json", exclude={"caveats"}),
    }


def comparison_text(comparison: Comparison) -> str:
    lines = [_verdict(comparison), *shortfall_lines(comparison)]
    for number, witness in enumerate(comparison.witnesses, start=1):
        heading = f"{number}. {witness.shape[0].upper()}{witness.shape[1:]} ({', '.join(witness.kinds)})"
        lines += ["", printable(f"{heading}: {witness.summary}"), *indented(witness_lines(witness), 3)]
    notes = [f"Undetermined: {note}" for note in comparison.undetermined]
    if comparison.masked:
        notes.append(f"Masked, as it differs between two runs of one query: {', '.join(comparison.masked)}.")
    notes += caveat_lines(comparison)
    return "\n".join([*lines, *([""] if notes else []), *map(printable, notes)])


def witness_lines(witness: Witness, sides: tuple[str, str] = ("before", "after")) -> list[str]:
    """The witness's rows, and below them both results side by side."""
    grids = [titled_grid(table.name, table) for table in witness.tables] or [["(no rows are added to any table)"]]
    lines = ["", *packed(grids)]
    if left_out := [f"{table.name}.{column}" for table in witness.tables for column in table.left_out]:
        lines += ["", printable(f"Not shown, with ordinary values: {listed(left_out)}.")]
    if witness.parameters:
        lines += ["", printable("with " + ", ".join(f"{name} = {sql}" for name, sql in witness.parameters.items()))]
    typed = "contract" in witness.kinds
    before, after = (
        _answer(sides[0], witness.before, witness.after, typed),
        _answer(sides[1], witness.after, witness.before, typed),
    )
    return [*lines, "", *packed([before, after]), *(["", printable(witness.cause)] if witness.cause else [])]


def packed(blocks: list[list[str]]) -> list[str]:
    """Side by side if they fit, and else one below the other."""
    together = functools.reduce(side_by_side, blocks)
    return together if max(map(len, together)) <= _WIDTH else [line for block in blocks for line in ["", *block]][1:]


def _verdict(comparison: Comparison) -> str:
    if comparison.differs:
        return f"The queries differ: {', '.join(comparison.kinds)}."
    before, after = comparison.before_returned_rows, comparison.after_returned_rows
    tried = f"No difference found in {counted(comparison.data_sets, 'data set')}."
    if not comparison.complete:
        return nothing_found(comparison, tried)
    if before == after:
        rows = f"The queries returned or wrote rows on {before:,} of them. This is evidence, not a proof."
    else:
        rows = f"Before returned or wrote rows on {before:,} of them, after on {after:,}. This is not a proof."
    return f"{tried} {rows}"


def _answer(side: str, answer: Answer, other: Answer, typed: bool) -> list[str]:
    if answer.error:
        return [side, printable(f"ERROR: {one_line(answer.error, 110)}")]
    result = answer.result
    if typed:
        columns = [f"{name} ({type_})" for name, type_ in zip(result.columns, answer.types, strict=True)]
        result = Grid(columns=columns, rows=result.rows)
    blocks = [titled_grid(side, result if typed else _narrowed(result, other.result))] if result.columns else []
    # Where the returned rows already show the difference, the tables would only repeat it.
    if typed or Counter(answer.result.rows) == Counter(other.result.rows):
        counterparts = {table.name: table for table in other.tables}
        blocks += [titled_grid(f"{side}: {t.name}", _narrowed(t, counterparts.get(t.name, t))) for t in answer.tables]
    return [line for block in blocks for line in ["", *block]][1:] or [side, "(succeeded)"]


def _narrowed(grid: Grid, other: Grid) -> Grid:
    """A wide grid, cut down to its first column and the briefest of those in which the two sides differ."""
    if len(grid.columns) <= _MOST_COLUMNS or grid.columns != other.columns:
        return grid

    def dullness(index: int) -> tuple[bool, int]:
        ours, theirs = ([row[index] for row in side.rows] for side in (grid, other))
        return ours == theirs, max((len(cell or "NULL") for cell in ours + theirs), default=0)

    kept = [0, *sorted(sorted(range(1, len(grid.columns)), key=dullness)[: _MOST_COLUMNS - 3])]
    columns = [*(grid.columns[index] for index in kept), f"({len(grid.columns) - len(kept)} more)"]
    return Grid(name=grid.name, columns=columns, rows=[(*(row[index] for index in kept), "…") for row in grid.rows])


def titled_grid(title: str, grid: Grid) -> list[str]:
    return [printable(title), *text_table(grid.columns, grid.rows)]
