"""The messages between a round and the child process that runs the harness."""

from pathlib import Path

from harness.core.records import Progress, Record, ReviewResult
from harness.core.rounds import Order, Work


class _ReadOnlyOrder(Record):
    run_id: str
    folder: Path
    words: str
    """What was asked for, or the change's description."""
    max_cost: float | None
    """In dollars, or None if no model is to be asked."""


class AnalysisOrder(_ReadOnlyOrder):
    pass


class ReviewOrder(_ReadOnlyOrder):
    base: str
    policy: str


class HarnessInput(Record):
    """The child's standard input. Exactly one of the three orders is set."""

    change: Order | None = None
    review: ReviewOrder | None = None
    analysis: AnalysisOrder | None = None
    cache_scope: str = ""
    """Keeps one repository's cached environments and schemas from another's."""


class HarnessMessage(Record):
    """One line of the child's standard output."""

    progress: Progress | None = None
    work: Work | None = None
    report: ReviewResult | None = None
    error: str | None = None
    crashed: bool = False
    """Whether the child died without a result, so that its cost is unknown."""

    @property
    def cost_usd(self) -> float:
        result = self.work.result if self.work else self.report
        return result.cost_usd if result else 0.0
