"""What the checks on the database share: the captured statements, databases to try them on, and the time."""

import functools
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from harness.checks.case import CheckedCase
from harness.checks.database.captures import Capture, capture_case, capture_tests
from harness.checks.database.schemas import Schemas
from harness.checks.suite.runner import Suite
from harness.checks.suite.sides import Sides
from harness.checks.trial import Trial
from harness.project import Workshop
from harness.sql.captured_pairs import Edited, pair_captured
from harness.sql.changes import holds_all
from harness.sql.pair import Pairing, Sighting

# What the engines may take together, once the statements are captured.
ENGINE_SECONDS = 24.0
# On a slow machine, a comparison that was cut short would cost a right patch its verdict.
_OVERTIME_SECONDS = 150.0
_SHARE_FOR_ENGINES = 0.7


@dataclass
class Evidence:
    trial: Trial
    suite: Suite
    workshop: Workshop
    schemas: Schemas
    captures: Sequence[Capture]
    """The cases' come first."""
    deadline: float
    overtime_left: float

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def postpone(self, seconds: float) -> None:
        """For time that the project's own code took, which is not the engines' to lose."""
        self.deadline = min(self.deadline + seconds, self.trial.deadline)

    @contextmanager
    def searching(self, share: float) -> Iterator[tuple[float, float]]:
        """The seconds and the overtime for one comparison. What it takes of the latter costs the others nothing."""
        started, seconds = time.monotonic(), max(self.seconds_left * share, 0.0)
        try:
            yield seconds, self.overtime_left * share
        finally:
            overrun = min(max(time.monotonic() - started - seconds, 0.0), self.overtime_left)
            self.overtime_left -= overrun
            self.postpone(overrun)

    def name(self, check: str) -> str:
        return self.trial.label(check, self.suite)

    @functools.cached_property
    def edited(self) -> Edited:
        return Edited.of(self.trial.production)

    @functools.cached_property
    def captured(self) -> Pairing:
        pairings = [pair_captured(capture.before, capture.after, self.edited) for capture in self.captures]
        pairs = {(pair.before.shape, pair.after.shape): pair for each in reversed(pairings) for pair in each.pairs}
        gaps = [gap for capture in self.captures for gap in capture.gaps]
        gaps += [gap for pairing in pairings for gap in pairing.gaps]
        if any(side.cut_off for capture in self.captures for side in (capture.before, capture.after)):
            gaps.append("The tests sent too many statements, so only the first of them were examined.")
        return Pairing(list(pairs.values()), gaps, sum(pairing.unpaired for pairing in pairings))

    def place_of(self, seen: Sighting) -> tuple[str | None, int | None]:
        """Path and line of the change behind a captured statement."""
        if sql := next((sql for sql in self.trial.sql if holds_all(seen.sent.text, sql.fragments)), None):
            return sql.path, sql.line
        return self.trial.place_of(seen.caller)


def gather_evidence(
    trial: Trial, suite: Suite, sides: Sides | None, cases: Sequence[CheckedCase], stack: ExitStack
) -> Evidence:
    workshop = suite.private.workshop
    captures = [
        capture_case(trial, workshop, each) for each in cases if workshop.project.holds(each.tried.case.code_path)
    ]
    if sides and sides.after.reach.statements:
        captures.append(capture_tests(sides))
    available = trial.seconds_left * _SHARE_FOR_ENGINES
    deadline = time.monotonic() + min(ENGINE_SECONDS, available)
    overtime = min(_OVERTIME_SECONDS, max(available - ENGINE_SECONDS, 0.0) / 2)
    return Evidence(trial, suite, workshop, Schemas(workshop, stack), captures, deadline, overtime)
