"""Lists the task's constraints, each with its quote."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field

from harness.core.ledger import ChangeKind, Entry, Ledger, Rule, RuleKind, quotes
from harness.core.text import counted, one_line, squeeze
from harness.model.client import ModelClient
from harness.model.transcript import Transcript
from harness.stages.conversation import Conversation, Unanswered, prompt
from harness.stages.run import Run
from harness.tools.toolbox import Toolbox

_SHARE_OF_BUDGET = 0.2
_MOST_STEPS = 2
_MOST_CONSTRAINTS = 20


class StatedConstraint(BaseModel):
    text: str
    quote: Annotated[str, Field(description="The task's exact words")]
    rule: RuleKind | None = None
    names: Annotated[list[str] | None, Field(description="The paths or names that the rule is about")] = None


@dataclass(frozen=True)
class Stated:
    kind: ChangeKind
    constraints: Sequence[StatedConstraint]


def record_constraints(change: ChangeKind, constraints: list[StatedConstraint]) -> Stated:
    """Record the kind of change and the task's constraints."""
    return Stated(change, constraints)


def draw_up_ledger(run: Run, model: ModelClient) -> Ledger:
    """Add the model's reading of the task to the rules that the run has already found in it."""
    budget = run.budget.portion(_SHARE_OF_BUDGET)
    budget.max_steps = min(budget.max_steps, _MOST_STEPS)
    transcript = Transcript(prompt("ledger"), prompt("task", task=run.task.text))
    conversation = Conversation("ledger", model, run.trace, budget, transcript, Toolbox[Stated]([record_constraints]))
    try:
        stated = conversation.until_accepted(lambda stated: stated, "record_constraints")
    except Unanswered as reason:
        run.gaps.append(f"The task's constraints were not listed. {reason}")
        return run.ledger
    quoted = [constraint for constraint in stated.constraints if quotes(constraint.quote, run.task.text)]
    if dropped := len(stated.constraints) - len(quoted):
        run.gaps.append(f"Dropped {counted(dropped, 'constraint')} whose quote is not in the task.")
    found = run.ledger.entries
    entries = [_entry(constraint, run.task.text) for constraint in quoted[:_MOST_CONSTRAINTS]]
    entries = [entry for entry in entries if not any(_repeats(entry, known) for known in found)]
    run.trace.progress("ledger", counted(len(entries) + len(found), "constraint"))
    return Ledger(kind="refactor" if run.ledger.kind == "refactor" else stated.kind, entries=[*entries, *found])


def _entry(constraint: StatedConstraint, task: str) -> Entry:
    names = tuple(name.removesuffix("()") for name in constraint.names or ())
    # Code enforces a rule, so it may only name what the task names.
    grounded = constraint.rule == "no_new_files" or (names and all(name and name in task for name in names))
    rule = Rule(kind=constraint.rule, names=names) if constraint.rule and grounded else None
    return Entry(text=one_line(constraint.text), quote=squeeze(constraint.quote), rule=rule)


def _repeats(entry: Entry, known: Entry) -> bool:
    return bool(entry.rule and known.rule and entry.rule.kind == known.rule.kind and quotes(known.quote, entry.quote))
