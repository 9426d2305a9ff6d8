"""What every stage of one run shares."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field

from harness.checks.suite.cases import TriedCase
from harness.checks.suite.runner import Suite
from harness.core.budget import Budget
from harness.core.ledger import Ledger
from harness.core.records import Case, Dispute, Retired
from harness.core.rounds import Memory, Note, NoteReply, RoundInfo
from harness.core.settings import Settings
from harness.core.trace import Trace
from harness.model.client import ModelClient
from harness.project import Config, PreparedProject
from harness.stages.prepare import Survey, open_suites, with_environments
from harness.stages.task import Task
from harness.workspace.cache import Cache
from harness.workspace.change import Change
from harness.workspace.sandbox import Sandbox
from harness.workspace.tree import Tree


@dataclass
class Run:
    task: Task
    found: Survey
    settings: Settings
    budget: Budget
    trace: Trace
    start: Tree
    """Where editing starts."""
    published: Tree
    """What people have already, and so need not approve."""
    policy: Tree
    """Holds the conventions and the lessons that apply."""
    situation: RoundInfo = field(default_factory=RoundInfo)
    scope: Sequence[str] = ()

    # What the stages add, or memory brings back.
    ledger: Ledger = field(default_factory=Ledger)
    has_ledger: bool = False
    case: TriedCase | None = None
    """The newest one."""
    further_cases: list[Case] = field(default_factory=list)
    accepted: Sequence[Dispute] = ()
    retired: list[Retired] = field(default_factory=list)
    scouted: dict[str, str] = field(default_factory=dict)
    """What the scout read, by path."""
    searched: list[str] = field(default_factory=list)
    """What its searches found."""
    lessons: list[str] = field(default_factory=list)
    """Those that this run added to the file."""
    for_writer: Sequence[Note] = ()
    """The notes that ask for a change."""
    replies: Sequence[NoteReply] = ()
    """To the others."""
    gaps: list[str] = field(default_factory=list)
    lasting_gaps: list[str] = field(default_factory=list)
    """Those in the ledger and the cases, which later rounds inherit."""

    suites: Sequence[Suite] = ()
    installed: Sequence[str] = ()
    """The dependency files that were installed as `start` has them."""
    client: ModelClient | None = None

    @property
    def base(self) -> Tree:
        return self.found.checkout.base

    @property
    def config(self) -> Config:
        return self.found.config

    @property
    def memory(self) -> Memory:
        return self.situation.memory or Memory()

    @property
    def so_far(self) -> Change:
        return Change(self.base, self.start)

    @property
    def cases(self) -> list[Case]:
        return [*self.further_cases, *([self.case.case] if self.case else [])]

    @property
    def prepared_projects(self) -> list[PreparedProject]:
        return [suite.prepared for suite in self.suites]

    @property
    def stage_gaps(self) -> list[str]:
        return [*self.gaps, *(self.client.gaps if self.client else ())]

    @property
    def prepared_gaps(self) -> list[str]:
        return [gap for prepared in self.prepared_projects for gap in prepared.gaps]

    @property
    def model_name(self) -> str:
        return self.client.name if self.client else ""

    @property
    def cache(self) -> Cache:
        return Cache(self.settings.cache_folder)

    @functools.cached_property
    def sandbox(self) -> Sandbox:
        return Sandbox.required(self.settings)

    def connect(self) -> ModelClient:
        """Only a run that gets here needs a key."""
        self.client = self.client or ModelClient(self.settings, self.trace)
        return self.client

    def set_up(self) -> None:
        """Build the environments into the cache, so that a `SetupError` comes before any model is paid."""
        with self.budget.paused(), self._environments():
            pass

    @contextmanager
    def prepared(self) -> Iterator[None]:
        """Provide the environments and the databases, outside the budget's clock. May raise `SetupError`."""
        with ExitStack() as stack:
            with self.budget.paused():
                found, self.installed = stack.enter_context(self._environments())
                suites = open_suites(found, self.settings, self.sandbox, self.trace, self.budget.max_seconds)
                self.suites = stack.enter_context(suites)
            yield

    def _environments(self) -> AbstractContextManager[tuple[Survey, list[str]]]:
        approved = self.start if self.situation.approved else None
        return with_environments(self.found, approved, self.settings, self.sandbox, self.trace)
