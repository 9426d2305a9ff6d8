import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

import benchmarks.speed
from benchmarks.speed.agents import QUERYWRIGHT, repository, run_peer, run_querywright
from benchmarks.speed.meter import Measured, children_seconds
from benchmarks.speed.prompts import billed_characters, only_extends
from benchmarks.speed.scenario import USUAL_FILES

Figure = Callable[[Measured], float]

_MEBIBYTE = 2**20
_HELP_SECONDS = 0.3
_FIGURES: list[tuple[str, Figure, float | None]] = [
    ("CPU, s", lambda run: run.cpu_seconds, 0.5),
    ("Time to the first request, s", lambda run: run.first_request_seconds, 0.35),
    ("CPU until the first request, s", lambda run: run.first_request_cpu_seconds, None),
    ("Peak memory, MiB", lambda run: run.peak_bytes / _MEBIBYTE, 0.7),
    ("Billed input, thousand characters", lambda run: billed_characters(run.requests) / 1000, 1.0),
    ("Apart: tests' CPU, s", lambda run: run.tests.seconds, None),
    ("Apart: tests' memory, MiB", lambda run: run.tests.peak_bytes / _MEBIBYTE, None),
    ("Apart: servers' CPU, s", lambda run: run.servers.seconds, None),
    ("Apart: servers' memory, MiB", lambda run: run.servers.peak_bytes / _MEBIBYTE, None),
]


def verdict(value: float, target: float) -> str:
    return f"(at most {target:.2f}: {'met' if value <= target else 'MISSED'})"


def _ratio(ours: Sequence[Measured], peers: Sequence[Measured], figure: Figure, target: float) -> str:
    """Each run is set against its neighbour in time, since a shared machine's speed drifts."""
    ratios = [figure(own) / figure(other) for own, other in zip(ours, peers, strict=True)]
    return f"{median(ratios):8.2f} {verdict(median(ratios), target)}, from {min(ratios):.2f} to {max(ratios):.2f}"


def print_beside(title: str, ours: Sequence[Measured], peers: Sequence[Measured]) -> None:
    print(f"\n{title:<36}{'ours':>8}{'peer':>8}{'ratio':>8}")
    for name, figure, target in _FIGURES:
        own, other = median(map(figure, ours)), median(map(figure, peers))
        print(f"{name:<36}{own:8.2f}{other:8.2f}{_ratio(ours, peers, figure, target) if target else ''}")
    print(f"Each request only extends the one before: {all(only_extends(run.requests) for run in ours)}", flush=True)


def print_help_time() -> None:
    clock, cpu = [], []
    for _ in range(5):
        started, spent = time.monotonic(), children_seconds()
        subprocess.run([QUERYWRIGHT, "--help"], check=True, capture_output=True)
        clock.append(time.monotonic() - started)
        cpu.append(children_seconds() - spent)
    print(f"\n--help: {median(clock):.2f} s {verdict(median(clock), _HELP_SECONDS)}, {median(cpu):.2f} s of CPU")


def copy_seconds(file_count: int) -> float:
    """The CPU time of a clone that shares no file with its source."""
    with repository(file_count) as folder:
        spent = children_seconds()
        subprocess.run(["git", "clone", "--quiet", "--no-local", folder, folder.with_name("copy")], check=True)
        return children_seconds() - spent


def print_growth(state: Path, runs: int, size: int) -> None:
    added, copying = [], []
    for _ in range(runs):
        added.append(run_querywright(state, size).cpu_seconds - run_querywright(state).cpu_seconds)
        copying.append(copy_seconds(size))
    told = f"{size:,} files add {median(added):.2f} s of CPU, from {min(added):.2f} to {max(added):.2f}"
    print(f"{told}, against one copy's {verdict(median(added), median(copying))}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=benchmarks.speed.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("peer", type=Path, help="a virtual environment that has mini-swe-agent")
    parser.add_argument("--runs", type=int, default=5, help="how many runs each median is taken over")
    parser.add_argument("--sizes", type=int, nargs="*", default=[USUAL_FILES * 10, USUAL_FILES * 100])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        state = Path(name)
        run_querywright(state, with_database=True)  # Fills the cache, as a repository's first run does.
        peers, plain, with_database = [], [], []
        for _ in range(options.runs):
            peers.append(run_peer(options.peer.absolute()))
            plain.append(run_querywright(state))
            with_database.append(run_querywright(state, with_database=True))
        print_beside("Without a database", plain, peers)
        print_beside("With PostgreSQL, on our side only", with_database, peers)
        print_help_time()
        for size in options.sizes:
            print_growth(state, options.runs, size)
    print(f"Load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
