"""Patches that pass the tests and the scout's case and are still wrong, each with a correct twin."""

from benchmarks.wrong_patches.cases import CASES
from benchmarks.wrong_patches.runner import run_case

__all__ = ["CASES", "run_case"]
