"""Ranked findings in existing code, with no patch."""

from harness.analysis.run import analyze

__all__ = ["analyze"]
