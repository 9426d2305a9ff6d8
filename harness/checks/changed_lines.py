"""Which pieces of code the tests and the cases ran. Running every changed line is the least that a piece needs."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from harness.checks.account import Claim, Examined, doubted
from harness.checks.context import CheckContext, CheckResult
from harness.checks.runs import Runs
from harness.checks.suite.observe import LineCoverage
from harness.checks.suite.runner import Suite
from harness.core.records import Check
from harness.core.text import counted, listed
from harness.languages.piece import Code, Piece
from harness.languages.references import read_sources
from harness.languages.registry import is_program, language_of, reader_of
from harness.project.testing import belongs_to_tests

NAME = "changed lines run"
_MOST_SHOWN = 12
_OWN_VALUES = (
    "Changed lines that replay did not reach were seen only on the tests' own values. It is the statements that they "
    "send that are compared on generated rows."
)


def check(runs: Runs) -> Iterator[CheckResult]:
    for suite in runs.suites:
        tests = runs.tests(suite)
        after = [*(case.after.reach for case in runs.cases), tests and tests.after.reach]
        before = [case.tried.coverage for case in runs.cases]
        before += [run.observed.reach.coverage for run in runs.both_sides(suite).before]
        replayed = [piece for result in runs.results for piece in result.replayed]
        yield _result(runs.context, suite, [each.coverage for each in after if each], before, replayed)


def _result(
    context: CheckContext,
    suite: Suite,
    after: Sequence[LineCoverage],
    before: Sequence[LineCoverage],
    replayed: Sequence[Piece],
) -> CheckResult:
    """`after` and `before` hold what each run on that side reached. Without any, the project has no tests."""
    pieces = [
        piece for piece in context.code_of(suite) if (piece.must_run or piece.must_run_on_base) and not piece.inert
    ]
    if not pieces:
        return CheckResult()
    has_databases = bool(suite.prepared.project.databases)
    if not has_databases and _uses_a_database(context, suite):
        reason = "The project uses a database, but none was found for its tests to run on."
        return CheckResult(claims=doubted(pieces, reason, "Set `engine` in .querywright.toml."))
    runs = "The tests or the case" if context.task else "The tests"
    claims = [claim for piece in pieces if piece not in replayed for claim in _claims(piece, after, before, runs)]
    examined = [claim.piece for claim in claims if isinstance(claim, Examined)]
    gaps = [_OWN_VALUES] if has_databases and any(not (piece.only_sql or piece.is_new) for piece in examined) else []
    statements = {code for piece in pieces for code in piece.must_run}
    if not statements or _unrun(statements, after):
        return CheckResult(gaps=gaps, claims=claims)
    names = {language_of(code.path).name if is_program(code.path) else "template" for code in statements}
    kind = f"{' and '.join(sorted(names))} statement"
    detail = f"all ran: {counted(len(statements), kind)}"
    return CheckResult(
        Check(name=context.label(NAME, suite), outcome="passed", detail=detail), gaps=gaps, claims=claims
    )


def _claims(piece: Piece, after: Sequence[LineCoverage], before: Sequence[LineCoverage], runs: str) -> Iterator[Claim]:
    unrun, never_ran = _unrun(piece.must_run, after), _unrun(piece.must_run_on_base, before)
    if not (unrun or never_ran):
        if not piece.blind_spot:
            what = "the code that reads it" if piece.kind == "value" and not piece.is_new else "its changed lines"
            yield Examined(piece, f"{runs} ran {what}.")
    elif piece.only_sql:
        return  # Comparing its statements needs no test.
    elif not after:
        yield from doubted([piece], "No tests were found to run it.", "Add one, or set `test` in .querywright.toml.")
    elif not any(coverage.whole for coverage in (after if unrun else before)):
        reason = f"It could not be observed whether a test ran {_places(unrun or never_ran)}."
        yield from doubted([piece], reason, "Run the tests without a debugger, a profiler or an isolated interpreter.")
    elif unrun:
        reads = ", which reads it" if piece.kind == "value" and unrun[0].function else ""
        yield from doubted([piece], f"No test ran {_places(unrun)}{reads}.", "Add a test that reaches those lines.")
    else:
        reason = f"No test ran what it removes, at {_places(never_ran)} on the base."
        yield from doubted([piece], reason, "Add a test for the case that those lines dealt with.")


def _unrun(statements: Iterable[Code], runs: Sequence[LineCoverage]) -> list[Code]:
    return [code for code in statements if not any(coverage.ran(code.path, code.lines) for coverage in runs)]


def _uses_a_database(context: CheckContext, suite: Suite) -> bool:
    tree, project = context.change.patched, suite.prepared.project
    paths = (path for path in tree.files if is_program(path) and project.holds(path) and not belongs_to_tests(path))
    return any(reader_of(path).imports_a_driver.search(text) for path, text in read_sources(tree, paths).items())


def _places(statements: Iterable[Code]) -> str:
    return places((code.path, code.lines) for code in statements)


def places(statements: Iterable[tuple[str, range]]) -> str:
    """Such as `a.py:3-5, a.py:9`."""
    lines = sorted({(path, line) for path, span in statements for line in span})
    # Neighbouring lines keep the same distance from their position in the list.
    runs = itertools.groupby(enumerate(lines), lambda item: (item[1][0], item[1][1] - item[0]))
    spans = [(path, [line for _, (_, line) in run]) for (path, _), run in runs]
    return listed([f"{path}:{run[0]}" + f"-{run[-1]}" * (len(run) > 1) for path, run in spans], _MOST_SHOWN)
