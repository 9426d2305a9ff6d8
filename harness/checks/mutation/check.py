"""For a task that asks for tests: whether they pass alone, what they cover, and which mutants they catch.

The same mutants are always tried, spread over kinds and lines, each on fresh databases. One caught mutant is needed for
`verified`. Survivors and low coverage are only gaps, since a survivor may be equivalent. A runner that names no single
tests cannot verify new ones.
"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from harness.checks.changed_lines import places
from harness.checks.context import CheckResult, Demonstration
from harness.checks.mutation.mutants import spread
from harness.checks.mutation.runner import MutantResult, MutantRunner
from harness.checks.mutation.subject import Subject, find_subject
from harness.checks.runs import per_suite
from harness.checks.suite.layout import is_defined_as
from harness.checks.suite.observe import Observed, RunOptions
from harness.checks.suite.sides import SuiteRuns
from harness.checks.target import testable_files
from harness.core.details import RowDetails
from harness.core.records import Check, Finding, Outcome
from harness.core.text import counted, listed, tail
from harness.languages.registry import is_program, reader_of

NEW_TESTS, COVERAGE, MUTANTS = "new tests", "coverage of the target", "mutants caught"
MOST_MUTANTS = 20
_AIM = 0.95
_SHARE_OF_TIME = 0.3
_SHARE_FOR_MUTANTS = 0.7
_MOST_ADVICE = 6
_WITNESS_CHARACTERS = 1500


@per_suite
def check(sides: SuiteRuns) -> Iterator[CheckResult]:
    context = sides.context
    if sides.after.tests is None:
        reason = f"`{sides.command}` names no single tests, so what the new ones catch cannot be told from the old."
        yield CheckResult.skipped(context.label(MUTANTS, sides.suite), reason)
        return
    if sides.suite.stand_ins or not (tests := _new_tests(sides)):
        yield CheckResult(gaps=["The patch adds no test that runs and passes."])
        return
    watch = dict.fromkeys(filter(is_program, testable_files(context.change.patched)))
    options = RunOptions(
        only_tests=tests, only_files=sides.after.files_of(tests), alone=True, timeline=True, serial=True
    )
    seconds = context.seconds_left * _SHARE_OF_TIME
    alone = sides.suite.for_engines.run(sides.command, context.change.patched, options.but(watch=watch), seconds)
    yield (passing := _check_alone(sides, tests, alone))
    if passing.check and passing.check.outcome == "passed":
        subject = find_subject(sides, alone)
        yield _check_coverage(sides, subject, alone)
        yield _check_mutants(sides, options, subject, alone)


def _new_tests(sides: SuiteRuns) -> list[str]:
    """Without an old test that merely stands in a changed file, which would catch mutants in the new ones' place."""
    change, before = sides.context.own_change, sides.before
    edited, added = {file.path: reader_of(file.path).changed_definitions(file) for file in change.texts}, change.added

    def is_new(test: str, file: str) -> bool:
        if is_program(file):
            return file in added or any(is_defined_as(test, name) for name in edited.get(file, ()))
        return not before or (before.complete and before.outcome(test) is None)

    results = (sides.after.tests or {}).items()
    return [test for test, result in results if result.outcome == "passed" and is_new(test, result.file)]


def _check_alone(sides: SuiteRuns, tests: list[str], alone: Observed) -> CheckResult:
    """A test that fails by chance, or without its neighbours, would seem to catch every mutant."""
    name = sides.context.label(NEW_TESTS, sides.suite)
    if alone.done.killed:
        return CheckResult.skipped(name, f"Their own run was {alone.done.ending}.")
    findings = []
    for test in [test for test in tests if alone.outcome(test) != "passed"]:
        path, line = sides.place_of(test)
        message = f"{test} passes with the whole suite, but not when only the new tests run."
        witness = tail(alone.message(test) or alone.done.output, _WITNESS_CHARACTERS)
        findings.append(Finding(kind="test", path=path, line=line, message=message, witness=witness))
    return CheckResult.of_findings(
        name, findings, f"{counted(len(tests), 'test')} passed with the suite, and again on a fresh copy"
    )


