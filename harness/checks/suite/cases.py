"""Runs the scout's cases, on base and patch."""

import re
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from harness.checks.context import CheckContext
from harness.checks.pairing.changes import ChangedSql
from harness.checks.pairing.traffic import Sent, Span, Traffic
from harness.checks.suite.launcher import has_log
from harness.checks.suite.observe import EntryNote, Exercised, LineCoverage, RunOptions, gather, start_observed
from harness.checks.suite.runner import Suite
from harness.core.errors import QuerywrightError
from harness.core.records import Case, CaseReport, Observation
from harness.core.text import clip, squeeze, tail
from harness.dialects.probe import ProbeResult
from harness.project import PreparedProject, TestEnvironment
from harness.project.schemas import can_upgrade, upgrade_schema
from harness.workspace.copies import fresh_copy
from harness.workspace.tree import Tree

NAME = "case"
SOURCE = "the case"
_MOST_SECONDS = 180
_SHOWN_CHARACTERS = 2000
_MOST_CANDIDATES = 20
_PROBE_SECONDS = 60


@dataclass(frozen=True)
class TriedCase:
    """The scout's case, with what it gave on the base."""

    case: Case
    before: Observation
    traffic: Traffic | None = None
    coverage: LineCoverage = field(default_factory=LineCoverage)


@dataclass(frozen=True)
class OnCaseRows:
    """What the reference and the patch's own queries return on the rows that the case left."""

    case: Case
    reference: ProbeResult
    candidates: Sequence[tuple[Sent, ProbeResult]]


@dataclass(frozen=True)
class CaseRun:
    observation: Observation
    reach: Exercised | None = None
    """None if the case's rows did not load, so that it never ran."""
    traffic: Traffic | None = None
    """None unless it ran on servers whose log can be read."""
    on_case_rows: OnCaseRows | None = None
    migrated_rows: bool = False
    """Whether its rows were there before the patch's migrations ran."""
    was_stopped: bool = False
    entries: Sequence[EntryNote] = ()
    """Through which its script reaches the changed code."""


@dataclass(frozen=True)
class LoadedCase:
    """A test environment with a case's rows in it."""

    test_env: TestEnvironment
    failure: CaseRun | None
    """If they did not load, or the new migrations failed on them."""
    migrated_rows: bool = False


@dataclass(frozen=True)
class CheckedCase:
    """A case on both sides, which the checks on the database need not run again."""

    name: str
    tried: TriedCase
    after: CaseRun

    @property
    def report(self) -> CaseReport:
        return CaseReport(case=self.tried.case, before=self.tried.before, after=self.after.observation)

    @property
    def can_be_replayed(self) -> bool:
        """One with several threads cannot be stopped at a single call."""
        is_threaded = self.after.traffic and self.after.traffic.is_threaded(SOURCE)
        return bool(self.tried.case.script and self.after.observation.passed and not is_threaded)

    @property
    def entries(self) -> list[EntryNote]:
        """Those that replay can use, with the case's name for the test's."""
        is_usable = self.can_be_replayed and self.after.reach and self.after.reach.statements
        return [note.model_copy(update={"test": self.name}) for note in self.after.entries if is_usable]


def prepared_of(case: Case, suites: Sequence[Suite]) -> PreparedProject:
    return next((s.prepared for s in suites if s.prepared.project.holds(case.code_path)), suites[0].prepared)


@contextmanager
def running_case(
    case: Case,
    prepared: PreparedProject,
    tree: Tree,
    seconds: float,
    options: RunOptions,
    sql: Sequence[ChangedSql] = (),
) -> Iterator[tuple[CaseRun, TestEnvironment]]:
    """The finished run, and its test environment, whose databases are as the case left them."""
    options = options.but(report=False, timeline=has_log(prepared))
    seconds = min(seconds, _MOST_SECONDS)
    with loaded_case(case, prepared, tree, seconds) as loaded:
        ran = loaded.failure or _run(case, loaded.test_env, seconds, options, sql)
        yield replace(ran, migrated_rows=loaded.migrated_rows), loaded.test_env


@contextmanager
def loaded_case(case: Case, prepared: PreparedProject, tree: Tree, seconds: float) -> Iterator[LoadedCase]:
    base = prepared.checkout.base
    if case.rows.strip() and can_upgrade(prepared.project, base, tree):
        # The rows stand for those in production, which new migrations will meet.
        with fresh_copy(tree) as root, prepared.test_env(base, root=root) as test_env:
            if not _load_rows(case, test_env, seconds):
                yield LoadedCase(test_env, _migrate(test_env, base, tree, seconds), migrated_rows=True)
                return
    with prepared.test_env(tree) as test_env:
        yield LoadedCase(test_env, _load_rows(case, test_env, seconds))


def case_command(case: Case, test_env: TestEnvironment, options: RunOptions) -> tuple[str, RunOptions]:
    """Puts its script in place, if it has one."""
    if not case.script:
        return case.command, options
    runner = test_env.project.runner
    (test_env.exchange.source / runner.script_file).write_text(case.script, errors="replace")
    script = str(test_env.sandbox.inside(test_env.exchange) / runner.script_file)
    return shlex.join([runner.interpreter, script]), options.but(script=script)


