"""Whether an execution showed that the patch does what it is for.

For a fix, the case or a test must fail on the base and pass on the patch. It must call the changed code, and changed
SQL must reach the server. Failing for lack of a name that the patch adds counts only for a feature. Beside a fix, a
feature or a gain in speed, results may change, so a refactoring is then shown only to have run.
"""

import re
from collections.abc import Iterator, Sequence

from harness.checks.account import Claim, Examined
from harness.checks.context import CheckContext, CheckResult, Demonstration, Purpose, Shows
from harness.checks.pairing.changes import ChangedSql
from harness.checks.runs import Runs
from harness.checks.suite.layout import is_production
from harness.checks.suite.observe import LineCoverage
from harness.core.ledger import ChangeKind
from harness.core.records import Check
from harness.languages.registry import is_program
from harness.migrations.trees import is_migration

NAME = "purpose shown"

_NEEDED: dict[ChangeKind, Shows] = {
    "fix": "change",
    "feature": "change",
    "refactor": "sameness",
    "speed": "less work",
    "test": "vigilance",
}
_SHOWN: dict[Shows, str] = {
    "change": "Failing on the base and passing on the patch: {}.",
    "sameness": "The changed code ran in {}, and no difference was found.",
    "less work": "Measured: {}.",
    "vigilance": "The new tests pass, and fail on {}.",
}
_LACKING: dict[Shows, str] = {
    "change": "No case or test fails on the base and passes on the patch.",
    "sameness": "No case or test that passes on both sides runs the changed code.",
    "less work": "No case or test sends fewer statements, or one that does clearly less work.",
    "vigilance": "No new test fails by an assertion when the code or SQL under test is made wrong.",
}
_REFACTORED_BESIDE = "The refactored code ran in {}."
_INSEPARABLE = (
    "The refactoring shares the patch with a change of behaviour, so no run shows that it alone changes nothing. "
    "Each difference that was found is listed."
)
_SHARED = "The fix and the feature are shown by the same runs, which do not tell the two apart."
_MISSING_NAME = re.compile(
    r"(ImportError): cannot import name '(\w+)'"
    r"|(ModuleNotFoundError): No module named '(?:[\w.]+\.)?(\w+)'"
    r"|(AttributeError): .* (?:has no|does not have the) attribute '(\w+)'"
    r"|(NameError): name '(\w+)'"
    r"|(TypeError): .* unexpected keyword argument '(\w+)'"
    r"|(FileNotFoundError): .*?(\w+)(?:\.\w+)?'"
)
_MISSING_IN_DATABASE = re.compile(r"(?:column|relation|function) \"?(?:\w+\.)?(\w+)\b.*does not exist")


def check(runs: Runs) -> Iterator[CheckResult]:
    """One check for all the parts of the request."""
    context = runs.context
    purposes = [_judge(context, kind, runs.results) for kind in context.ledger.kinds]
    unshown = [purpose for purpose in purposes if not purpose.shown_by]
    detail = " ".join(dict.fromkeys(purpose.detail for purpose in unshown or purposes))
    shown = {purpose.kind for purpose in purposes if purpose.shown_by}
    gaps = [f"The change's purpose was not shown by execution. {detail}"] if unshown else []
    gaps += [_INSEPARABLE] if "refactor" in shown and not context.only_refactors else []
    gaps += [_SHARED] if {"fix", "feature"} <= shown else []
    ran = Check(name=NAME, outcome="failed" if unshown else "passed", detail=detail)
    yield CheckResult(ran, gaps=gaps, claims=list(_shown_pieces(context, purposes)), purposes=purposes)


def _shown_pieces(context: CheckContext, purposes: Sequence[Purpose]) -> Iterator[Claim]:
    """Where the patch is one piece of code, a result that it was shown to change is that piece's doing."""
    is_shown = any(shown.shows == "change" for purpose in purposes for shown in purpose.shown_by)
    if is_shown and len(context.code) == 1 and context.code[0].kind in ("function", "value"):
        yield Examined(context.code[0], "A run that fails on the base passes with it.")


def _judge(context: CheckContext, kind: ChangeKind, results: Sequence[CheckResult]) -> Purpose:
    needed = _NEEDED[kind]
    offered = [r.demonstration for r in results if r.demonstration and r.demonstration.shows == needed]
    inequality = _not_known_equal(context, results) if kind == "refactor" and context.only_refactors else None
    flaws = [_flaw(context, kind, shown) or inequality for shown in offered]
    sound = [shown for shown, flaw in zip(offered, flaws, strict=True) if not flaw]
    if not sound:
        return Purpose(kind, [], " ".join(dict.fromkeys(filter(None, flaws))) or _LACKING[needed])
    wording = _REFACTORED_BESIDE if kind == "refactor" and not context.only_refactors else _SHOWN[needed]
    return Purpose(kind, sound, wording.format(", ".join(shown.source for shown in sound)))


def _flaw(context: CheckContext, kind: ChangeKind, shown: Demonstration) -> str | None:
    if not (reach := shown.reach):
        return None
    added = [_added_name_in(error, context) for error in shown.base_errors]
    if kind == "fix" and all(added):
        return f"On the base, {shown.source} fails only for lack of `{added[0]}`, which the patch adds."
    queries = _queries(context)
    if context.sql and not reach.statements:
        return f"The patch changes SQL, but the database server saw no statement from {shown.source}."
    if queries and len(queries) == len(context.sql) and not reach.sql:
        return f"The changed SQL never reached the database server in {shown.source}."
    if _misses_the_change(context, reach.coverage) and not reach.sql:
        return f"None of the changed code is called by {shown.source}."
    return None


def _misses_the_change(context: CheckContext, coverage: LineCoverage) -> bool:
    """Only where calling a changed function is the one way to run the change."""
    only_programs = all(is_program(path) for path in context.change.paths if is_production(path))
    return only_programs and coverage.whole and coverage.functions.isdisjoint(context.changed_functions)


def _not_known_equal(context: CheckContext, results: Sequence[CheckResult]) -> str | None:
    compared = [comparison for result in results for comparison in result.compared]
    replayed = any(result.replayed for result in results)
    if (context.sql and not (compared or replayed)) or any(result.unpaired for result in results):
        return "The changed SQL could not be paired with the base's, so nothing shows that it gives the same results."
    if any(comparison.differs for comparison in compared):
        return "A changed query gives other results."
    if not all(comparison.after_returned_rows for comparison in compared):
        return "A changed query returned no row on any data set, so its comparison shows nothing."
    return None


def _queries(context: CheckContext) -> list[ChangedSql]:
    """The changed SQL that code sends, as opposed to what built the database before the run."""
    schema = {path for suite in context.suites for path in suite.prepared.schema_paths(context.change.patched)}
    return [sql for sql in context.sql if sql.path not in schema and not is_migration(sql.path, context.change.patched)]


def _added_name_in(error: str, context: CheckContext) -> str | None:
    """The name whose absence caused the error, if the patch adds it and the task does not report that error."""
    missing = [[group for group in match.groups() if group] for match in _MISSING_NAME.finditer(error)]
    missing += [["does not exist", name] for name in _MISSING_IN_DATABASE.findall(error)]
    old = {word for file in context.production for word in re.findall(r"\w+", file.before)}
    new = {word for file in context.production for word in re.findall(r"\w+", file.after)}
    new |= {word for path in context.change.added for word in re.findall(r"\w+", path)}
    unreported = (name for kind, name in missing if not (kind in context.task and name in context.task))
    return next((name for name in unreported if name in new - old), None)
