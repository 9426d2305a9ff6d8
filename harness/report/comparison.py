"""A comparison, for the terminal and as JSON."""

import functools
from collections import Counter
from collections.abc import Set

from harness.core.comparison import Answer, Comparison, Grid, Witness, unequal_cells, unmatched_rows
from harness.core.text import counted, listed, one_line
from harness.report.search import caveat_lines, nothing_found, shortfall_lines
from harness.report.tables import WIDTH, indented, printable, shown, side_by_side, text_table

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
    return together if max(map(len, together)) <= WIDTH else [line for block in blocks for line in ["", *block]][1:]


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
    result, blocks = answer.result, []
    if typed and result.columns:
        ours, theirs = (
            [f"{name} ({type_})" for name, type_ in zip(each.result.columns, each.types, strict=True)]
            for each in (answer, other)
        )
        changed = [place for place, column in enumerate(ours) if column not in theirs]
        cells = {(0, place) for place in changed}
        blocks.append(titled_grid(side, Grid(columns=ours, rows=result.rows), cells))
    elif result.columns:
        blocks.append(_beside(side, result, other.result))
    # Where the returned rows already show the difference, the tables would only repeat it.
    if typed or Counter(answer.result.rows) == Counter(other.result.rows):
        counterparts = {table.name: table for table in other.tables}
        blocks += [_beside(f"{side}: {t.name}", t, counterparts.get(t.name, t)) for t in answer.tables]
    return [line for block in blocks for line in ["", *block]][1:] or [side, "(succeeded)"]


def _beside(title: str, grid: Grid, other: Grid) -> list[str]:
    """With marks on the cells that `other` has differently, and on all of a row that it lacks."""
    if len(grid.rows) == len(other.rows):
        return titled_grid(title, grid, {(row, column) for row, _, column in unequal_cells(grid, other)}, other)
    lacking = unmatched_rows(grid, other)
    return titled_grid(title, grid, {(row, column) for row in lacking for column in range(len(grid.columns))}, other)


def titled_grid(
    title: str, grid: Grid, marked: Set[tuple[int, int]] = frozenset(), other: Grid | None = None
) -> list[str]:
    """A wide grid is cut down to its first column, the marked or edited ones, and the briefest of the rest.

    `other` is set beside it, and so has to lose the same columns.
    """
    rows = grid.rows + (other.rows if other and other.columns == grid.columns else [])
    widths = [max(len(shown(cell)) for cell in column) + 3 for column in zip(grid.columns, *rows, strict=True)]
    wanted = {column for _, column in marked}
    wanted |= {place for place, name in enumerate(grid.columns) if name in grid.edited}
    kept = sorted(range(len(widths)), key=lambda place: (place > 0, place not in wanted, widths[place]))
    if len(kept) > _MOST_COLUMNS and (other or marked):
        kept = kept[: _MOST_COLUMNS - 3]
    while len(kept) > 2 and sum(widths[place] for place in kept) > WIDTH - len("(00 more)") * (len(kept) < len(widths)):
        kept.pop()
    kept.sort()
    more = [f"({len(widths) - len(kept)} more)"] * (len(kept) < len(widths))
    columns = [*(grid.columns[place] for place in kept), *more]
    cells = [[*(row[place] for place in kept), *["…"] * len(more)] for row in grid.rows]
    marks = {(row, kept.index(column)) for row, column in marked if column in kept}
    return [printable(title), *text_table(columns, cells, marked=marks)]
