"""Text that a function is given, and puts into a statement, can change what the statement does."""

import functools
from typing import Final

from harness.core.records import Finding
from harness.evidence.risks.suspicion import Experiment, SchemaFacts, Suspicion
from harness.languages.queries import Query
from harness.languages.records import Hole

KIND: Final = "sql_injection"

# The column decides which of these it can be compared with.
_HARMLESS = ("x", "0", "2000-01-01", "00000000-0000-0000-0000-000000000000")


def open_holes(query: Query) -> list[Hole]:
    """A statement that is also given names or whole clauses is a query builder's, whose callers are code."""
    return [] if "other" in query.holes.values() else [hole for hole in query.holes if hole.from_outside]


def as_read(query: Query, hole: Hole) -> Finding:
    remedy = "Choose it from a fixed list" if query.holes[hole] == "order" else "Pass it as a bind parameter"
    message = f"`{hole.code}` is put into SQL as text. {remedy}. This was read from the code, and not shown by a run."
    return Finding(kind=KIND, path=query.path, line=hole.line, message=message)


def suspect_injection(query: Query, hole: Hole) -> Suspicion:
    return Suspicion(KIND, query.sql(), functools.partial(_design, query, hole))


def _design(query: Query, hole: Hole, catalog: SchemaFacts) -> Experiment | None:
    is_quoted = query.holes[hole] == "quoted"
    for harmless in _HARMLESS if is_quoted else ("0", "''"):
        crafted = f"{harmless}' OR true OR 'x' = 'x" if is_quoted else f"{harmless} OR true"
        first, second = (query.sql({hole: value}) for value in (harmless, crafted))
        if catalog.accepts(first) and catalog.accepts(second):
            message = (
                f"`{hole.code}` is put into SQL as text, so the value `{crafted}` lifts the filter. Pass it as a bind "
                "parameter. The statement was run. Whether a caller can send such a value was not checked."
            )
            return Experiment(first, second, (f"given {harmless}", f"given {crafted}"), message)
    return None
