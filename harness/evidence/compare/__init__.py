"""Runs two queries on generated data, and shows the fewest rows on which they disagree.

`compare_postgres` and `compare_clickhouse` work on a disposable database that already has its schema.
`compare_on_schema` makes one first. All raise `SqlError` for a query that cannot run at all.
"""

from harness.evidence.compare.entry import compare_clickhouse, compare_on_schema, compare_postgres
from harness.evidence.compare.queries import Limits, Query

__all__ = ["Limits", "Query", "compare_clickhouse", "compare_on_schema", "compare_postgres"]
