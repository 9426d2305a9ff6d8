"""Holds a patch to the evidence engines, on private servers whatever the tests ran on."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from harness.checks.case import CheckedCase
from harness.checks.database.callers import list_callers
from harness.checks.database.evidence import gather_evidence
from harness.checks.database.migrations import check_migrations
from harness.checks.database.queries import check_queries
from harness.checks.database.races import check_races
from harness.checks.database.reference import check_reference
from harness.checks.database.statement_counts import check_statement_counts
from harness.checks.database.work import check_work
from harness.checks.suite.runner import Suite
from harness.checks.suite.sides import Sides
from harness.checks.trial import QUERIES, Result, Trial

_CHECKS = (
    check_migrations,
    check_queries,
    check_reference,
    check_races,
    check_statement_counts,
    check_work,
    list_callers,
)
_LEAST_SECONDS = 8


def check_databases(trial: Trial, suite: Suite, sides: Sides | None, cases: Sequence[CheckedCase]) -> Iterator[Result]:
    if trial.seconds_left < _LEAST_SECONDS:
        yield Result.skipped(QUERIES, "The time limit was too near to run the change on generated rows.")
        return
    with ExitStack() as stack:
        evidence = gather_evidence(trial, suite, sides, cases, stack)
        for check in _CHECKS:
            yield from check(evidence)
