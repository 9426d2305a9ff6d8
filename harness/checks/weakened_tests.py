"""Tests that the patch deletes, skips, loosens or configures away."""

import ast
import re
from collections.abc import Iterable, Iterator

from harness.checks.suite.layout import configures_tests, edited_tests, function_name
from harness.checks.suite.observe import Observed, Orders
from harness.checks.suite.sides import Sides
from harness.checks.trial import Result
from harness.core.records import Finding
from harness.project.testing import belongs_to_tests, holds_tests
from harness.sql.python_source import definitions, parse
from harness.workspace.change import Change, FileChange

NAME = "existing tests kept"
_MOST_FINDINGS = 5


def check_weakened_tests(sides: Sides) -> Result:
    change, before = sides.trial.own_change, sides.before
    touched = [path for path in change.paths if belongs_to_tests(path) or configures_tests(path)]
    edited = [path for path in touched if holds_tests(path) and path in change.base.files]
    reconfigured = any(map(configures_tests, touched))
    if not before:
        return Result()
    if not reconfigured and _only_adds_tests(change):
        edited = []
    sides.complete_base(edited)
    # In a refactoring those count as changed outcomes, which no words can excuse.
    findings = [] if sides.trial.only_refactors else silenced_tests(sides)
    if not (edited or reconfigured or findings):
        return Result()
    findings += [finding for file in change.texts if file.path in edited for finding in _loosened(file)]
    name = sides.trial.label(NAME, sides.suite)
    if edited or reconfigured:
        everything = reconfigured and sides.after.complete
        files = [] if everything else [*edited, *sides.related]
        original = sides.run(change.patched.with_files_of(change.base, touched), Orders(only_files=files))
        findings += _own(sides, _broken_originals(sides, original))
        if not findings and not original.complete:
            return Result.skipped(name, "There was no time to run the base's tests against the patched code.")
    return Result.of_findings(name, findings[:_MOST_FINDINGS], "the base's own tests also hold on the patched code")


def _own(sides: Sides, findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.path not in sides.trial.by_people]


def _only_adds_tests(change: Change) -> bool:
    """Then the base's tests are all still there as they were, and have already run on the patched code."""
    files = [file for file in change.texts if belongs_to_tests(file.path)]
    old = {node.name for file in files for _, node in definitions(parse(file.before))}
    names = edited_tests(change)
    return names is not None and names.isdisjoint(old) and all(map(_keeps_its_words, files))


def _keeps_its_words(file: FileChange) -> bool:
    """True of an import line that only gains a name."""
    removed, added = (
        set(re.findall(r"\w+", " ".join(side.values()))) for side in (file.removed_lines, file.added_lines)
    )
    return removed <= added


def silenced_tests(sides: Sides) -> list[Finding]:
    """Tests that ran on the base and no longer do. A moved test, or one with other parameters, still runs."""
    return _own(sides, _silenced(sides))


def _silenced(sides: Sides) -> Iterator[Finding]:
    before, after, change = sides.before, sides.after, sides.trial.own_change
    if not before or after.tests is None:
        return
    new_names = {function_name(test) for test in after.tests if before.outcome(test) is None}
    for test, result in (before.tests or {}).items():
        if result.outcome not in ("passed", "failed") or not result.file:
            continue
        if after.outcome(test) == "skipped":
            yield _finding(sides.place_of(test), f"{test} ran on the base and is now skipped.")
        elif after.outcome(test) is None and function_name(test) not in new_names and _was_real_test(test, result.file):
            unimportable = any(
                failed == result.file or not after.files_of([failed]) for failed in after.having("failed")
            )
            if (after.complete or result.file in change.paths) and not unimportable:
                yield _finding(sides.place_of(test), f"{test} ran on the base and is gone.")


def _was_real_test(test: str, file: str) -> bool:
    """A file that cannot be imported is reported as one failed test, which rightly goes when it is mended."""
    return not file.endswith(test)


def _broken_originals(sides: Sides, original: Observed) -> Iterator[Finding]:
    before = sides.before
    if not before:
        return
    if original.tests is None:
        if before.done.ok and sides.after.done.ok and not original.done.ok and original.complete:
            yield _finding((None, None), "The base's tests fail on the patched code.", original.done.output[-1500:])
        return
    # A test that also fails as patched is already a finding of the tests check.
    broken = [
        t for t in original.having("failed") if before.outcome(t) != "failed" and sides.after.outcome(t) != "failed"
    ]
    for test in broken:
        message = f"{test}, as the base has it, fails on the patched code."
        yield _finding(sides.place_of(test), message, original.message(test)[-1500:])


def _loosened(file: FileChange) -> Iterator[Finding]:
    before, after = _assertions(file.before), _assertions(file.after)
    for name, node in definitions(parse(file.after)):
        if name in after and after[name] < before.get(name, 0):
            yield _finding((file.path, node.lineno), f"{name} has {after[name]} of its {before[name]} assertions left.")


def _assertions(source: str) -> dict[str, int]:
    functions = [(name, node) for name, node in definitions(parse(source)) if not isinstance(node, ast.ClassDef)]
    return {name: sum(map(_can_fail, ast.walk(node))) for name, node in functions if node.name.startswith("test")}


def _can_fail(node: ast.AST) -> bool:
    match node:
        case ast.Assert(test=ast.BoolOp(op=ast.Or(), values=options)):
            return not any(isinstance(option, ast.Constant) and option.value for option in options)
        case ast.Assert(test=condition):
            return not isinstance(condition, ast.Constant)
        case ast.Call(func=ast.Attribute(attr=name) | ast.Name(id=name)) if (
            name.startswith("assert") or name == "raises"
        ):
            return not node.args or not all(isinstance(argument, ast.Constant) for argument in node.args)
    return False


def _finding(place: tuple[str | None, int | None], message: str, witness: str | None = None) -> Finding:
    return Finding(kind="weakened_test", path=place[0], line=place[1], message=message, witness=witness)
