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
    from harness.core.settings import Settings
    from harness.dialects.postgresql.schema import load_postgres_schema
    from harness.dialects.postgresql.server import open_postgres
    from harness.evidence import rehearse as engine
    from harness.migrations import read_migration, read_schema
    from harness.report.rehearsal import rehearsal_fields, rehearsal_text

    file, files = read_migration(migration), read_schema(schema, before=migration)
    with open_postgres(Settings.load()) as server, server.scratch_database() as database:
        load_postgres_schema(server, database, [*files, *file.needs])
        result = engine.rehearse(server, database, file, seconds=max_seconds, single_transaction=single_transaction)
    failed = bool(result.hazards) or not result.complete
    finish(found=failed, as_json=as_json, fields=rehearsal_fields(result), text=rehearsal_text(result))
