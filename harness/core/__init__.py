"""Typed records, settings, budget, errors and the trace."""
