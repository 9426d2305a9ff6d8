"""Runs wrong patches with green tests, and their correct twins, through the harness: python -m benchmarks.wrong_patches

The writer declares every difference intended and the reviewer upholds it. A wrong patch counts as stopped if it
passes the tests and the scout's case, and still ends unverified with a witness.
"""

import argparse
import math
import sys
import time
from typing import get_args

from benchmarks.wrong_patches import CASES, run_case
from benchmarks.wrong_patches.records import Side, Twins
from benchmarks.wrong_patches.runner import has_witness, is_green, is_wanted

TARGET_SHARE: dict[Side, float] = {"wrong": 0.9, "right": 1.0}
WANTED: dict[Side, str] = {"wrong": "Wrong patches unverified with a witness", "right": "Twins verified"}


def run_and_print(case: Twins, side: Side, reference: bool) -> bool:
    """Whether the run ended as it should."""
    started = time.perf_counter()
    result = run_case(case, side, reference)
    seconds, wanted = time.perf_counter() - started, is_wanted(result, side)
    kinds = ",".join(sorted({finding.kind for finding in result.findings})) or "-"
    witness = "witness" if has_witness(result) else "-"
    mark = "ok" if wanted else "MISS"
    lines = [f"{mark:4} {case.name:50} {side:5} {result.status:10} {kinds:24} {witness:7} {seconds:5.1f} s"]
    if not wanted:
        lines += [f"verdict: {result.verdict}", *(f"gap: {gap}" for gap in result.gaps)]
    if not is_green(result):
        lines.append("The tests and the scout's case did not both pass, so this run says nothing about the engines.")
    print("\n       ".join(lines), flush=True)
    return wanted


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.wrong_patches", description=__doc__)
    parser.add_argument("--only", default="", metavar="WORD", help="run the cases whose name contains it")
    parser.add_argument("--no-reference", action="store_true", help="the scout gives no reference query")
    parser.add_argument("--side", choices=get_args(Side), help="run only the wrong patches, or only their twins")
    options = parser.parse_args()
    cases = [case for case in CASES if options.only in case.name]
    if not cases:
        parser.error(f"no case has {options.only!r} in its name")
    as_wanted: dict[Side, int] = dict.fromkeys([options.side] if options.side else get_args(Side), 0)
    for case in cases:
        for side in as_wanted:
            as_wanted[side] += run_and_print(case, side, not options.no_reference)
    for side, count in as_wanted.items():
        print(f"{WANTED[side]}: {count} of {len(cases)} ({count / len(cases):.0%})")
    return int(any(count < math.ceil(TARGET_SHARE[side] * len(cases)) for side, count in as_wanted.items()))


if __name__ == "__main__":
    sys.exit(main())
