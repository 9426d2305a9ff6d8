"""The tests that reach a change, run on both sides with the changed code watched.

Where very many reach it, a sample stands for them: see `sample.py`.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness.checks.pairing.changes import received
from harness.checks.pairing.traffic import SET_UP, Traffic
from harness.checks.suite.observe import Observed, RunOptions
from harness.checks.suite.reach_map import covering
from harness.checks.suite.runner import SMALL_SUITE, is_large, timings_of
from harness.checks.suite.sample import FEW_TESTS, sample_of
from harness.checks.suite.sides import SuiteRuns, start_on_base
from harness.languages.piece import Code, Piece
from harness.workspace.tree import Tree

_SHARE_OF_TIME = 0.5


@dataclass(frozen=True)
class BaseRun:
    observed: Observed
    again: Callable[[Sequence[str]], Traffic]
    """Repeats those of its tests, with other random numbers."""


@dataclass(frozen=True)
class BothSides:
    before: Sequence[BaseRun] = ()
    """The base's code with the patch's tests, and then with its own where those did not load or are gone."""
    after: Observed | None = None
    """None if the tests send no statement, so that there is nothing to compare."""
    tests: Sequence[str] = ()
    """Those that count. Empty for all."""


def run_both_sides(sides: SuiteRuns) -> BothSides:
    context = sides.context
    code = context.code_of(sides.suite)
    removed = [statement for piece in code if not piece.inert for statement in piece.must_run_on_base]
    if not (code and sides.suite.prepared.project.databases and sides.after.reach.statements):
        return BothSides([_on_base(sides, context.change.base, sides.sparing)] if removed else [])
    # Tests that ran on a supplied server left no log that can be sorted by test.
    after = (
        sides.after
        if sides.after.traffic
        else _run(sides, context.change.patched, context.watching.with_tests_of(sides.sparing))
    )
    traffic, ran = after.traffic or Traffic(), (after.tests or {}).keys() - after.carried
    for_frameworks = _for_frameworks(sides)
    tests = _reaching(sides, traffic, is_anywhere=bool(for_frameworks)) if after.tests else []
    # Both sides run the same tests in the same order, or else their keys would differ.
    is_mirrored = sides.ran_few_tests and len(ran) <= SMALL_SUITE and not traffic.cut_off and ran >= set(tests)
    if not is_mirrored and len(tests) > FEW_TESTS:
        tests = sorted({*sample_of(tests, after, sides.suite.baseline(), code), *sides.written, *for_frameworks})
    chosen = sides.sparing if is_mirrored else _only(tests, sides.after)
    if chosen.only_tests and (traffic.cut_off or set(tests) != ran):
        start_on_base(context, sides.suite, sides.command, context.unfixed, chosen)
        after = _run(sides, context.change.patched, context.watching.with_tests_of(chosen))
    before = [_on_base(sides, context.unfixed, chosen)]
    sides.known_on_unfixed = before[0].observed
    unloaded = [test for test in tests if before[0].observed.outcome(test) is None and test not in sides.written]
    unreached = [each for each in removed if not before[0].observed.reach.coverage.ran(each.path, each.lines)]
    if (unloaded or unreached) and (chosen.only_tests or context.unfixed.id != context.change.base.id):
        before.append(_on_base(sides, context.change.base, _running_on_base(sides, unreached) if unreached else chosen))
    return BothSides(before, after, tests)


def _only(tests: Sequence[str], among: Observed) -> RunOptions:
    """Without importing the files of the others."""
    files = {result.file for result in (among.tests or {}).values()} - {"", *among.files_of(tests)}
    return RunOptions(only_tests=tests, skip_files=sorted(files) if tests and is_large(among) else ())


def _running_on_base(sides: SuiteRuns, statements: Sequence[Code]) -> RunOptions:
    """Leaves out the tests that the base's map shows not to run the files of those statements."""
    if sides.sparing.skip_tests or not (known := sides.suite.baseline()) or not is_large(known):
        return sides.sparing
    paths = {code.path for code in statements}
    if any(paths & ran.keys() for ran in known.map.by_file.values()):
        return sides.sparing
    return RunOptions(skip_tests=sorted(test for test, ran in known.map.by_test.items() if paths.isdisjoint(ran)))


