"""The way to start a comparison."""

from contextlib import suppress

from harness.core.comparison import Comparison
from harness.dialects.database import Database
from harness.dialects.errors import SqlError
from harness.evidence.compare import clock
from harness.evidence.compare.queries import CompareOptions, QuerySource
from harness.evidence.compare.search import DifferenceSearch
from harness.evidence.deadline import Deadline, until_out_of_time

_USUAL = CompareOptions()


def compare(
    database: Database, before: QuerySource, after: QuerySource, options: CompareOptions = _USUAL
) -> Comparison:
    """Raises `SqlError` for a query that cannot run at all.

    The database is a disposable one with the schema. Where the server can roll back, the rows that it holds count as
    part of the schema, and only its sequences change. Elsewhere the tables that the queries reach are emptied.
    """
    before, after = (query.with_text(database.relocated(query.file.text)) for query in (before, after))
    found = database.with_omissions(lambda: _compare(database, before, after, options))
    witnesses = [witness.model_copy(update={"sql": database.at_home(witness.sql)}) for witness in found.witnesses]
    return found.model_copy(update={"witnesses": witnesses})


def _compare(database: Database, before: QuerySource, after: QuerySource, options: CompareOptions) -> Comparison:
    engine, deadline, late = database.engine, Deadline(options.seconds), list[str]()
    found = Comparison(engine=engine, data_sets=0, before_returned_rows=0, after_returned_rows=0)
    with until_out_of_time(late, deadline.statement_seconds):
        with database.executor(before, after, deadline) as executor:
            search = DifferenceSearch(executor, options)
            found = search.run()
        for moment in clock.MOMENTS if clock.concerns_the_clock(search.edit, engine) else ():
            if set(found.kinds) - {"contract"}:
                break
            deadline.check()
            queries = clock.at_moment(before, engine, moment), clock.at_moment(after, engine, moment)
            # The server may refuse a constant where it took the clock, as in a GROUP BY.
            with suppress(SqlError), database.executor(*queries, deadline) as executor:
                if executor.space.hints.uses_clock:  # In a view, say, which would then disagree with the queries.
                    break
                search = DifferenceSearch(executor, options)
                dated = [clock.dated(each, moment) for each in search.run().witnesses if each.kinds != ["contract"]]
                found = found.model_copy(update={"witnesses": [*dated, *found.witnesses]})
                late += search.time_limits
    return found.model_copy(update={"shortfalls": list(dict.fromkeys([*late, *found.shortfalls]))})
