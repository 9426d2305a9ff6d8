"""Splits a run of many tests into shares of whole files, one for each core, and joins what the shares saw."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from harness.checks.pairing.traffic import Traffic
from harness.checks.suite.observe import Exercised, LineCoverage, Observed, RunOptions, TestResult
from harness.checks.suite.reach_map import ReachMap

# Each share starts a server and a runner of its own, which a shorter one would not repay.
LEAST_SECONDS = 8.0
_GUESSED_SECONDS_A_FILE = 1.0


def shares_of(
    options: RunOptions, files: Sequence[str], known: Mapping[str, TestResult], cores: int
) -> list[RunOptions]:
    """`files` hold the tests, and `known` says how long those took before. The same tests are always split alike."""
    only, skipped = set(options.only_tests), set(options.skip_tests)
    seconds: dict[str, float] = {}
    for test, result in known.items():
        if test not in skipped and (not only or test in only) and result.file:
            seconds[result.file] = seconds.get(result.file, 0) + result.seconds
    cost = {file: seconds.get(file, 0) if known else _GUESSED_SECONDS_A_FILE for file in {*files, *seconds}}
    count = min(cores, int(sum(cost.values()) / LEAST_SECONDS), sum(map(bool, cost.values())))
    if count < 2:
        return [options]
    shares, loads = [set[str]() for _ in range(count)], [0.0] * count
    for file in sorted(cost, key=lambda file: (-cost[file], file)):
        shares[lightest := loads.index(min(loads))].add(file)
        loads[lightest] += cost[file]
    # Each leaves out the others' files, so a test in a file that we do not know of is run and not lost.
    return [options.but(serial=True, skip_files=sorted({*options.skip_files, *cost.keys() - own})) for own in shares]


def joined(shares: Sequence[Observed]) -> Observed:
    """As if one had run after the other. Its time is their sum."""
    if len(shares) == 1:
        return shares[0]
    worst = max((each.done for each in shares), key=lambda done: (bool(done.killed), bool(done.exit_code)))
    output = "\n".join(each.done.output for each in sorted(shares, key=lambda each: each.done is worst))
    done = replace(worst, output=output, seconds=sum(each.done.seconds for each in shares))
    results = (item for each in shares for item in (each.tests or {}).items())
    tests = dict(sorted(results, key=lambda item: item[1].outcome == "failed"))
    # The tests of a share that died before naming any must not pass for gone.
    silent = [each for each in shares if each.tests is None]
    is_reported = len(silent) < len(shares) and all(each.done.ok for each in silent)
    coverages = [each.reach.coverage for each in shares]
    coverage = LineCoverage(
        frozenset().union(*(each.functions for each in coverages)),
        frozenset().union(*(each.lines for each in coverages)),
        whole=all(each.whole for each in coverages),
    )
    sql = frozenset().union(*(each.reach.sql for each in shares))
    traffics = [each.traffic for each in shares if each.traffic]
    return Observed(
        done,
        tests if is_reported else None,
        Exercised(sum(each.reach.statements for each in shares), sql, coverage),
        Traffic.one_after_another(traffics) if len(traffics) == len(shares) else None,
        [note for each in shares for note in each.entries],
        ReachMap.joined([each.map for each in shares]),
    )
