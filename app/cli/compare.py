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
from harness.core.engines import DEFAULT_ENGINE, Engine


def compare(
    before: Annotated[Path, typer.Argument(metavar="BEFORE", help="A file with the query as it was.")],
    after: Annotated[Path, typer.Argument(metavar="AFTER", help="A file with the query as it is now.")],
    schema: SchemaOption,
    engine: Annotated[Engine, typer.Option(help="The engine that runs them.")] = DEFAULT_ENGINE,
    seed: Annotated[int, typer.Option(help="Another seed gives other data sets.")] = 0,
    server_version: VersionOption = None,
    collation: CollationOption = None,
    max_seconds: MaxSecondsOption = MAX_SECONDS,
    as_json: JsonOption = False,
) -> None:
    """Search for rows on which two queries disagree, and show them."""
    from harness.evidence.compare import entry
    from harness.evidence.compare.queries import CompareOptions, QuerySource
    from harness.migrations import read_schema
    from harness.report.comparison import comparison_fields, comparison_text
    from harness.sql.files import read_sql_file

    queries = QuerySource(read_sql_file(before)), QuerySource(read_sql_file(after))
    with open_database(engine, read_schema(schema), server_version, collation) as database:
        found = entry.compare(database, *queries, CompareOptions(seed=seed, seconds=max_seconds))
    failed = found.differs or not found.complete
    finish(found=failed, as_json=as_json, fields=comparison_fields(found), text=comparison_text(found))
