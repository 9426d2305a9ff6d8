"""The ways to start a comparison. ClickHouse's client is imported only for ClickHouse, as it is slow to load."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from harness.core.comparison import Comparison
from harness.core.records import Engine
from harness.core.settings import Settings
from harness.databases.postgres import Postgres, open_postgres
from harness.databases.schema import load_postgres_schema
from harness.databases.sql_files import SqlFile
from harness.evidence.compare.postgres import postgres_arena
from harness.evidence.compare.queries import Limits, Query
from harness.evidence.compare.search import Search

if TYPE_CHECKING:
    from harness.databases.clickhouse import ClickHouse

_USUAL = Limits()


def compare_postgres(
    server: Postgres, database: str, before: Query, after: Query, limits: Limits = _USUAL
) -> Comparison:
    """Rows that the database holds count as part of its schema, and can show in results. Only its sequences change."""
    with postgres_arena(server, database, before, after, limits) as arena:
        return Search(arena, limits).run()


def compare_clickhouse(
    server: "ClickHouse", database: str, before: Query, after: Query, limits: Limits = _USUAL
) -> Comparison:
    """ClickHouse cannot roll back, so the tables that the queries reach are emptied."""
    from harness.evidence.compare.clickhouse import clickhouse_arena

    with clickhouse_arena(server, database, before, after, limits) as arena:
        return Search(arena, limits).run()


def compare_on_schema(
    settings: Settings, engine: Engine, schema: Sequence[SqlFile], before: Query, after: Query, limits: Limits = _USUAL
) -> Comparison:
    if engine == "postgresql":
        with open_postgres(settings) as postgres, postgres.scratch_database() as database:
            load_postgres_schema(postgres, database, schema)
            return compare_postgres(postgres, database, before, after, limits)

    from harness.databases.clickhouse import open_clickhouse
    from harness.databases.clickhouse_schema import load_clickhouse_schema

    with open_clickhouse(settings) as clickhouse, clickhouse.scratch_database() as database:
        relocation = load_clickhouse_schema(clickhouse, database, schema)
        before, after = (
            replace(query, file=SqlFile(query.file.name, relocation.apply(query.file.text)))
            for query in (before, after)
        )
        found = compare_clickhouse(clickhouse, database, before, after, limits)
    homes = {table: home for home, table in sorted(relocation.tables)}
    witnesses = [witness.model_copy(update={"sql": _at_home(witness.sql, homes)}) for witness in found.witnesses]
    return found.model_copy(update={"witnesses": witnesses})


def _at_home(sql: str, homes: Mapping[str, str]) -> str:
    """The schema was loaded into one database, but a witness has to replay on the databases that it names."""
    statement = re.compile(r"^(INSERT INTO|SYSTEM STOP MERGES|SYSTEM RELOAD DICTIONARY) (\w+)", re.MULTILINE)
    return statement.sub(
        lambda match: f"{match[1]} `{homes[match[2]]}`.{match[2]}" if match[2] in homes else match[0], sql
    )