def _check_coverage(sides: SuiteRuns, subject: Subject, alone: Observed) -> CheckResult:
    if not subject.statements:
        return CheckResult(gaps=["No code or SQL under test was found, so coverage was not measured."])
    unrun = [statement for statement in subject.statements if not statement.by_any_test]
    total = len(subject.statements)
    share, target = (total - len(unrun)) / total, listed([str(part) for part in subject.parts], 4)
    detail = f"{int(share * 100)}%: the tests run {total - len(unrun):,} of {counted(total, 'statement')} in {target}"
    detail += "" if sides.context.named_target else ". The task names no target, so this is what the new tests reach"
    check = Check(name=sides.context.label(COVERAGE, sides.suite), outcome="passed", detail=detail)
    if share >= _AIM:
        return CheckResult(check)
    gaps = [f"Coverage is below the aim of {_AIM:.0%}. No test ran {places((s.path, s.lines) for s in unrun)}."]
    if any(is_program(s.path) for s in unrun) and not alone.reach.coverage.whole:
        return CheckResult(
            check, gaps=[*gaps, "Not every line could be observed, so coverage may be higher than stated."]
        )
    advice = []
    for path in list(dict.fromkeys(statement.path for statement in unrun))[:_MOST_ADVICE]:
        own = sorted((s.lines for s in unrun if s.path == path), key=lambda lines: lines.start)
        message = f"No test runs {places((path, lines) for lines in own)}."
        advice.append(Finding(kind="uncovered", path=path, line=own[0].start, message=message))
    return CheckResult(check, gaps=gaps, advice=advice)


def _check_mutants(sides: SuiteRuns, options: RunOptions, subject: Subject, alone: Observed) -> CheckResult:
    if not (chosen := spread(subject.mutants, MOST_MUTANTS)):
        return CheckResult(gaps=["The new tests run nothing of the target that could be mutated."])
    deadline = time.monotonic() + sides.context.seconds_left * _SHARE_FOR_MUTANTS
    with ExitStack() as stack:
        runner = MutantRunner(sides, options, alone, stack)
        outcomes = [runner.try_out(mutant) for mutant in chosen if time.monotonic() < deadline]
    count = Counter(outcome.verdict for outcome in outcomes)
    score = f"{count['caught']} of {counted(count['caught'] + count['survived'], 'mutant')}"
    uncounted = {"only broke the code": count["void"], "gave the same results on generated rows": count["equivalent"]}
    detail = score + "".join(f"; {number} more {why}" for why, number in uncounted.items() if number)
    detail += f" ({len(outcomes)} tried of {len(subject.mutants):,})" if len(outcomes) < len(subject.mutants) else ""
    caught = [f"({outcome.mutant})" for outcome in outcomes if outcome.verdict == "caught"]
    detail += f". Caught: {listed(caught)}" if caught else ""
    survivors = [outcome for outcome in outcomes if outcome.verdict == "survived"]
    gaps = [f"The new tests still pass with this mutant: {outcome.mutant}." for outcome in survivors]
    gaps += [f"Time ended after {len(outcomes)} of {counted(len(chosen), 'mutant')}."] * (len(outcomes) < len(chosen))
    name = sides.context.label(MUTANTS, sides.suite)
    outcome: Outcome = "passed" if count["caught"] else "failed" if len(outcomes) == len(chosen) else "skipped"
    return CheckResult(
        Check(name=name, outcome=outcome, detail=detail, log=_log(outcomes)),
        gaps=gaps,
        demonstration=Demonstration("vigilance", score) if count["caught"] else None,
        advice=[_advice(outcome) for outcome in sorted(survivors, key=lambda each: not each.witness)[:_MOST_ADVICE]],
    )


def _log(outcomes: Sequence[MutantResult]) -> str:
    return "\n".join(f"{outcome.verdict:10} {outcome}" for outcome in outcomes)


def _advice(outcome: MutantResult) -> Finding:
    mutant, witness = outcome.mutant, outcome.witness
    message = f"The new tests still pass when, at line {mutant.line}, {mutant.description}."
    finding = Finding(kind="mutant", path=mutant.path, line=mutant.line, message=message)
    if not witness:
        return finding
    details = RowDetails(witness=witness, sides=("the code", "the mutant"))
    return finding.model_copy(update={"witness": witness.sql, "details": details})
