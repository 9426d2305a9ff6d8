"""Replay as a tool. It shows the writer what a submission's replay would, and never counts as a check."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from harness.checks.account import Unexamined
from harness.checks.changed_lines import places
from harness.checks.context import CheckContext
from harness.checks.registry import REPLAYING
from harness.checks.runs import Runs
from harness.checks.suite.cases import TriedCase
from harness.core.budget import Budget
from harness.core.errors import ToolError
from harness.core.text import clip, listed
from harness.report.details import illustration

_MOST_SECONDS = 300
_SHARE_OF_TIME = 0.5
_OUTPUT_CHARACTERS = 12_000


@dataclass(frozen=True)
class ReplayTool:
    current_change: Callable[[float], CheckContext]
    """The working copy's, with that many seconds to check it."""
    case: TriedCase | None
    budget: Budget

    def replay_change(self) -> str:
        """Call the original code and yours on generated rows, and show where they differ and which changed lines were
        not reached. As slow as submit, which does it too."""
        context = self.current_change(min(_MOST_SECONDS, self.budget.seconds_left * _SHARE_OF_TIME))
        if not context.code:
            raise ToolError("No production code has changed, so there is nothing to replay.")
        for suite in context.suites:
            suite.prepared.provide_for(context.change.patched)
        runs = Runs(context, self.case)
        with runs.servers:
            results = [result for check in REPLAYING for result in check.run(runs)]
        lines = [f"{result.check.name}: {result.check.detail}" for result in results if result.check]
        lines = [*(lines or ["Nothing was replayed."]), *_unreached(runs)]
        doubts = (claim for result in results for claim in result.claims if isinstance(claim, Unexamined))
        lines += [f"{claim.piece.label}: {claim.doubt.reason}" for claim in doubts]
        lines += [gap for result in results for gap in result.gaps]
        for finding in (finding for result in results for finding in result.findings):
            lines += ["", f"[{finding.kind}] {finding.path}: {finding.message}", illustration(finding)]
        return clip("\n".join(lines), _OUTPUT_CHARACTERS)


def _unreached(runs: Runs) -> Iterator[str]:
    failing = [case.name for case in runs.cases if not case.after.observation.passed]
    for suite in runs.suites:
        tests, replays = runs.tests(suite), runs.replays(suite)
        failing += tests.after.having("failed") if tests else []
        if tests and tests.after.done.killed:
            yield f"The tests were {tests.after.done.ending}, so some of their calls are unknown."
        for piece in runs.context.code_of(suite):
            if not (replays and replays.has_examined(piece)):
                unseen = places((c.path, c.lines) for c in (replays.unseen(piece) if replays else piece.must_run))
                yield f"Not reached: {piece.label}" + (f", at {unseen}." if unseen else ".")
    if failing:
        yield f"These fail, so their calls were not replayed: {listed(failing)}."
