"""Applies a PostgreSQL migration to populated tables, and observes what it locks, loses, fails on and breaks."""

from harness.evidence.rehearse.engine import rehearse

__all__ = ["rehearse"]