def _load_rows(case: Case, test_env: TestEnvironment, seconds: float) -> CaseRun | None:
    """The failed run, if they do not load."""
    results = test_env.run_sql(case.rows, seconds) if case.rows.strip() else ()
    return next((_failed(f"The rows did not load: {each.error}") for each in results if each.error), None)


def _migrate(test_env: TestEnvironment, base: Tree, tree: Tree, seconds: float) -> CaseRun | None:
    """The failed run, if the tree's new migrations do not apply."""
    try:
        upgrade_schema(test_env, base, tree, seconds)
    except QuerywrightError as error:
        return _failed(f"The new migrations failed on the case's rows: {error}")
    test_env.forget_statements()
    return None


def _failed(error: str) -> CaseRun:
    return CaseRun(Observation(output="", error=error, passed=False))


def run_on_base(context: CheckContext, prepared: PreparedProject, case: Case) -> TriedCase:
    with running_case(case, prepared, context.change.base, context.seconds_left / 2, context.watching_base) as (run, _):
        return TriedCase(case, run.observation, run.traffic, run.reach.coverage if run.reach else LineCoverage())


def run_on_patch(context: CheckContext, prepared: PreparedProject, case: Case) -> CaseRun:
    patched, script = context.change.patched, prepared.project.runner.script_file
    options = context.watching.but(test_files=[*context.test_files, script] if case.script else [])
    with running_case(case, prepared, patched, context.seconds_left, options, context.sql) as (run, test_env):
        # Only a patch that passes the case can vouch for the reference on the case's rows.
        if run.traffic and case.reference and run.observation.passed:
            return replace(run, on_case_rows=_on_case_rows(case, test_env, run.traffic.queries[SOURCE]))
        return run


def _on_case_rows(case: Case, test_env: TestEnvironment, sent: Sequence[Sent]) -> OnCaseRows:
    reads = list({each.sql.text: each for each in sent if each.sql.is_read}.values())[-_MOST_CANDIDATES:]
    candidates = [(each, test_env.run_sql(each.sql.text, _PROBE_SECONDS, each.received.engine)[-1]) for each in reads]
    return OnCaseRows(case, test_env.run_sql(case.reference, _PROBE_SECONDS)[-1], candidates)


def _run(
    case: Case, test_env: TestEnvironment, seconds: float, options: RunOptions, sql: Sequence[ChangedSql]
) -> CaseRun:
    (command, options), runner = case_command(case, test_env, options), test_env.project.runner
    started_at = time.time()
    done = start_observed(test_env, command, options, split_errors=True).finish(seconds)
    observation = Observation(
        output=clip(done.output.strip(), _SHOWN_CHARACTERS),
        error="" if done.ok else f"{_ending(done.errors.strip(), runner.stack_frame)}\n({done.ending})".strip(),
        passed=done.ok and _lines(done.output) == _lines(case.expected),
    )
    observed = gather(test_env, done, options, sql)
    if traffic := observed.traffic:
        whole = Span("test", SOURCE, started_at, float("inf"))
        traffic = replace(
            traffic,
            sent=[*_definitions_in(case.rows, traffic, started_at - 1), *traffic.sent],
            spans=[whole, *(span for span in traffic.spans if span.kind == "call")],
            passed=frozenset([SOURCE] if done.ok else []),
        )
    return CaseRun(observation, observed.reach, traffic, was_stopped=bool(done.killed), entries=observed.entries)


def _definitions_in(rows: str, traffic: Traffic, at: float) -> list[Sent]:
    """A case may bring tables of its own. The log lacks them, and comparing its statements takes them."""
    last = [each.received for each in traffic.sent if each.is_query][-1:]
    loaded = Traffic.of([replace(each, text=rows, time=at, session="", values={}) for each in last], [], [])
    return [each for each in loaded.sent if each.defines]


def _ending(errors: str, frame: re.Pattern[str]) -> str:
    """An exception's text starts with what went wrong, and an ORM may add pages of SQL after that."""
    if not (frames := list(frame.finditer(errors))):
        return tail(errors, _SHOWN_CHARACTERS)
    exception = clip(errors[frames[-1].end() :], _SHOWN_CHARACTERS * 3 // 4)
    return tail(errors[: frames[-1].end()], _SHOWN_CHARACTERS - len(exception)) + exception


def run_cases(context: CheckContext, scouted: TriedCase | None) -> Iterator[CheckedCase]:
    """This round's case, and then those of other rounds."""
    if scouted:
        prepared = prepared_of(scouted.case, context.all_suites)
        if context.watching_base.watch and (has_log(prepared) or any(piece.must_run_on_base for piece in context.code)):
            # The scout ran it before there was a change to watch.
            scouted = replace(run_on_base(context, prepared, scouted.case), before=scouted.before)
        yield CheckedCase(NAME, scouted, run_on_patch(context, prepared, scouted.case))
    for case in context.further_cases:
        prepared = prepared_of(case, context.all_suites)
        tried = run_on_base(context, prepared, case)
        yield CheckedCase(f'{NAME} "{case.title}"', tried, run_on_patch(context, prepared, case))


def _lines(text: str) -> list[str]:
    return [squeeze(line) for line in text.splitlines() if line.strip()]
