"""Runs two PostgreSQL transactions through their interleavings, looking for an outcome that no serial order gives."""
