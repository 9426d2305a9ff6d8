"""`querywright review`: the checks on the working tree's change."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli._progress import show_progress


def review(
    base: Annotated[str, typer.Option(help="The branch or commit that the change is meant for.", metavar="REF")],
    repo: Annotated[Path, typer.Option(help="The project's folder.")] = Path(),
    opinion: Annotated[bool, typer.Option("--opinion", help="Add a model's reading, marked as opinion.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the report as Markdown.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")] = False,
) -> None:
    """Run your own change on a real database and show what it alters. Needs no model."""
    from harness.report.markdown import render_markdown
    from harness.report.terminal import render_result
    from harness.review import review_change

    result = review_change(repo, base, show_progress, opinion=opinion)
    print(result.model_dump_json() if as_json else render_markdown(result) if markdown else render_result(result))
    raise typer.Exit(0 if result.status == "clean" else 1)
