"""The `querywright` command.

Each public module here defines the command of its name, and imports what it needs only when it runs, which keeps
`--help` quick.
"""

import importlib
import pkgutil
import sys

import typer

from harness.core.errors import QuerywrightError

CANNOT_RUN = 2

cli = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


@cli.callback()
def overview() -> None:
    """Change database code, run the change on a real database, and show the rows.

    Exit status: 0 verified, or nothing found; 1 not verified, or something found; 2 could not run.
    """


def main() -> None:
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            cli.command()(getattr(importlib.import_module(f"{__name__}.{module.name}"), module.name))
    try:
        cli(prog_name="querywright")
    except QuerywrightError as error:
        print(f"querywright: {error}", file=sys.stderr)
        sys.exit(CANNOT_RUN)
