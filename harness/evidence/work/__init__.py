"""Measures a query's work before and after a change: both sides get the same generated rows, at two sizes."""

from harness.evidence.work.engine import MeasuredQuery, measure_work

__all__ = ["MeasuredQuery", "measure_work"]
