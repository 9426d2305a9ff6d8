"""What a round and its child process say to each other."""

from pathlib import Path

from harness.core.records import Progress, Record, ReviewResult
from harness.core.rounds import Order, Work


class _Reading(Record):
    run_id: str
    folder: Path
    words: str
    """What was asked for, or the change's description."""
    max_cost: float | None
    """None where no model is to be asked."""


class AnalysisOrder(_Reading):
    pass


class ReviewOrder(_Reading):
    base: str
    policy: str


class Assignment(Record):
    """Has one of the three orders."""

    change: Order | None = None
    review: ReviewOrder | None = None
    analysis: AnalysisOrder | None = None
    cache_scope: str = ""
    """Keeps one repository's cached environments and schemas from another's."""


class Message(Record):
    """One line of the child's standard output."""

    progress: Progress | None = None
    work: Work | None = None
    report: ReviewResult | None = None
    error: str | None = None
    crashed: bool = False
    """Then nobody knows what it spent."""

    @property
    def cost_usd(self) -> float:
        result = self.work.result if self.work else self.report
        return result.cost_usd if result else 0.0
