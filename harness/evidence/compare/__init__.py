"""Runs two queries on generated data, and shows the fewest rows on which they disagree.

`compare_postgres` and `compare_clickhouse` work on a disposable database that already has its schema.
`compare_on_schema` makes one first. All raise `SqlError` for a query that cannot run at all.
"""
