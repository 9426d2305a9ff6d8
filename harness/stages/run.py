"""What every stage of one run shares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from harness.checks.case import TriedCase
from harness.checks.suite.runner import Suite
from harness.core.budget import Budget
from harness.core.ledger import Ledger
from harness.core.records import Question
from harness.core.trace import Trace
from harness.project import Config, Workshop
from harness.workspace.checkout import Checkout
from harness.workspace.sandbox import Sandbox
from harness.workspace.tree import Tree

MOST_QUESTIONS = 2


@dataclass
class Brief:
    """The task, which grows by each answer that the user gives."""

    text: str
    on_question: Callable[[Question], str | None] | None = None
    questions: int = 0

    def ask(self, question: Question) -> str | None:
        """The user's answer, or None if nobody can give one now."""
        self.questions += 1
        answer = ((self.on_question and self.on_question(question)) or "").strip()
        if answer:
            self.text += f"\n\nQuestion: {question.text}\nAnswer: {answer}"
        return answer or None


@dataclass
class Run:
    task: Brief
    checkout: Checkout
    config: Config
    scope: Sequence[str]
    sandbox: Sandbox
    suites: Sequence[Suite]
    budget: Budget
    trace: Trace
    ledger: Ledger
    case: TriedCase | None = None
    gaps: list[str] = field(default_factory=list)

    @property
    def base(self) -> Tree:
        return self.checkout.base

    @property
    def workshops(self) -> list[Workshop]:
        return [suite.workshop for suite in self.suites]
