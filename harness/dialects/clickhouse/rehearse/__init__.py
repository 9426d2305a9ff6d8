"""Applies ClickHouse migrations to populated tables, and observes what they lose, fail on, break and leave unfilled."""

from harness.dialects.clickhouse.rehearse.engine import rehearse_clickhouse

__all__ = ["rehearse_clickhouse"]