def _on_base(sides: SuiteRuns, tree: Tree, tests: RunOptions) -> BaseRun:
    first = start_on_base(sides.context, sides.suite, sides.command, tree, tests)()

    def again(wanted: Sequence[str]) -> Traffic:
        # One test may count on another's rows, and among few, little is saved by leaving that out.
        are_enough = len(first.tests or ()) > FEW_TESTS and all(map(first.outcome, wanted))
        chosen = _only(wanted, sides.after) if are_enough else tests
        return _run(sides, tree, sides.context.watching_base.with_tests_of(chosen).but(seed=1)).traffic or Traffic()

    return BaseRun(first, again)


def _run(sides: SuiteRuns, tree: Tree, options: RunOptions) -> Observed:
    options, seconds = options.but(timeline=True, serial=True), sides.context.seconds_left * _SHARE_OF_TIME
    return sides.suite.for_engines.run(
        sides.command, tree, options, seconds, split_by=timings_of(sides.suite.baseline())
    )


def _reaching(sides: SuiteRuns, traffic: Traffic, *, is_anywhere: bool) -> list[str]:
    """Those that call the changed code or send the changed SQL. All that ran, where a framework may use it anywhere."""
    context, results = sides.context, sides.after.tests or {}
    spans = sorted((span for span in traffic.spans if span.kind == "test"), key=lambda span: span.start)
    tests = {span.name for span in spans if traffic.calls_in(span.name)}
    # Whatever a set-up calls, it calls again for the first test that follows it.
    if SET_UP in tests:
        tests |= {later.name for span, later in itertools.pairwise(spans) if span.name == SET_UP}
    sent = {test: {each.text for each in statements} for test, statements in traffic.by_test.items()}
    tests |= {test for test, texts in sent.items() if received(context.sql, texts)}
    tests |= {*sides.written, *(results.keys() - sides.after.carried if is_anywhere else ())}
    return sorted(tests & results.keys()) or sorted(results.keys() - sides.after.carried)[:1]


def _for_frameworks(sides: SuiteRuns) -> Sequence[str]:
    """Where calls cannot tell which tests a piece reaches, those that send the most kinds of statement."""
    code = sides.context.code_of(sides.suite)
    pieces = [piece for piece in code if not (piece.inert or piece.only_defines or _stands_in_functions(piece))]
    if not pieces:
        return []
    ran, known = [test for test in sides.after.tests or {} if test not in sides.after.carried], sides.after.map
    if len(sides.after.tests or {}) <= SMALL_SUITE:
        return ran
    # A change to a model's queries shows only in the statements that name it.
    words = [piece.model.lower() for piece in pieces]
    keys = {key for word in words for key in known.keys_naming(word)}
    passed = (test for test in ran if sides.after.outcome(test) == "passed")
    sent = {test: [known.examples[key].query for key in keys.intersection(known.sent.get(test, ()))] for test in passed}
    chosen = covering({test: {sql.pattern for sql in queries if sql} for test, queries in sent.items()}) or ran
    # Any statement may break on a new schema. Anything else stays unexamined unless a changed statement shows it.
    return chosen if any(piece.kind in ("migration", "schema", "column") for piece in pieces) else chosen[:FEW_TESTS]


def _stands_in_functions(piece: Piece) -> bool:
    """Whether it takes effect only where a watched function is called."""
    is_for_a_framework = piece.kind == "value" and piece.blind_spot
    return not is_for_a_framework and any(code.function for code in (*piece.must_run, *piece.must_run_on_base))
