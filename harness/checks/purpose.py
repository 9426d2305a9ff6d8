"""Whether an execution showed that the patch does what it is for."""

import re
from collections.abc import Sequence

from harness.checks.trial import Demonstration, Result, Shows, Trial
from harness.core.ledger import ChangeKind
from harness.core.records import Check
from harness.sql.changes import ChangedSql
from harness.sql.texts import is_migration

NAME = "purpose shown"

_NEEDED: dict[ChangeKind, Shows] = {"fix": "change", "feature": "change", "refactor": "sameness", "speed": "less work"}
_SHOWN: dict[Shows, str] = {
    "change": "Failing on the base and passing on the patch: {}.",
    "sameness": "The changed code ran in {}, and no difference was found.",
    "less work": "Measured: {}.",
}
_LACKING: dict[Shows, str] = {
    "change": "No case or test fails on the base and passes on the patch.",
    "sameness": "No case or test that passes on both sides runs the changed code.",
    "less work": "No case or test sends fewer statements, or one that does clearly less work.",
}
_MISSING_NAME = re.compile(
    r"(ImportError): cannot import name '(\w+)'"
    r"|(ModuleNotFoundError): No module named '(?:[\w.]+\.)?(\w+)'"
    r"|(AttributeError): .* (?:has no|does not have the) attribute '(\w+)'"
    r"|(NameError): name '(\w+)'"
    r"|(TypeError): .* unexpected keyword argument '(\w+)'"
    r"|(FileNotFoundError): .*?(\w+)(?:\.\w+)?'"
)
_MISSING_IN_DATABASE = re.compile(r"(?:column|relation|function) \"?(?:\w+\.)?(\w+)\b.*does not exist")


def check_purpose(trial: Trial, results: Sequence[Result]) -> tuple[Result, list[Demonstration]]:
    """The result, and those demonstrations that count."""
    needed = _NEEDED[trial.ledger.kind]
    offered = [r.demonstration for r in results if r.demonstration and r.demonstration.shows == needed]
    flaws = [_flaw(trial, shown) or _not_known_equal(trial, results) for shown in offered]
    sound = [shown for shown, flaw in zip(offered, flaws, strict=True) if not flaw]
    if not sound:
        reason = " ".join(dict.fromkeys(filter(None, flaws))) or _LACKING[needed]
        check = Check(name=NAME, outcome="failed", detail=reason)
        return Result(check, gaps=[f"The change's purpose was not shown by execution. {reason}"]), []
    detail = _SHOWN[needed].format(", ".join(shown.source for shown in sound))
    return Result(Check(name=NAME, outcome="passed", detail=detail)), sound


def _flaw(trial: Trial, shown: Demonstration) -> str | None:
    if not (reach := shown.reach):
        return None
    added = [_added_name_in(error, trial) for error in shown.base_errors]
    if trial.ledger.kind == "fix" and all(added):
        return f"On the base, {shown.source} fails only for lack of `{added[0]}`, which the patch adds."
    queries = _queries(trial)
    if trial.sql and not reach.statements:
        return f"The patch changes SQL, but the database server saw no statement from {shown.source}."
    if queries and len(queries) == len(trial.sql) and not reach.sql:
        return f"The changed SQL never reached the database server in {shown.source}."
    if reach.function_called is False and not reach.sql:
        return f"None of the changed code is called by {shown.source}."
    return None


def _not_known_equal(trial: Trial, results: Sequence[Result]) -> str | None:
    if trial.ledger.kind != "refactor":
        return None
    compared = [comparison for result in results for comparison in result.compared]
    if trial.sql and not compared:
        return "The changed SQL could not be paired with the base's, so nothing shows that it gives the same results."
    if any(comparison.differs for comparison in compared):
        return "A changed query gives other results."
    if not all(comparison.after_returned_rows for comparison in compared):
        return "A changed query returned no row on any data set, so its comparison shows nothing."
    return None


def _queries(trial: Trial) -> list[ChangedSql]:
    """The changed SQL that code sends, as opposed to what built the database before the run."""
    schema = {path for suite in trial.suites for path in suite.workshop.schema_paths(trial.change.patched)}
    return [sql for sql in trial.sql if sql.path not in schema and not is_migration(sql.path)]


def _added_name_in(error: str, trial: Trial) -> str | None:
    """The name whose absence caused the error, if the patch adds it and the task does not report that error."""
    missing = [[group for group in match.groups() if group] for match in _MISSING_NAME.finditer(error)]
    missing += [["does not exist", name] for name in _MISSING_IN_DATABASE.findall(error)]
    old = {word for file in trial.production for word in re.findall(r"\w+", file.before)}
    new = {word for file in trial.production for word in re.findall(r"\w+", file.after)}
    new |= {word for path in trial.change.added for word in re.findall(r"\w+", path)}
    unreported = (name for kind, name in missing if not (kind in trial.task and name in trial.task))
    return next((name for name in unreported if name in new - old), None)
