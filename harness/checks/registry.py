"""Every check, in the order in which they run. Quick ones come first."""

import importlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from harness.checks.context import CheckResult
from harness.checks.runs import CheckFunction, Runs


@dataclass(frozen=True)
class RegisteredCheck:
    module: str
    """Under `harness.checks`. It is imported only if it applies, since the engines are slow to import."""
    applies: Callable[[Runs], object] = lambda _: True

    def run(self, runs: Runs) -> Iterable[CheckResult]:
        if not self.applies(runs):
            return ()
        check: CheckFunction = importlib.import_module(f"{__package__}.{self.module}").check
        return check(runs)


def _has_databases(runs: Runs) -> bool:
    return bool(runs.databases)


def _tests_pass(runs: Runs) -> bool:
    return not any(finding.kind == "test" for finding in runs.findings)


READING = (
    *map(RegisteredCheck, ("syntax", "security", "shape", "installed")),
    RegisteredCheck("merging", lambda runs: runs.context.task),
)
"""These run nothing of the project's."""

REPLAYING = (
    RegisteredCheck("replay.check", lambda runs: any(map(runs.replays, runs.suites))),
    RegisteredCheck("replay.reference", lambda runs: any(case.tried.case.reference_function for case in runs.cases)),
)
"""The writer can run these by themselves."""

RUNNING = (
    RegisteredCheck("case"),
    RegisteredCheck("likely_failures", lambda runs: runs.context.task and not runs.context.thorough),
    RegisteredCheck("tests"),
    RegisteredCheck("weakened_tests"),
    *REPLAYING,
    RegisteredCheck("lint"),
    RegisteredCheck("changed_lines"),
    RegisteredCheck("fail_to_pass", lambda runs: runs.context.task),
    RegisteredCheck("no_database"),
    # These tell the later ones what changed in the schema.
    RegisteredCheck("database.migrations", _has_databases),
    RegisteredCheck("database.schema_files", _has_databases),
    RegisteredCheck("database.sent_definitions", _has_databases),
    RegisteredCheck("database.rules", _has_databases),
    RegisteredCheck("database.model_deletes", _has_databases),
    RegisteredCheck("database.definitions", _has_databases),
    RegisteredCheck("database.drift", _has_databases),
    RegisteredCheck("database.columns", _has_databases),
    RegisteredCheck("database.queries", _has_databases),
    RegisteredCheck("database.sent", _has_databases),
    RegisteredCheck("database.risks", _has_databases),
    RegisteredCheck("database.reference", _has_databases),
    RegisteredCheck("database.races", _has_databases),
    RegisteredCheck("database.statement_counts", _has_databases),
    RegisteredCheck("database.plans", _has_databases),
    RegisteredCheck("database.work", lambda runs: "speed" in runs.context.ledger.kinds and runs.databases),
    RegisteredCheck("database.callers", _has_databases),
    RegisteredCheck("mutation.check", lambda runs: "test" in runs.context.ledger.kinds and _tests_pass(runs)),
    RegisteredCheck("outcomes", lambda runs: runs.context.only_refactors and _tests_pass(runs)),
    RegisteredCheck("replay.kept", lambda runs: any(entry.keeps for entry in runs.context.ledger.entries)),
    RegisteredCheck("purpose", lambda runs: runs.context.task),
)
