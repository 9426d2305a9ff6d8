"""`querywright stats`: sums over the recorded runs."""

from pathlib import Path
from typing import Annotated

import typer


def stats(
    repo: Annotated[Path | None, typer.Option(help="Read the rounds in this clone, not this machine's runs.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the sums as one JSON object.")] = False,
) -> None:
    """Sum up outcomes, pull requests, rounds, time, tokens and cost, by kind and model."""
    from app.stats.history import read_clone, read_state_folder
    from app.stats.totals import render_stats, sum_up
    from harness.core.settings import Settings

    totals = sum_up(read_clone(repo) if repo else read_state_folder(Settings.load().state_dir.expanduser()))
    print(totals.model_dump_json() if as_json else render_stats(totals))
