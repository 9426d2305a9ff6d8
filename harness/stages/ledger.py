"""Lists the task's constraints and parts, each with its quote."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Protocol

from pydantic import BaseModel, Field

from harness.checks.verification import Verification
from harness.core.ledger import CHANGING_RESULTS, ChangeKind, Ledger, LedgerEntry, Rule, RuleKind, TaskPart, quotes
from harness.core.rounds import TaskKind
from harness.core.text import counted, listed, one_line, squeeze
from harness.model.transcript import Transcript
from harness.stages.conversation import Conversation, Unanswered, prompt
from harness.stages.lessons import lesson_entries
from harness.stages.parts import parts_of
from harness.stages.rules import rules_in
from harness.stages.run import Run
from harness.tools.toolbox import Toolbox

_SHARE_OF_BUDGET = 0.2
_MOST_STEPS = 2
_MOST_CONSTRAINTS = 20
_MOST_PARTS = 6


class Quoting(Protocol):
    quote: str


class StatedConstraint(BaseModel):
    text: str
    quote: Annotated[str, Field(description="The task's exact words")]
    rule: RuleKind | None = None
    names: Annotated[list[str] | None, Field(description="The paths or names that the rule is about")] = None


class StatedPart(BaseModel):
    change: ChangeKind
    text: str
    quote: Annotated[str, Field(description="The task's exact words")]


@dataclass(frozen=True)
class LedgerAnswer:
    kind: ChangeKind
    constraints: Sequence[StatedConstraint]
    parts: Sequence[StatedPart]


def record_constraints(
    change: ChangeKind, constraints: list[StatedConstraint], parts: list[StatedPart] | None = None
) -> LedgerAnswer:
    """Record the kind of change and the task's constraints, and its parts if it has several."""
    return LedgerAnswer(change, constraints, parts or ())


def open_ledger(run: Run, kind: TaskKind) -> None:
    """What is known without a model: memory, or else the rules in the task's words, and the lessons."""
    known = run.memory.ledger if run.situation.memory else Ledger(kind=kind, entries=rules_in(run.task.text, run.base))
    waived = {retired.text for retired in run.retired}
    lessons = [entry for entry in lesson_entries(run.policy, run.gaps) if entry.text not in waived]
    run.ledger = known.with_entries([*known.entries, *lessons])


def draw_up_ledger(run: Run) -> None:
    """Add the model's reading of the task to what the run has already found."""
    budget = run.budget.portion(_SHARE_OF_BUDGET)
    budget.max_steps = min(budget.max_steps, _MOST_STEPS)
    transcript = Transcript(prompt("ledger"), prompt("task", task=run.task))
    toolbox = Toolbox[LedgerAnswer]([record_constraints])
    conversation = Conversation("ledger", run.connect(), run.trace, budget, transcript, toolbox)
    try:
        stated = conversation.until_sound(
            lambda stated: misquoted([*stated.constraints, *stated.parts], run.task.says), "record_constraints"
        )
    except Unanswered as reason:
        run.lasting_gaps.append(f"The task's constraints were not listed. {reason}")
        return
    known = run.ledger.entries
    entries = [*grounded_entries(run, stated.constraints, known, run.task.says), *known]
    steps, ordered = _steps(run, stated.parts), run.ledger.kind
    ledger = Ledger(kind=stated.kind if ordered == "fix" else ordered, entries=entries)
    run.ledger = ledger.with_steps(steps) if steps else ledger
    run.trace.progress("ledger", counted(len(entries), "constraint"), parts_of(run.ledger, Verification()))


def misquoted(stated: Sequence[Quoting], is_said: Callable[[str], bool]) -> list[str]:
    return [
        f'The quote "{one_line(each.quote, 100)}" must be one unbroken passage of the exact words.'
        for each in stated
        if not is_said(each.quote)
    ]


def grounded_entries(
    run: Run, stated: Sequence[StatedConstraint], known: Sequence[LedgerEntry], is_said: Callable[[str], bool]
) -> list[LedgerEntry]:
    """Those constraints whose quote is true, and that are not known already."""
    quoted = [constraint for constraint in stated if is_said(constraint.quote)]
    if dropped := len(stated) - len(quoted):
        run.lasting_gaps.append(f"Dropped {counted(dropped, 'constraint')} whose quote is not in the task.")
    entries = [_entry(constraint, run.task.text) for constraint in quoted[:_MOST_CONSTRAINTS]]
    return [entry for entry in entries if not any(_repeats(entry, other) for other in known)]


def _entry(constraint: StatedConstraint, task: str) -> LedgerEntry:
    names = tuple(name.removesuffix("()") for name in constraint.names or ())
    # Code enforces a rule, so it may only name what the task names.
    grounded = constraint.rule == "no_new_files" or (names and all(name and name in task for name in names))
    rule = Rule(kind=constraint.rule, names=names) if constraint.rule and grounded else None
    return LedgerEntry(text=one_line(constraint.text), quote=squeeze(constraint.quote), rule=rule)


def _repeats(entry: LedgerEntry, known: LedgerEntry) -> bool:
    same_rule = entry.rule and known.rule and entry.rule.kind == known.rule.kind and quotes(known.quote, entry.quote)
    return bool(same_rule) or entry == known


def _steps(run: Run, parts: Sequence[StatedPart]) -> list[TaskPart]:
    """The parts whose quote is true, and that the kind of task ordered leaves room for."""
    ordered = run.ledger.kind
    steps: dict[str, TaskPart] = {}
    left_out = []
    for part in parts:
        text = one_line(run.trace.redact(part.text), 200)
        # One check shows all tests, or all of a refactoring, so it could not tell two such parts apart.
        key = text if part.change in CHANGING_RESULTS else part.change
        if not run.task.says(part.quote) or (ordered != "fix" and part.change not in (ordered, "test")):
            left_out.append(text)
        elif key in steps:
            steps[key] = steps[key].model_copy(update={"text": f"{steps[key].text}; {text}"})
        elif len(steps) < _MOST_PARTS:
            steps[key] = TaskPart(kind=part.change, text=text, quote=squeeze(part.quote))
        else:
            left_out.append(text)
    if left_out:
        run.lasting_gaps.append(f"Not taken up as parts of this {ordered}: {listed(left_out)}.")
    return list(steps.values()) if len(steps) > 1 else []
