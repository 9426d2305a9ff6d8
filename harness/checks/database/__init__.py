"""Holds a patch to the evidence engines, on private servers whatever the tests ran on."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from harness.checks.case import CheckedCase
from harness.checks.context import CheckContext, CheckResult
from harness.checks.database.callers import list_callers
from harness.checks.database.captures import capture_case, capture_tests
from harness.checks.database.definitions import check_definitions
from harness.checks.database.evidence import Evidence
from harness.checks.database.migrations import check_migrations
from harness.checks.database.queries import check_queries
from harness.checks.database.races import check_races
from harness.checks.database.reference import check_reference
from harness.checks.database.schema_files import check_columns, check_schema_files
from harness.checks.database.schemas import Schemas
from harness.checks.database.sent import check_sent
from harness.checks.database.statement_counts import check_statement_counts
from harness.checks.database.work import check_work
from harness.checks.suite.both_sides import BothSides
from harness.checks.suite.runner import Suite

# The first three tell the others what changed in the schema.
_CHECKS = (
    check_definitions,
    check_migrations,
    check_schema_files,
    check_columns,
    check_queries,
    check_sent,
    check_reference,
    check_races,
    check_statement_counts,
    check_work,
    list_callers,
)


def check_databases(
    context: CheckContext, suite: Suite, both: BothSides, cases: Sequence[CheckedCase]
) -> Iterator[CheckResult]:
    prepared = suite.private.prepared
    cases = [each for each in cases if prepared.project.holds(each.tried.case.code_path)]
    captures = [*(capture_case(context, prepared, each) for each in cases), *capture_tests(both)]
    with ExitStack() as stack:
        evidence = Evidence(context, suite, prepared, Schemas(prepared, stack), cases, captures)
        for check in _CHECKS:
            yield from check(evidence)
