"""`querywright analyze`: ranked findings in existing code."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli._progress import show_progress


def analyze(
    paths: Annotated[
        list[str] | None, typer.Argument(help="Files or folders, from the project's folder.", metavar="[PATH]...")
    ] = None,
    repo: Annotated[Path, typer.Option(help="The project's folder.")] = Path(),
    no_opinion: Annotated[bool, typer.Option("--no-opinion", help="Ask no model, even if one is set.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the report as Markdown.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")] = False,
) -> None:
    """Find faults in existing code, and show each database risk with its rows. Needs no model."""
    from harness import analysis
    from harness.report.markdown import render_markdown
    from harness.report.terminal import render_result

    result = analysis.analyze(repo, paths or (), opinion=not no_opinion, on_progress=show_progress)
    print(result.model_dump_json() if as_json else render_markdown(result) if markdown else render_result(result))
    raise typer.Exit(0 if result.status == "clean" else 1)
