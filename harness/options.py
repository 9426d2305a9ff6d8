"""What a caller can say about a run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from harness.core.budget import DEFAULT_COST, DEFAULT_SECONDS, DEFAULT_STEPS, Budget
from harness.core.errors import QuerywrightError
from harness.core.records import AgentResult, Progress, Question
from harness.core.rounds import TaskKind
from harness.project import Config

MOST_DRAFTS = 8


@dataclass(frozen=True, kw_only=True)
class AgentOptions:
    project: str | Path = "."
    apply: bool = False
    """Write the patch into `project`, whatever its status. Otherwise that folder is only read."""
    dry_run: bool = False
    """Run nothing and call no model. The result's `plan` says what a run would do."""
    scope: Sequence[str | Path] = ()
    """The only files and folders that may change, from the project's root."""
    kind: TaskKind = "fix"
    """With `fix`, the task's words decide whether it is a fix, a feature, a refactoring, about speed or tests."""
    record: bool = True
    """Keep a trace in the state folder."""
    max_cost: float | None = None
    max_seconds: float | None = None
    max_steps: int | None = None
    drafts: int = 1
    on_progress: Callable[[Progress], None] | None = None
    on_question: Callable[[Question], str | None] | None = None
    """Gives the answer, or None to end the run as `needs_answer`."""
    on_approval: Callable[[AgentResult], bool] | None = None
    """Says whether to apply a result that has `needs_approval`. Without it, `apply` applies any."""

    def __post_init__(self) -> None:
        for name in ("max_cost", "max_seconds", "max_steps"):
            if (limit := getattr(self, name)) is not None and not 0 < limit < 1e9:
                raise QuerywrightError(f"--{name.replace('_', '-')} must be a number above 0, and {limit} is not.")
        if self.kind not in get_args(TaskKind):
            raise QuerywrightError(f"--kind must be one of {', '.join(get_args(TaskKind))}.")
        if not 1 <= self.drafts <= MOST_DRAFTS:
            raise QuerywrightError(f"--drafts must be from 1 to {MOST_DRAFTS}.")
        if isinstance(self.scope, str | Path):
            object.__setattr__(self, "scope", [self.scope])


def new_budget(options: AgentOptions, config: Config) -> Budget:
    """The caller's limits, or else the repository's, or else the defaults. Its clock starts now."""
    return Budget(
        options.max_cost or config.limits.max_cost or DEFAULT_COST,
        options.max_seconds or config.limits.max_seconds or DEFAULT_SECONDS,
        options.max_steps or config.limits.max_steps or DEFAULT_STEPS,
    )
