from typing import Annotated

import typer

from harness.core.errors import QuerywrightError


def action(
    exit_zero: Annotated[bool, typer.Option("--exit-zero", help="Exit with 0 where the status would be 1.")] = False,
) -> None:
    """Run one round for the event that started this GitHub workflow. action.yml calls it.

    It reads GITHUB_EVENT_NAME, GITHUB_EVENT_PATH and GITHUB_TOKEN.
    """
    from app.action.run import NOTHING_WRONG, run_action

    outcome = run_action()
    if outcome == "failed":
        raise QuerywrightError("The round failed. The step's summary and the comment on GitHub give the cause.")
    raise typer.Exit(0 if exit_zero or outcome in NOTHING_WRONG else 1)
