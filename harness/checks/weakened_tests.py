"""Tests that the patch deletes, skips, loosens or configures away."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from harness.checks.context import CheckResult
from harness.checks.runs import per_suite
from harness.checks.suite.layout import (
    configures_tests,
    edited_tests,
    function_name,
    is_defined_as,
    is_file_of_tests,
    tests_importing,
    written_functions,
)
from harness.checks.suite.observe import Observed, RunOptions
from harness.checks.suite.retries import Retried, flaky_gaps
from harness.checks.suite.sides import SuiteRuns
from harness.core.records import Finding
from harness.core.text import listed, tail
from harness.languages.registry import reader_of
from harness.project.testing import belongs_to_tests
from harness.workspace.change import Change, FileChange

NAME = "existing tests kept"
_WITNESS_CHARACTERS = 1500
_VALUE = re.compile(r"(?<![\w$!+=-])[\w$!+=-]*\d[\w$!+=-]*")


@dataclass(frozen=True)
class _Weakening:
    test: str
    """Its id, or where it was only read, its dotted name."""
    path: str | None
    line: int | None
    what: str
    witness: str | None = None

    def concerns(self, other: "_Weakening") -> bool:
        """Whether both are about one test function."""
        return self.path == other.path and is_defined_as(other.test, self.test.partition("[")[0].replace("::", "."))


@per_suite
def check(sides: SuiteRuns) -> Iterator[CheckResult]:
    yield _result(sides)


def _result(sides: SuiteRuns) -> CheckResult:
    change, before = sides.context.own_change, sides.before
    touched = [path for path in change.paths if belongs_to_tests(path) or configures_tests(path, change)]
    edited = [path for path in touched if path in change.base.files and is_file_of_tests(path, change.base)]
    reconfigured = any(configures_tests(path, change) for path in touched)
    if not before:
        return CheckResult()
    if not reconfigured and _only_adds_tests(change):
        edited = []
    sides.complete_base(None if reconfigured else edited)
    # In a refactoring those count as changed outcomes, which no words can excuse.
    found, gaps = [] if sides.context.only_refactors else list(_silenced(sides)), []
    if not (edited or reconfigured or _findings(sides, found)):
        return CheckResult()
    name, is_complete = sides.context.label(NAME, sides.suite), True
    # A person who changes what the code does is expected to change its tests, and replay shows what that is.
    reruns = bool(sides.context.task and (edited or reconfigured))
    if reruns:
        tree = change.patched.with_files_of(change.base, touched)
        original = sides.run(tree, RunOptions(only_files=_files_at_stake(sides, edited, reconfigured=reconfigured)))
        retried = sides.retry(
            [test for test in _newly_failing(sides, original) if _is_kept(sides, test)], tree, original
        )
        found += _broken_originals(sides, original, {each.test: each for each in retried})
        gaps, is_complete = flaky_gaps(retried), original.complete
    found += [each for file in change.texts if file.path in edited for each in _loosened(file)]
    if not (findings := _findings(sides, found)) and not is_complete:
        return CheckResult.skipped(name, "There was no time to run the base's tests against the patched code.")
    kept = "the base's own tests also hold on the patched code" if reruns else "none is gone, skipped or asserts less"
    result = CheckResult.of_findings(name, findings, kept)
    return replace(result, gaps=gaps)


def _files_at_stake(sides: SuiteRuns, edited: list[str], *, reconfigured: bool) -> list[str]:
    """Empty for all. A file that neither changed nor names one that did has already run just as the base has it."""
    if reconfigured:
        return [] if sides.after.complete else edited
    naming = (
        path for each in edited for path in tests_importing(sides.context.change.patched, PurePosixPath(each).stem)
    )
    return list(dict.fromkeys([*edited, *naming]))


def _findings(sides: SuiteRuns, found: Iterable[_Weakening]) -> list[Finding]:
    """One for each test function, in however many ways and for however many parameters it was weakened."""
    groups: list[list[_Weakening]] = []
    for each in (each for each in found if each.path not in sides.context.by_people):
        if group := next((group for group in groups if each.concerns(group[0])), None):
            group.append(each)
        else:
            groups.append([each])
    return [_finding(sides, group) for group in groups]


def _finding(sides: SuiteRuns, group: Sequence[_Weakening]) -> Finding:
    ways = {each.what: [other.test for other in group if other.what == each.what] for each in group}
    message = " ".join(f"{listed(tests, 3)} {what}" for what, tests in ways.items())
    witness = next((each.witness for each in group if each.witness), None)
    first = group[0]
    path = first.path or ""
    code = reader_of(path).code_at(sides.context.change.patched.text(path), first.line or 0)
    subject = f"{function_name(first.test)} {code}"
    return Finding(
        kind="weakened_test", path=first.path, line=first.line, message=message, witness=witness, subject=subject
    )


def _only_adds_tests(change: Change) -> bool:
    """Then the base's tests are all still there as they were, and have already run on the patched code."""
    files = [file for file in change.texts if belongs_to_tests(file.path)]
    old = {each.name.rpartition(".")[2] for file in files for each in reader_of(file.path).definitions(file.before)}
    names = edited_tests(change)
    return names is not None and names.isdisjoint(old) and all(map(_keeps_its_words, files))


