"""Applies ClickHouse migrations to populated tables, and observes what they lose, fail on, break and leave unfilled."""
