"""Which of the patch's lines of Python no test ran. The run that judged the tests has noted it."""

import itertools
from collections.abc import Iterable

from harness.checks.suite.sides import Sides
from harness.checks.trial import Result
from harness.core.records import Check
from harness.core.text import counted, listed

NAME = "changed lines run"
_MOST_SHOWN = 12


def check_changed_lines(sides: Sides) -> Result:
    trial, coverage = sides.trial, sides.after.reach.coverage
    changed = [(path, lines) for path, lines in trial.changed_statements if sides.suite.workshop.project.holds(path)]
    if not changed:
        return Result()
    if not (unrun := [(path, lines) for path, lines in changed if not coverage.ran(path, lines)]):
        detail = f"the tests ran {counted(len(changed), 'changed Python statement')}, which is all"
        return Result(Check(name=trial.label(NAME, sides.suite), outcome="passed", detail=detail))
    if not coverage.whole:
        return Result(gaps=[f"It could not be observed whether a test ran these changed lines: {places(unrun)}."])
    tests = "None of the tests that had time" if sides.after.done.killed else "No test"
    tests = "None of the related tests" if sides.has_rest else tests
    return Result(gaps=[f"{tests} ran these changed lines: {places(unrun)}."])


def places(statements: Iterable[tuple[str, range]]) -> str:
    """Such as `a.py:3-5, a.py:9`."""
    lines = sorted({(path, line) for path, span in statements for line in span})
    # Neighbouring lines keep the same distance from their position in the list.
    runs = itertools.groupby(enumerate(lines), lambda item: (item[1][0], item[1][1] - item[0]))
    spans = [(path, [line for _, (_, line) in run]) for (path, _), run in runs]
    return listed([f"{path}:{run[0]}" + f"-{run[-1]}" * (len(run) > 1) for path, run in spans], _MOST_SHOWN)
