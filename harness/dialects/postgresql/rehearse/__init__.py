"""Applies a PostgreSQL migration to populated tables, and observes what it locks, loses, fails on and breaks."""
