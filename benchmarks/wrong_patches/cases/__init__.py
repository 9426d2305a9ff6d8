"""The cases, one module a stack."""

from benchmarks.wrong_patches.cases import raw_sql

CASES = [*raw_sql.CASES]
