"""The `querywright` command. Each command imports what it needs when it runs, which keeps `--help` quick."""

import signal
import sys

import typer

from app.cli import (
    accept,
    action,
    analyze,
    compare,
    demo,
    doctor,
    explain,
    fix,
    race,
    rehearse,
    review,
    serve,
    setup,
    sizes,
    stats,
    worker,
)
from app.startup import clean_up_on_signals, spare_the_collector, was_interrupted
from harness.core.errors import QuerywrightError

CANNOT_RUN = 2

cli = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (
    demo.demo,
    review.review,
    accept.accept,
    explain.explain,
    analyze.analyze,
    fix.fix,
    compare.compare,
    rehearse.rehearse,
    race.race,
    sizes.sizes,
    doctor.doctor,
    stats.stats,
    setup.setup,
    serve.serve,
    worker.worker,
    action.action,
):
    cli.command()(command)


@cli.callback()
def overview() -> None:
    """Change database code, run the change on a real database, and show the rows.

    Exit status: 0 verified, or nothing found; 1 not verified, or something found; 2 could not run.
    """


def main() -> None:
    spare_the_collector()
    clean_up_on_signals()
    try:
        cli(prog_name="querywright")
    except Exception as error:
        if was_interrupted():
            sys.exit(128 + signal.SIGINT)
        if not isinstance(error, QuerywrightError):
            raise
        print(f"querywright: {error}", file=sys.stderr)
        sys.exit(CANNOT_RUN)
