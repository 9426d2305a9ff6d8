"""Tools that show with rows what a query, migration or transaction change does."""
