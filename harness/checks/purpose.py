"""Whether an execution showed that the patch does what it is for."""

import re
from collections.abc import Sequence

from harness.checks.trial import Demonstration, Result, Trial
from harness.core.records import Check
from harness.core.text import listed
from harness.sql.changes import ChangedSql, is_migration

NAME = "purpose shown"

_MISSING_NAME = re.compile(
    r"(ImportError): cannot import name '(\w+)'"
    r"|(ModuleNotFoundError): No module named '(?:[\w.]+\.)?(\w+)'"
    r"|(AttributeError): .* (?:has no|does not have the) attribute '(\w+)'"
    r"|(NameError): name '(\w+)'"
    r"|(TypeError): .* unexpected keyword argument '(\w+)'"
    r"|(FileNotFoundError): .*?(\w+)(?:\.\w+)?'"
)
_MISSING_IN_DATABASE = re.compile(r"(?:column|relation|function) \"?(?:\w+\.)?(\w+)\b.*does not exist")


def check_purpose(trial: Trial, demonstrations: Sequence[Demonstration]) -> tuple[Result, list[Demonstration]]:
    """The result, and those demonstrations that count."""
    flaws = [_flaw(trial, shown) for shown in demonstrations]
    sound = [shown for shown, flaw in zip(demonstrations, flaws, strict=True) if not flaw]
    if not sound:
        reason = " ".join(filter(None, flaws)) or "No case or test fails on the base and passes on the patch."
        check = Check(name=NAME, outcome="failed", detail=reason)
        return Result(check, gaps=[f"The change's purpose was not shown by execution. {reason}"]), []
    detail = f"Failing on the base and passing on the patch: {', '.join(shown.source for shown in sound)}."
    unreached = sorted({sql.path for sql in _queries(trial) if not any(sql in shown.reach.sql for shown in sound)})
    gaps = [f"Some changed SQL in {listed(unreached)} was not seen by the server in those runs."] if unreached else []
    return Result(Check(name=NAME, outcome="passed", detail=detail), gaps=gaps), sound


def _flaw(trial: Trial, shown: Demonstration) -> str | None:
    added = [_added_name_in(error, trial) for error in shown.base_errors]
    if trial.ledger.kind == "fix" and all(added):
        return f"On the base, {shown.source} fails only for lack of `{added[0]}`, which the patch adds."
    queries = _queries(trial)
    if trial.sql and not shown.reach.statements:
        return f"The patch changes SQL, but the database server saw no statement from {shown.source}."
    if queries and len(queries) == len(trial.sql) and not shown.reach.sql:
        return f"The changed SQL never reached the database server in {shown.source}."
    if shown.reach.function_called is False and not shown.reach.sql:
        return f"None of the changed code is called by {shown.source}."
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
    return next(
        (name for kind, name in missing if name in new - old and not (kind in trial.task and name in trial.task)), None
    )
