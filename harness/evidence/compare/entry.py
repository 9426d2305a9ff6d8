"""The ways to start a comparison. ClickHouse's client is imported only for ClickHouse, as it is slow to load."""

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from harness.core.comparison import Comparison
from harness.core.records import Engine
from harness.core.settings import Settings
from harness.dialects.database import Database
from harness.dialects.errors import SqlError
from harness.dialects.postgresql.compare import postgres_executor
from harness.dialects.postgresql.server import Postgres
from harness.dialects.registry import dialect_of
from harness.evidence.compare import clock
from harness.evidence.compare.executor import Executor
from harness.evidence.compare.queries import CompareOptions, QuerySource
from harness.evidence.compare.search import DifferenceSearch
from harness.evidence.deadline import Deadline, until_out_of_time
from harness.evidence.omissions import with_omissions
from harness.sql.files import SqlFile

if TYPE_CHECKING:
    from harness.dialects.clickhouse.server import ClickHouse

_USUAL = CompareOptions()
_OpenExecutor = Callable[[QuerySource, QuerySource, Deadline], AbstractContextManager[Executor]]


def compare_postgres(
    server: Postgres, database: str, before: QuerySource, after: QuerySource, limits: CompareOptions = _USUAL
) -> Comparison:
    """Rows that the database holds count as part of its schema, and can show in results. Only its sequences change."""
    executor = functools.partial(postgres_executor, server, database)
    return with_omissions(server, database, lambda: _compare("postgresql", executor, before, after, limits))


def compare_clickhouse(
    server: "ClickHouse", database: str, before: QuerySource, after: QuerySource, limits: CompareOptions = _USUAL
) -> Comparison:
    """ClickHouse cannot roll back, so the tables that the queries reach are emptied."""
    from harness.dialects.clickhouse.compare import clickhouse_executor

    return _compare("clickhouse", functools.partial(clickhouse_executor, server, database), before, after, limits)


def compare_on_schema(
    settings: Settings,
    engine: Engine,
    schema: Sequence[SqlFile],
    before: QuerySource,
    after: QuerySource,
    limits: CompareOptions = _USUAL,
) -> Comparison:
    with dialect_of(engine).open_database(settings, schema) as database:
        before, after = (
            replace(query, file=SqlFile(query.file.name, database.relocated(query.file.text)))
            for query in (before, after)
        )
        found = compare(database, before, after, limits)
    witnesses = [witness.model_copy(update={"sql": database.at_home(witness.sql)}) for witness in found.witnesses]
    return found.model_copy(update={"witnesses": witnesses})


def compare(database: Database, before: QuerySource, after: QuerySource, limits: CompareOptions = _USUAL) -> Comparison:
    if isinstance(database.server, Postgres):
        return compare_postgres(database.server, database.name, before, after, limits)
    return _compare(database.engine, database.executor, before, after, limits)


def _compare(
    engine: Engine, open_executor: _OpenExecutor, before: QuerySource, after: QuerySource, limits: CompareOptions
) -> Comparison:
    deadline, late = Deadline(limits.seconds), list[str]()
    found = Comparison(engine=engine, data_sets=0, before_returned_rows=0, after_returned_rows=0)
    with until_out_of_time(late, deadline.statement_seconds):
        with open_executor(before, after, deadline) as executor:
            search = DifferenceSearch(executor, limits)
            found = search.run()
        for moment in clock.MOMENTS if clock.concerns_the_clock(search.edit, engine) else ():
            if set(found.kinds) - {"contract"}:
                break
            deadline.check()
            queries = clock.at_moment(before, engine, moment), clock.at_moment(after, engine, moment)
            # The server may refuse a constant where it took the clock, as in a GROUP BY.
            with suppress(SqlError), open_executor(*queries, deadline) as executor:
                if executor.space.hints.uses_clock:  # In a view, say, which would then disagree with the queries.
                    break
                search = DifferenceSearch(executor, limits)
                found = _with_other_day(found, search.run(), moment)
                late += search.time_limits
    return found.model_copy(update={"shortfalls": list(dict.fromkeys([*late, *found.shortfalls]))})


def _with_other_day(found: Comparison, other: Comparison, moment: str) -> Comparison:
    witnesses = [clock.dated(witness, moment) for witness in other.witnesses if witness.kinds != ["contract"]]
    return found.model_copy(update={"witnesses": [*witnesses, *found.witnesses]})
