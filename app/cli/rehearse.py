"""`querywright rehearse`"""

from pathlib import Path
from typing import Annotated

import typer

from app.cli._evidence import MAX_SECONDS, JsonOption, MaxSecondsOption, SchemaOption, finish


def rehearse(
    migration: Annotated[Path, typer.Argument(metavar="MIGRATION", help="One SQL file, sent as its tool sends it.")],
    schema: SchemaOption,
    single_transaction: Annotated[
        bool, typer.Option("--single-transaction", help="Run the file in one transaction, as many migration tools do.")
    ] = False,
    max_seconds: MaxSecondsOption = MAX_SECONDS,
    as_json: JsonOption = False,
) -> None:
    """Apply a PostgreSQL migration to populated tables, and show what it locks, loses, fails on and breaks."""
    from harness.core.engines import DEFAULT_ENGINE
    from harness.core.settings import Settings
    from harness.dialects.registry import dialect_of
    from harness.migrations import read_migration, read_schema
    from harness.report.rehearsal import rehearsal_fields, rehearsal_text

    file, files = read_migration(migration), read_schema(schema, before=migration)
    with dialect_of(DEFAULT_ENGINE).open_database(Settings.load(), [*files, *file.needs]) as database:
        [result] = database.rehearse([file], max_seconds, single_transaction=single_transaction)
    failed = bool(result.hazards) or not result.complete
    finish(found=failed, as_json=as_json, fields=rehearsal_fields(result), text=rehearsal_text(result))
