"""Fills both sides with more and more rows up to a fixed amount of work, and reports the last two sizes."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from harness.core.errors import QuerywrightError
from harness.core.text import listed
from harness.core.work import Work, WorkComparison
from harness.dialects.database import Database
from harness.evidence.compare.results import RESULT, QueryResult, ResultSet, mismatch
from harness.evidence.deadline import DEFAULT_SECONDS, Deadline, OutOfTime, until_out_of_time
from harness.evidence.work.plan import GrowthPlan, plan_growth
from harness.evidence.work.workload import Workload

MOST_ROWS_HANDLED = 50_000_000
"""A size is left out if, by its growth so far, a query would handle more rows than this."""

_QUADRATIC_GROWTH = 100


@dataclass(frozen=True)
class MeasuredQuery:
    database: Database
    """Disposable, with its schema loaded and no other connection."""
    query: str
    """One statement, without placeholders."""


@dataclass(frozen=True)
class _Measured:
    works: list[Work]
    answers: list[ResultSet]
    rows_handled: int


def measure_work(before: MeasuredQuery, after: MeasuredQuery, *, seconds: float = DEFAULT_SECONDS) -> WorkComparison:
    """Raises `QuerywrightError` if two sizes cannot be measured."""
    if before.database.engine != after.database.engine:
        raise QuerywrightError("Work cannot be compared between two kinds of database.")
    deadline, now = Deadline(seconds), int(time.time())
    try:
        with ExitStack() as stack:
            queries = [side.query.strip().removesuffix(";") for side in (before, after)]
            shared = before.database == after.database
            workloads = [
                stack.enter_context(side.database.workload(query, queries, deadline, now))
                for side, query in zip([before] if shared else [before, after], queries, strict=False)
            ]
            plan, sizes, late = plan_growth(workloads), list[_Measured](), list[str]()
            with until_out_of_time(late, deadline.statement_seconds):
                for size in workloads[0].sizes:
                    if not _would_take_too_much(sizes):
                        sizes.append(_measure(workloads, queries, plan, size))
            if len(sizes) < 2:
                raise OutOfTime(*late)
            return _comparison(workloads, plan, sizes, late)
    except OutOfTime as error:
        raise QuerywrightError(f"The work could not be measured at two sizes. {error}") from error


def _would_take_too_much(sizes: list[_Measured]) -> bool:
    if len(sizes) < 2:
        return False
    earlier, last = (max(done.rows_handled, 1) for done in sizes[-2:])
    return last * min(last / earlier, _QUADRATIC_GROWTH) > MOST_ROWS_HANDLED


def _measure(workloads: Sequence[Workload], queries: Sequence[str], plan: GrowthPlan, size: int) -> _Measured:
    copies = plan.sized(size)
    works, answers, handled = [], [], 0
    for index, (workload, query) in enumerate(zip((workloads[0], workloads[-1]), queries, strict=True)):
        # Even a write that is rolled back leaves dead rows, which the next query would pay for.
        if index < len(workloads) or workload.writes:
            workload.fill(copies)
        work, answer, rows_handled = workload.measure(query)
        handled = max(handled, rows_handled)
        works.append(work)
        answers.append(answer)
    return _Measured(works, answers, handled)


def _comparison(
    workloads: Sequence[Workload], plan: GrowthPlan, sizes: list[_Measured], late: list[str]
) -> WorkComparison:
    small, large = sizes[-2:]
    first, second = (QueryResult({RESULT: answer}) for answer in large.answers)
    same = mismatch(first, second, set(), ordered=False) is None
    doubts = list(_doubts(workloads, plan, same=same))
    caveats = []
    if len(sizes) < len(workloads[0].sizes) and not late:
        caveats.append(f"The work grows too fast for {workloads[0].sizes[-1]:,} rows, so smaller sizes were measured.")
    if single := sorted(plan.copies.single):
        caveats.append(f"Only a few rows were put in {listed(single)}, whose keys could not be multiplied.")
    return WorkComparison(
        unit=workloads[0].unit,
        before=[small.works[0], large.works[0]],
        after=[small.works[1], large.works[1]],
        same_results=None if doubts else same,
        shortfalls=[*late, *doubts],
        caveats=caveats,
    )


def _doubts(workloads: Sequence[Workload], plan: GrowthPlan, *, same: bool) -> Iterator[str]:
    """The reasons for which equal or unequal answers say nothing about the change."""
    before, after = workloads[0].space, workloads[-1].space
    if any(workload.writes for workload in workloads) and same:
        yield "The statement writes, and the rows that it leaves were not compared."
    if same and not plan.answered:
        yield "The query found nothing in the generated rows."
    if not same and (unsettled := sorted(before.hints.names & workloads[0].unsettled)):
        yield f"The results differ, but with {listed(unsettled)} the same rows can give different results."
    new = [
        f"{table.name}.{name}"
        for table in after.targets
        for name in table.columns
        if after.matters(name) and (table.name not in before.tables or name not in before.tables[table.name].columns)
    ]
    if new and not same:
        yield f"The results differ, but nothing was backfilled into {listed(new)}, so the work may not be comparable."
