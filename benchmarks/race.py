"""Scores `race` on labelled pairs of transactions: python benchmarks/race.py CASE_FOLDER

The folder holds races.jsonl, one object a line with `id`, `schema`, `a`, `b` and `anomaly`. Each case is timed as a
whole `querywright race` command, so starting Python and PostgreSQL counts.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MEDIAN_TARGET_SECONDS = 3


def run_case(case: dict[str, str], folder: Path) -> tuple[bool | str, float]:
    """Whether the command found an anomaly (or why it could not run or finish), and the seconds that it took."""
    paths = [folder / f"{part}.sql" for part in ("schema", "a", "b")]
    for path in paths:
        path.write_text(case[path.stem])
    started = time.perf_counter()
    command = [sys.executable, "-m", "app", "race", "--json", "--schema", *map(str, paths)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - started
    if not done.stdout:
        return done.stderr.strip(), seconds
    report = json.loads(done.stdout)
    return report["anomaly"] or " ".join(report["shortfalls"]) or False, seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    cases = [json.loads(line) for line in (parser.parse_args().folder / "races.jsonl").read_text().splitlines()]
    right, times = 0, []
    with tempfile.TemporaryDirectory() as folder:
        for case in cases:
            found, seconds = run_case(case, Path(folder))
            right += found == case["anomaly"]
            times.append(seconds)
            print(f"{'ok   ' if found == case['anomaly'] else 'WRONG'} {seconds:5.2f} s  {case['id']}: {found}")
    median = statistics.median(times)
    print(f"Right: {right} of {len(cases)}. Median {median:.2f} s, slowest {max(times):.2f} s.")
    return 0 if right == len(cases) and median < MEDIAN_TARGET_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
