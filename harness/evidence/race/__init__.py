"""Runs two PostgreSQL transactions through their interleavings, looking for an outcome that no serial order gives."""

from harness.evidence.race.engine import DEFAULT_SECONDS, race

__all__ = ["DEFAULT_SECONDS", "race"]
