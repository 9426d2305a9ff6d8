"""Measures a query's work before and after a change: both sides get the same generated rows, at two sizes."""

from harness.evidence.work.engine import Side, measure_work

__all__ = ["Side", "measure_work"]