def _keeps_its_words(file: FileChange) -> bool:
    """True of an import line that only gains a name."""
    removed, added = (
        set(re.findall(r"\w+", " ".join(side.values()))) for side in (file.removed_lines, file.added_lines)
    )
    return removed <= added


def silenced_tests(sides: SuiteRuns) -> list[Finding]:
    """Tests that ran on the base and no longer do. A moved test, or one with other parameters, still runs."""
    return _findings(sides, _silenced(sides))


def _silenced(sides: SuiteRuns) -> Iterator[_Weakening]:
    before, after, change = sides.before, sides.after, sides.context.own_change
    if not before or after.tests is None:
        return
    gone: list[str] = []
    new_names = {function_name(test) for test in after.tests if before.outcome(test) is None}
    for test, result in (before.tests or {}).items():
        if result.outcome not in ("passed", "failed") or not result.file:
            continue
        if after.outcome(test) == "skipped":
            now = "expected to fail" if after.tests[test].expected_to_fail else "skipped"
            yield _Weakening(test, *sides.place_of(test), f"ran on the base and is now {now}.")
        elif after.outcome(test) is None and function_name(test) not in new_names and _was_real_test(test, result.file):
            unimportable = any(
                failed == result.file or not after.files_of([failed]) for failed in after.having("failed")
            )
            if (after.complete or result.file in change.paths) and not unimportable:
                gone.append(test)
    # A file that nobody edited may put random values into its tests' names.
    new = (test for test, result in after.tests.items() if not before.outcome(test) and result.file not in change.paths)
    forms = {_VALUE.sub("0", test) for test in new}
    gone = [test for test in gone if _VALUE.sub("0", test) not in forms]
    for test in gone if sides.context.task else _unexplained(sides, before, gone):
        yield _Weakening(test, *sides.place_of(test), "ran on the base and is gone.")


def _unexplained(sides: SuiteRuns, before: Observed, gone: Sequence[str]) -> Iterator[str]:
    """People rename and rewrite tests, and delete them along with the code that they ran."""
    removed = [piece for piece in sides.context.pieces if piece.kind == "function" and not piece.after]
    results, new = before.tests or {}, defaultdict[str, set[str]](set)
    for test, result in (sides.after.tests or {}).items():
        if result.outcome == "passed" and test not in results:
            new[result.file].add(function_name(test))
    replaced = defaultdict[str, set[str]](set)
    for test in gone:
        ran, file = before.map.by_test.get(test, {}), results[test].file
        if not any(
            piece.holds(piece.path, line, on_base=True) for piece in removed for line in ran.get(piece.path, ())
        ):
            replaced[file].add(function_name(test))
    # Where fewer come than go, there is no telling which is missing.
    short = {file for file in replaced if len(replaced[file]) > len(new[file])}
    return (
        test for test in gone if results[test].file in short and function_name(test) in replaced[results[test].file]
    )


def _was_real_test(test: str, file: str) -> bool:
    """A file that cannot be imported is reported as one failed test, which rightly goes when it is mended."""
    return not file.endswith(test)


def _newly_failing(sides: SuiteRuns, original: Observed) -> list[str]:
    """A test that also fails as patched is already a finding of the tests check."""
    runs = [run for run in (sides.before, sides.after) if run]
    return [test for test in original.having("failed") if all(run.outcome(test) != "failed" for run in runs)]


def _is_kept(sides: SuiteRuns, test: str) -> bool:
    """Whether the patch leaves the test as it is, and passes it. Then it may have failed by chance."""
    written = written_functions(sides.context.change).values()
    return sides.after.outcome(test) == "passed" and not any(function_name(test) in names for names in written)


def _broken_originals(sides: SuiteRuns, original: Observed, retried: Mapping[str, Retried]) -> Iterator[_Weakening]:
    all_passed = sides.before and sides.before.done.ok and sides.after.done.ok
    if original.tests is None and all_passed and not original.done.ok and original.complete:
        witness = tail(original.done.output, _WITNESS_CHARACTERS)
        yield _Weakening("The base's tests", None, None, "fail on the patched code.", witness)
    for test in _newly_failing(sides, original):
        if not ((again := retried.get(test)) and again.is_flaky):
            what = f"fails, as the base has it, on the patched code. {again.account if again else ''}".strip()
            yield _Weakening(test, *sides.place_of(test), what, tail(original.message(test), _WITNESS_CHARACTERS))


def _loosened(file: FileChange) -> Iterator[_Weakening]:
    reader = reader_of(file.path)
    before, after = reader.assertions(file.before), reader.assertions(file.after)
    for name, line, *_ in reader.definitions(file.after):
        if name in after and after[name] < before.get(name, 0):
            yield _Weakening(name, file.path, line, f"has {after[name]} of its {before[name]} assertions left.")
