"""Runs two PostgreSQL transactions through their interleavings, looking for an outcome that no serial order gives."""

from harness.evidence.race.engine import race

__all__ = ["race"]
