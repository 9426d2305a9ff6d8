"""Reads how a repository's CI runs its tests, without running any of it."""
