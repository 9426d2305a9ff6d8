"""`querywright race`"""

from pathlib import Path
from typing import Annotated

import typer

from app.cli._evidence import (
    MAX_SECONDS,
    CollationOption,
    JsonOption,
    MaxSecondsOption,
    SchemaOption,
    VersionOption,
    finish,
    open_database,
)


def race(
    a: Annotated[Path, typer.Argument(metavar="A", help="One transaction, as a psql script.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="The other. It may be the same file.")],
    schema: SchemaOption,
    server_version: VersionOption = None,
    collation: CollationOption = None,
    max_seconds: MaxSecondsOption = MAX_SECONDS,
    as_json: JsonOption = False,
) -> None:
    """Interleave two PostgreSQL transactions, and show a schedule that deadlocks or that no serial order explains."""
    from harness.core.engines import DEFAULT_ENGINE
    from harness.migrations import read_schema
    from harness.report.race import race_fields, race_text
    from harness.sql.files import read_sql_file

    files, first, second = read_schema(schema), read_sql_file(a), read_sql_file(b)
    with open_database(DEFAULT_ENGINE, files, server_version, collation) as database:
        result = database.race(first, second, max_seconds)
    failed = result.anomaly is not None or not result.complete
    finish(found=failed, as_json=as_json, fields=race_fields(result), text=race_text(result))
