"""`querywright fix`: a task in, a patch and a report out."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from app.cli._progress import show_progress
from harness.core.errors import QuerywrightError

if TYPE_CHECKING:
    from harness import AgentResult, Question

_MAX_TASK_FILE_BYTES = 400_000


def fix(
    task: Annotated[str | None, typer.Argument(help="What to change.", show_default=False)] = None,
    task_file: Annotated[Path | None, typer.Option(help="Read the task from this file.")] = None,
    repo: Annotated[Path, typer.Option(help="The project's folder.")] = Path(),
    apply: Annotated[bool, typer.Option("--apply", help="Write the patch into the project's folder.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what a run would do.")] = False,
    scope: Annotated[list[Path] | None, typer.Option(help="Let only this path change. May be repeated.")] = None,
    kind: Annotated[
        Literal["fix", "refactor", "test"],
        typer.Option(help="With refactor, no result may change. With test, only test files may."),
    ] = "fix",
    no_record: Annotated[bool, typer.Option("--no-record", help="Keep no trace of the run.")] = False,
    max_cost: Annotated[float | None, typer.Option(help="Dollars to spend at most.  [default: 1]")] = None,
    max_seconds: Annotated[float | None, typer.Option(help="Seconds to take at most.  [default: 1500]")] = None,
    max_steps: Annotated[int | None, typer.Option(help="Model calls to make at most.  [default: 120]")] = None,
    drafts: Annotated[int, typer.Option(help="Write this many drafts within the budget, and keep the best.")] = 1,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")] = False,
) -> None:
    """Turn a task into a patch, check it on a real database, and report."""
    from harness import Agent, AgentOptions
    from harness.core.text import read_text
    from harness.report.terminal import render_result

    if task is not None and task_file:
        raise QuerywrightError("The task is given twice. Use either the argument or --task-file.")
    in_terminal = sys.stdin.isatty() and sys.stderr.isatty()
    options = AgentOptions(
        project=repo,
        apply=apply,
        dry_run=dry_run,
        scope=scope or (),
        kind=kind,
        record=not no_record,
        max_cost=max_cost,
        max_seconds=max_seconds,
        max_steps=max_steps,
        drafts=drafts,
        on_progress=show_progress,
        on_question=_ask_in_terminal if in_terminal else None,
        on_approval=_approve_in_terminal if in_terminal else _warn_unapproved,
    )
    result = Agent(options).run(read_text(task_file, _MAX_TASK_FILE_BYTES) if task_file else task or "")
    print(result.model_dump_json() if as_json else render_result(result))
    if result.undo:
        print(f"Applied to {repo}. To undo it: {result.undo}", file=sys.stderr if as_json else sys.stdout)
    raise typer.Exit(0 if dry_run or result.status == "verified" else 1)


def _ask_in_terminal(question: "Question") -> str | None:
    from harness.report.tables import printable

    for line in (question.text, *(f"  {number}. {option}" for number, option in enumerate(question.options, 1))):
        print(printable(line), file=sys.stderr)
    print("A number, your own words, or nothing to stop: ", end="", file=sys.stderr, flush=True)
    return question.resolve(sys.stdin.readline().strip()) or None


def _approve_in_terminal(result: "AgentResult") -> bool:
    from harness.report.terminal import render_approval

    print(f"{render_approval(result)}\nApply it? [y/N] ", end="", file=sys.stderr, flush=True)
    try:
        return sys.stdin.readline().strip().lower() in ("y", "yes")
    except KeyboardInterrupt:  # The report is still due.
        return False


def _warn_unapproved(result: "AgentResult") -> bool:
    from harness.report.tables import printable

    reasons = printable(" ".join(result.needs_approval))
    print(f"In a terminal, this patch would have needed approval. {reasons}", file=sys.stderr)
    return True
