"""What the model's SQL gave on either engine, in bounded space."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from harness.core.records import Engine
from harness.core.text import clip
from harness.sql.script import Statement, split_statements

MAX_ROWS = 50
CELL_CHARACTERS = 500
READ_ONLY = "This database is not disposable, so only statements that read may run on it"


@dataclass(frozen=True)
class ProbeResult:
    """What one statement gave: rows, a status such as `INSERT 0 2`, or an error."""

    statement: str
    columns: tuple[str, ...] = ()
    rows: tuple[tuple[str | None, ...], ...] = ()
    more_rows: bool = False
    status: str = ""
    error: str | None = None

    @classmethod
    def of_rows(cls, statement: str, columns: Iterable[str], rows: Sequence[Sequence[str | None]]) -> "ProbeResult":
        cells = tuple(tuple(cell and clip(cell, CELL_CHARACTERS) for cell in row) for row in rows[:MAX_ROWS])
        return cls(statement, tuple(columns), cells, more_rows=len(rows) > MAX_ROWS, status="" if rows else "no rows")


def up_to_first_error(text: str, engine: Engine, run: Callable[[Statement], ProbeResult]) -> list[ProbeResult]:
    results = []
    for statement in split_statements(text, engine):
        results.append(run(statement))
        if results[-1].error:
            break
    return results
