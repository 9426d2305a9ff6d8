"""The options and the ending that `compare`, `rehearse` and `race` share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, NoReturn

import typer

SchemaOption = Annotated[
    list[Path],
    typer.Option(
        "--schema",
        metavar="PATH",
        help="A SQL file, such as pg_dump's output, or a folder of migrations. Repeat it for more, in order.",
    ),
]
MaxSecondsOption = Annotated[
    float, typer.Option("--max-seconds", min=1, help="A deadline. A search that it cuts short is incomplete.")
]
MAX_SECONDS = 600
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object in place of the text.")]


def finish(*, found: bool, as_json: bool, fields: Mapping[str, object], text: str) -> NoReturn:
    """Print the result in the form that was asked for, and exit with 1 if something was found or is not verified."""
    import json

    typer.echo(json.dumps(fields, indent=2) if as_json else text)
    raise typer.Exit(1 if found else 0)
