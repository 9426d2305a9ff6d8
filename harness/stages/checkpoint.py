"""What a run still delivers if its budget ends, the model fails or it is cancelled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from harness.checks.suite.cases import TriedCase
from harness.core.ledger import Ledger
from harness.core.records import Case, Retired
from harness.core.rounds import Memory
from harness.project import PreparedProject
from harness.workspace.tree import Tree
from harness.workspace.working_copy import Snapshot


@dataclass(frozen=True)
class Requirements:
    """What the patch has to satisfy. The ledger, feedback and scout stages each return a new one."""

    ledger: Ledger = field(default_factory=Ledger)
    case: TriedCase | None = None
    """The newest case, with what it gave on the base."""
    further_cases: Sequence[Case] = ()
    retired: Sequence[Retired] = ()
    """What feedback has withdrawn."""

    @property
    def cases(self) -> list[Case]:
        return [*self.further_cases, *([self.case.case] if self.case else [])]


class Checkpoint:
    """The report and the memory are made from this, however the run ends. Only its methods change it.

    It is held in memory, so a full disk cannot lose it.
    """

    def __init__(self, start: Tree, memory: Memory | None = None) -> None:
        self.patch = Snapshot(start)
        self.requirements = Requirements()
        self.is_resumable = memory is not None
        """Whether a later round can go on from `requirements`. Otherwise it starts afresh."""
        self.gaps: Sequence[str] = ()
        self.lasting_gaps: Sequence[str] = memory.gaps if memory else ()
        """Gaps in the ledger and the cases, which later rounds inherit."""
        self.lessons: Sequence[str] = ()
        """Those that this run added to the lessons file."""
        self.replies: Mapping[str, str | None] = {}
        """By the note's id. None for a note that is left to the writer."""
        self.projects: Sequence[PreparedProject] = ()

    @property
    def setup_gaps(self) -> list[str]:
        return [gap for project in self.projects for gap in project.gaps]

    def add_gaps(self, *gaps: str) -> None:
        self.gaps = [*self.gaps, *gaps]

    def add_lasting_gap(self, gap: str) -> None:
        self.lasting_gaps = [*self.lasting_gaps, gap]

    def keep(self, requirements: Requirements, *, complete: bool = False) -> Requirements:
        self.requirements = requirements
        self.is_resumable |= complete
        return requirements

    def keep_patch(self, patch: Snapshot) -> None:
        self.patch = patch

    def keep_lessons(self, lessons: Sequence[str], written_to: Tree) -> None:
        self.lessons, self.patch = [*self.lessons, *lessons], Snapshot(written_to)

    def keep_replies(self, replies: Mapping[str, str | None]) -> None:
        self.replies = replies

    def keep_projects(self, projects: Sequence[PreparedProject]) -> None:
        """For their gaps, which grow while they are in use and are reported after they are closed."""
        self.projects = projects
