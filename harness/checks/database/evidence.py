"""Runs the related tests and the case on both sides, and keeps what the servers received."""

import functools
import itertools
import re
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from harness.checks.case import SOURCE, TriedCase, running_case
from harness.checks.database.schemas import Schemas
from harness.checks.suite.layout import belongs_to_tests, function_name
from harness.checks.suite.observe import Orders
from harness.checks.suite.runner import Suite
from harness.checks.suite.sides import Sides
from harness.checks.trial import Trial
from harness.core.records import Case
from harness.databases.probe import ProbeResult
from harness.project import Bench, Workshop
from harness.sql.captured_pairs import Edited, pair_captured
from harness.sql.pair import Pairing
from harness.sql.traffic import Sent, Span, Traffic
from harness.workspace.tree import Tree

# What the engines may take together, once the statements are captured.
ENGINE_SECONDS = 24.0
_SHARE_FOR_A_CAPTURE = 0.2
_SHARE_FOR_ENGINES = 0.7
_CAPTURED_TEST_SECONDS = 8.0
_MOST_CANDIDATES = 20
_PROBE_SECONDS = 5


@dataclass(frozen=True)
class Capture:
    before: Traffic
    after: Traffic
    rows: str = ""
    """What the database held at the start, where that is known."""


@dataclass(frozen=True)
class OnCaseRows:
    """What the reference and the patch's own queries return on the rows that the case left."""

    case: Case
    reference: ProbeResult
    candidates: Sequence[tuple[Sent, ProbeResult]]


@dataclass
class Evidence:
    trial: Trial
    suite: Suite
    workshop: Workshop
    schemas: Schemas
    captures: Sequence[Capture]
    """The case's comes first."""
    on_case_rows: OnCaseRows | None
    deadline: float
    capture_gaps: Sequence[str]

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def postpone(self, seconds: float) -> None:
        """For time that the project's own code took, which is not the engines' to lose."""
        self.deadline = min(self.deadline + seconds, self.trial.deadline)

    def name(self, check: str) -> str:
        return self.trial.label(check, self.suite)

    @functools.cached_property
    def captured(self) -> Pairing:
        edited = Edited.of(self.trial.production)
        pairings = [pair_captured(capture.before, capture.after, edited) for capture in self.captures]
        pairs = {(pair.before.shape, pair.after.shape): pair for each in reversed(pairings) for pair in each.pairs}
        gaps = [*self.capture_gaps, *(gap for pairing in pairings for gap in pairing.gaps)]
        if any(side.cut_off for capture in self.captures for side in (capture.before, capture.after)):
            gaps.append("The tests sent too many statements, so only the first of them were examined.")
        return Pairing(list(pairs.values()), gaps)


def gather_evidence(
    trial: Trial, suite: Suite, sides: Sides | None, tried: TriedCase | None, stack: ExitStack
) -> Evidence:
    # A supplied server's log is out of reach, and the engines must never write to it.
    workshop = replace(suite.workshop, supplied={})
    change, orders = trial.change, Orders(timeline=True, timed=trial.changed_functions)
    captures, on_case_rows = [], None
    gaps: list[str] = []
    if tried and workshop.project.holds(tried.case.code_path):
        before, _ = _capture_case(trial, workshop, tried.case, change.base, orders)
        after, on_case_rows = _capture_case(trial, workshop, tried.case, change.patched, orders)
        captures.append(Capture(before, after, tried.case.rows))
    if sides and sides.after.reach.statements:
        unfixed = change.base.with_files_of(change.patched, filter(belongs_to_tests, change.paths))
        chosen, gaps = _tests_to_capture(sides)
        orders = orders.model_copy(update={"only_tests": chosen})
        private = Suite(workshop, allow_stand_ins=False)
        runs = [private.run(sides.command, tree, orders, _capture_seconds(trial)) for tree in (unfixed, change.patched)]
        captures.append(Capture(runs[0].traffic, runs[1].traffic))
    deadline = time.monotonic() + min(ENGINE_SECONDS, trial.seconds_left * _SHARE_FOR_ENGINES)
    return Evidence(trial, suite, workshop, Schemas(workshop, stack), captures, on_case_rows, deadline, gaps)


def _tests_to_capture(sides: Sides) -> tuple[list[str], list[str]]:
    """As many tests as run in a few seconds, the likeliest to reach the change first, and a gap if that is not all."""
    results = {
        test: result for test, result in (sides.after.tests or {}).items() if result.outcome in ("passed", "failed")
    }
    new_lines = " ".join(line for file in sides.trial.change.texts for line in file.added_lines.values())
    new_names = set(re.findall(r"\w+", new_lines))
    changed = {word for _, name in sides.trial.changed_functions for word in _words(name)}

    def distance(test: str) -> tuple[bool, int, int]:
        file, name = results[test].file, function_name(test)
        rank = sides.related.index(file) if file in sides.related else len(sides.related)
        return name not in new_names, -len(changed & _words(test)), rank

    ranked = sorted(results, key=distance)
    spent = itertools.accumulate((results[test].seconds for test in ranked), initial=0.0)
    chosen = [test for test, before in zip(ranked, spent, strict=False) if before < _CAPTURED_TEST_SECONDS]
    if len(chosen) == len(ranked):
        return chosen, []
    return chosen, [f"Statements were captured from only {len(chosen):,} of the tests, those nearest to the change."]


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]{3,}", re.sub(r"(?=[A-Z])", " ", name).lower()))


def _capture_seconds(trial: Trial) -> float:
    return trial.seconds_left * _SHARE_FOR_A_CAPTURE


def _capture_case(
    trial: Trial, workshop: Workshop, case: Case, tree: Tree, orders: Orders
) -> tuple[Traffic, OnCaseRows | None]:
    with running_case(case, workshop, tree, _capture_seconds(trial), orders) as (run, bench):
        whole = Span("test", SOURCE, run.started_at, float("inf"))
        ran_through = frozenset([SOURCE] if not run.observation.error else [])
        traffic = replace(run.traffic, spans=[whole, *run.traffic.calls], passed=ran_through)
        # Only a patch that passes the case can vouch for the reference on the case's rows.
        if tree is trial.change.patched and case.reference and run.observation.passed:
            return traffic, _on_case_rows(case, bench, traffic.queries[SOURCE])
        return traffic, None


def _on_case_rows(case: Case, bench: Bench, sent: Sequence[Sent]) -> OnCaseRows:
    reads = list({each.sql.text: each for each in sent if each.sql.is_read}.values())[-_MOST_CANDIDATES:]
    candidates = [(each, bench.run_sql(each.sql.text, _PROBE_SECONDS, each.received.engine)[-1]) for each in reads]
    return OnCaseRows(case, bench.run_sql(case.reference, _PROBE_SECONDS)[-1], candidates)
