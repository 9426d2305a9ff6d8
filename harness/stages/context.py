"""What is fixed for one run, and given to every stage. A stage returns what it works out."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from harness.checks.suite.runner import Suite
from harness.core.budget import Budget
from harness.core.rounds import Memory, RoundInfo
from harness.core.settings import Settings
from harness.core.trace import Trace
from harness.model.client import LazyClient
from harness.model.transcript import Transcript
from harness.project import PreparedProject
from harness.stages.checkpoint import Checkpoint
from harness.stages.conversation import Conversation
from harness.stages.prepare import Survey, open_suites, with_environments
from harness.stages.task import Task
from harness.tools.toolbox import AnswerT, Toolbox
from harness.workspace.cache import Cache
from harness.workspace.change import Change
from harness.workspace.sandbox import Sandbox
from harness.workspace.tree import Tree


@dataclass(frozen=True)
class RunContext:
    task: Task
    survey: Survey
    settings: Settings
    budget: Budget
    trace: Trace
    model: LazyClient
    checkpoint: Checkpoint
    start: Tree
    """Where editing starts: the base, plus any patch of earlier rounds."""
    published: Tree
    """What is on the branch already, and so needs no approval."""
    policy: Tree
    """Holds the conventions and the lessons that apply."""
    round: RoundInfo = field(default_factory=RoundInfo)
    scope: Sequence[str] = ()
    suites: Sequence[Suite] = ()
    """One for each project, in the context that `prepared` gives."""
    installed: Sequence[str] = ()
    """The dependency files that `prepared` installed as `start` has them."""

    @property
    def base(self) -> Tree:
        return self.survey.checkout.base

    @property
    def memory(self) -> Memory:
        return self.round.memory or Memory()

    @property
    def to_answer(self) -> list[str]:
        """The ids of the new notes and the troubles, in the order in which the writer's brief numbers them."""
        return [*(note.id for note in self.task.notes), *(trouble.id for trouble in self.round.troubles)]

    @property
    def so_far(self) -> Change:
        return Change(self.base, self.start)

    @property
    def projects(self) -> list[PreparedProject]:
        return [suite.prepared for suite in self.suites]

    @property
    def gaps(self) -> list[str]:
        """All but those of the checks and the review, which belong to one patch."""
        return [*self.checkpoint.lasting_gaps, *self.checkpoint.gaps, *self.model.gaps, *self.checkpoint.setup_gaps]

    @property
    def cache(self) -> Cache:
        return Cache(self.settings.cache_folder)

    @property
    def sandbox(self) -> Sandbox:
        return Sandbox.required(self.settings)

    def conversation(
        self, stage: str, budget: Budget, opening: Transcript, toolbox: Toolbox[AnswerT]
    ) -> Conversation[AnswerT]:
        return Conversation(stage, self.model.connect(), self.trace, budget, opening, toolbox)

    def set_up(self) -> None:
        """Build the environments into the cache, so that a `SetupError` comes before any model is paid."""
        with self.budget.paused(), self._environments():
            pass

    @contextmanager
    def prepared(self) -> Iterator["RunContext"]:
        """This context with environments and databases. The budget's clock waits for them. May raise `SetupError`."""
        with ExitStack() as stack:
            with self.budget.paused():
                found, installed = stack.enter_context(self._environments())
                suites = open_suites(found, self.settings, self.sandbox, self.trace, self.budget.max_seconds)
                ready = replace(self, suites=stack.enter_context(suites), installed=installed)
            self.checkpoint.keep_projects(ready.projects)
            yield ready

    def _environments(self) -> AbstractContextManager[tuple[Survey, list[str]]]:
        approved = self.start if self.round.approved else None
        return with_environments(self.survey, approved, self.settings, self.sandbox, self.trace)
