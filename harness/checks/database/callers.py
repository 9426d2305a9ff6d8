"""Who uses a changed query, since a reviewer cannot see that in the diff."""

from collections.abc import Iterator

from harness.checks.context import CheckResult
from harness.checks.database.evidence import Evidence
from harness.checks.runs import per_database
from harness.core.records import Check
from harness.core.text import listed
from harness.index import Index
from harness.languages.registry import is_program
from harness.migrations.trees import is_migration
from harness.project.testing import belongs_to_tests

NAME = "callers"


@per_database
def check(evidence: Evidence) -> Iterator[CheckResult]:
    index, uses = Index(evidence.context.change.patched, evidence.prepared.cache), []
    for path, name in _changed_queries(evidence):
        if callers := [str(place) for place in index.callers(path, name) if not belongs_to_tests(place.path)]:
            uses.append(f"{f'{name} in {path}' if name else path} is used by {listed(callers)}")
    if uses:
        yield CheckResult(
            Check(name=evidence.name(NAME), outcome="passed", detail=f"{listed(uses, separator='; ')} (found by name)")
        )


def _changed_queries(evidence: Evidence) -> list[tuple[str, str]]:
    """By path, and by the name under which code would use each: its own, or its function's or variable's."""
    context = evidence.context
    senders = {pair.seen_after.caller for pair in evidence.captured.pairs if pair.seen_after}
    queries = [(sql.path, sql.name) for sql in context.sql if evidence.prepared.project.holds(sql.path)]
    queries = [
        (path, name) for path, name in queries if not (is_program(path) and is_migration(path, context.change.patched))
    ]
    return list(dict.fromkeys(queries + [each for each in context.changed_functions if each[1] in senders]))
