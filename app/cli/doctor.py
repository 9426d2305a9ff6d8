"""`querywright doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli._evidence import JsonOption, finish


def doctor(
    repo: Annotated[Path, typer.Option(metavar="DIR", help="The repository to examine.")] = Path(),
    run: Annotated[bool, typer.Option("--run", help="Also run the setup and the tests, and time them.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show what was found and what is missing, with the remedy, and try one tool call on any model that is set."""
    from app.doctor import diagnose
    from harness.core.settings import Settings
    from harness.report.doctor import diagnosis_text

    found = diagnose(repo, Settings.load(), run=run, progress=lambda message: typer.echo(message, err=True))
    finish(found=not found.ready, as_json=as_json, fields=found.model_dump(), text=diagnosis_text(found))
