"""The model's SQL probes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness.core.budget import Budget
from harness.core.errors import ToolError
from harness.core.text import clip, counted, one_line
from harness.dialects.probe import ProbeResult
from harness.project import PreparedProject
from harness.workspace.tree import Tree

_MOST_SECONDS = 20
_OUTPUT_CHARACTERS = 12_000


@dataclass(frozen=True)
class SqlTool:
    projects: Sequence[PreparedProject]
    current_tree: Callable[[], Tree]
    budget: Budget

    def run_sql(self, sql: str, database: str | None = None) -> str:
        """Run SQL on the project's current schema. Nothing is kept, so insert any rows in the same call. `database` is
        an engine or a project's folder, or "private" if the server is read-only."""
        candidates = [prepared for prepared in self.projects if prepared.project.databases]
        if not candidates:
            raise ToolError("This project has no database.")
        if not sql.strip() or "\0" in sql:
            raise ToolError("`sql` must be SQL text, without NUL.")
        prepared = next((w for w in candidates if w.project.path == database), None)
        if prepared:
            database = None
        else:
            prepared = next((w for w in candidates if _serves(w, database)), candidates[0])
        results = prepared.probe(self.current_tree(), sql, min(_MOST_SECONDS, self.budget.seconds_left), database)
        shown = [_described(result, labelled=len(results) > 1) for result in results]
        return clip("\n".join(shown), _OUTPUT_CHARACTERS) or "There was no statement to run."


def _serves(prepared: PreparedProject, name: str | None) -> bool:
    return any(name in (database.engine, database.name) for database in prepared.project.databases)


def _described(result: ProbeResult, *, labelled: bool) -> str:
    lines = [f"> {one_line(result.statement, 80)}"] if labelled else []
    if result.error:
        return "\n".join([*lines, f"Error: {result.error}"])
    if not result.columns:
        return "\n".join([*lines, result.status or "(no rows)"])
    lines += [" | ".join("NULL" if cell is None else cell for cell in row) for row in (result.columns, *result.rows)]
    return "\n".join(
        [*lines, f"({counted(len(result.rows), 'row')}{', and more not shown' if result.more_rows else ''})"]
    )
