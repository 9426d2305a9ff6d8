"""The options and the ending that `compare`, `rehearse` and `race` share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

if TYPE_CHECKING:
    from harness.core.engines import Engine
    from harness.dialects.database import Database
    from harness.sql.files import SqlFile

SchemaOption = Annotated[
    list[Path],
    typer.Option(
        "--schema",
        metavar="PATH",
        help="A SQL file, such as pg_dump's output, or a folder of migrations. Repeat it for more, in order.",
    ),
]
VersionOption = Annotated[
    int | None,
    typer.Option("--server-version", metavar="MAJOR", min=1, help="Such as 18. A dump's own is the default."),
]
CollationOption = Annotated[
    str | None, typer.Option("--collation", metavar="LOCALE", help="What text sorts by, such as en_US.UTF-8.")
]
MaxSecondsOption = Annotated[
    float, typer.Option("--max-seconds", min=1, help="A deadline. A search that it cuts short is incomplete.")
]
MAX_SECONDS = 600
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object in place of the text.")]


def open_database(
    engine: Engine, schema: Sequence[SqlFile], version: int | None, locale: str | None, later: Sequence[SqlFile] = ()
) -> AbstractContextManager[Database]:
    from harness.core.settings import Settings
    from harness.dialects.installation import Collation, ServerNeeds
    from harness.dialects.registry import dialect_of

    collation = Collation(order=locale, characters=locale) if locale else None
    asked = ServerNeeds(str(version) if version else None, collation=collation)
    return dialect_of(engine).open_database(
        Settings.load(), schema, asked, lambda message: typer.echo(message, err=True), later
    )


def finish(*, found: bool, as_json: bool, fields: Mapping[str, object], text: str) -> NoReturn:
    """Print the result in the form that was asked for, and exit with 1 if something was found or is not verified."""
    import json

    typer.echo(json.dumps(fields, indent=2) if as_json else text)
    raise typer.Exit(1 if found else 0)
