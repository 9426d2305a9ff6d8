"""Lists the task's constraints and parts, each with its quote."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated, Protocol

from pydantic import BaseModel, Field

from harness.checks.verification import Verification
from harness.core.ledger import (
    CHANGING_RESULTS,
    ChangeKind,
    Invariant,
    Keeps,
    Ledger,
    LedgerEntry,
    Rule,
    RuleKind,
    TaskPart,
    quotes,
)
from harness.core.rounds import Memory, TaskKind
from harness.core.text import counted, listed, one_line, squeeze
from harness.model.transcript import Transcript
from harness.stages.checkpoint import Requirements
from harness.stages.context import RunContext
from harness.stages.conversation import Unanswered, prompt
from harness.stages.lessons import lesson_entries
from harness.stages.parts import parts_of
from harness.stages.rules import rules_in
from harness.tools.toolbox import StageAnswer, Toolbox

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
    keeps: Annotated[Invariant | None, Field(description="If it only demands that this stays as it is")] = None
    names: Annotated[list[str] | None, Field(description="The paths or names that `rule` or `keeps` is about")] = None


class StatedPart(BaseModel):
    change: ChangeKind
    text: str
    quote: Annotated[str, Field(description="The task's exact words")]


class LedgerAnswer(StageAnswer):
    """Record the kind of change and the task's constraints, and its parts if it has several."""

    tool = "record_constraints"
    change: ChangeKind
    constraints: list[StatedConstraint]
    parts: list[StatedPart] = []


def known_requirements(run: RunContext, kind: TaskKind) -> Requirements:
    """What is known without a model: the memory, or else the rules in the task's words, and the lessons."""
    memory = run.round.memory or Memory(ledger=Ledger(kind=kind, entries=rules_in(run.task.text, run.base)))
    waived = {retired.text for retired in memory.retired}
    lessons = [entry for entry in lesson_entries(run.policy, run.checkpoint.add_gaps) if entry.text not in waived]
    return Requirements(
        memory.ledger.with_entries([*memory.ledger.entries, *lessons]), None, memory.cases, memory.retired
    )


def draw_up_ledger(run: RunContext, required: Requirements) -> Requirements:
    """Add the model's reading of the task to what is known without it."""
    budget = run.budget.portion(_SHARE_OF_BUDGET, most_steps=_MOST_STEPS)
    transcript = Transcript(prompt("ledger"), prompt("task", task=run.task))
    conversation = run.conversation("ledger", budget, transcript, Toolbox([], LedgerAnswer))
    try:
        stated = conversation.until_sound(lambda stated: misquoted([*stated.constraints, *stated.parts], run.task.says))
    except Unanswered as reason:
        run.checkpoint.add_lasting_gap(f"The task's constraints were not listed. {reason}")
        return required
    known, asked_for = required.ledger.entries, required.ledger.kind
    entries = [*grounded_entries(run, stated.constraints, known, run.task.says), *known]
    ledger = Ledger(kind=stated.change if asked_for == "fix" else asked_for, entries=entries)
    if steps := _steps(run, stated.parts, asked_for):
        ledger = ledger.with_steps(steps)
    run.trace.progress("ledger", counted(len(entries), "constraint"), parts_of(ledger, Verification()))
    return replace(required, ledger=ledger)


def misquoted(stated: Sequence[Quoting], is_said: Callable[[str], bool]) -> list[str]:
    return [
        f'The quote "{one_line(each.quote, 100)}" must be one unbroken passage of the exact words.'
        for each in stated
        if not is_said(each.quote)
    ]


def grounded_entries(
    run: RunContext, stated: Sequence[StatedConstraint], known: Sequence[LedgerEntry], is_said: Callable[[str], bool]
) -> list[LedgerEntry]:
    """Those constraints whose quote someone really wrote, and that are not known already."""
    quoted = [constraint for constraint in stated if is_said(constraint.quote)]
    if dropped := len(stated) - len(quoted):
        run.checkpoint.add_lasting_gap(f"Dropped {counted(dropped, 'constraint')} whose quote is not in the task.")
    entries = [_entry(constraint, run.task.text) for constraint in quoted[:_MOST_CONSTRAINTS]]
    return [entry for entry in entries if not any(_repeats(entry, other) for other in known)]


def _entry(constraint: StatedConstraint, task: str) -> LedgerEntry:
    names = tuple(name.removesuffix("()") for name in constraint.names or ())
    # Code enforces a rule, so it may only name what the task names.
    grounded = constraint.rule == "no_new_files" or (names and all(name and name in task for name in names))
    rule = Rule(kind=constraint.rule, names=names) if constraint.rule and grounded else None
    keeps = Keeps(what=constraint.keeps, functions=names) if constraint.keeps and (grounded or not names) else None
    return LedgerEntry(text=one_line(constraint.text), quote=squeeze(constraint.quote), rule=rule, keeps=keeps)


def _repeats(entry: LedgerEntry, known: LedgerEntry) -> bool:
    same_rule = entry.rule and known.rule and entry.rule.kind == known.rule.kind and quotes(known.quote, entry.quote)
    return bool(same_rule) or entry == known.model_copy(update={"keeps": entry.keeps})


def _steps(run: RunContext, parts: Sequence[StatedPart], asked_for: ChangeKind) -> list[TaskPart]:
    """The parts whose quote is really in the task, and which fit the kind of change that the caller asked for."""
    steps: dict[str, TaskPart] = {}
    left_out = []
    for part in parts:
        text = one_line(run.trace.redact(part.text), 200)
        # One check shows all tests, or all of a refactoring, so it could not tell two such parts apart.
        key = text if part.change in CHANGING_RESULTS else part.change
        if not run.task.says(part.quote) or (asked_for != "fix" and part.change not in (asked_for, "test")):
            left_out.append(text)
        elif key in steps:
            steps[key] = steps[key].model_copy(update={"text": f"{steps[key].text}; {text}"})
        elif len(steps) < _MOST_PARTS:
            steps[key] = TaskPart(kind=part.change, text=text, quote=squeeze(part.quote))
        else:
            left_out.append(text)
    if left_out:
        run.checkpoint.add_lasting_gap(f"Not taken up as parts of this {asked_for}: {listed(left_out)}.")
    return list(steps.values()) if len(steps) > 1 else []
