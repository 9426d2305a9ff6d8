"""Reads the new notes beside the diff, and brings the ledger and the cases up to date with them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, TypeVar, get_args

from pydantic import BaseModel, Field

from harness.core.ledger import Ledger
from harness.core.records import Retired
from harness.core.rounds import Note
from harness.core.text import clip, counted, one_line
from harness.model.transcript import Transcript
from harness.stages.checkpoint import Requirements
from harness.stages.context import RunContext
from harness.stages.conversation import Unanswered, prompt
from harness.stages.inspection import reading_tools
from harness.stages.ledger import Quoting, StatedConstraint, grounded_entries, misquoted
from harness.stages.rules import rules_in
from harness.tools.toolbox import StageAnswer, Toolbox

# From the least work to the most.
Asks = Literal["nothing", "answer", "edit", "results"]
ASKS_FOR_CHANGE: tuple[Asks, ...] = ("edit", "results")
Item = TypeVar("Item")

_SHARE_OF_BUDGET = 0.25
_MOST_STEPS = 6
_DIFF_CHARACTERS = 40_000


class ReadNote(BaseModel):
    number: int
    asks: Asks
    answer: Annotated[str | None, Field(description="To its author, if the note only asks for an answer")] = None
    lesson: Annotated[str | None, Field(description="The rule, if the note states one for future work too")] = None

    @property
    def is_unanswered(self) -> bool:
        return self.asks == "answer" and not self.answer


class Retirement(BaseModel):
    number: int
    quote: Annotated[str, Field(description="A new note's exact words that contradict it")]


class FeedbackAnswer(StageAnswer):
    """Record what each new note asks for, the constraints that the notes add, and what they contradict."""

    tool = "record_feedback"
    notes: list[ReadNote]
    constraints: list[StatedConstraint] = []
    retired_constraints: list[Retirement] = []
    retired_cases: list[Retirement] = []
    retired_parts: list[Retirement] = []


@dataclass(frozen=True)
class Feedback:
    required: Requirements
    asks: Asks = "nothing"
    """The most that any note asks for."""
    replies: Mapping[str, str | None] = field(default_factory=dict)
    """By the note's id. None for a note that asks for a change, which the writer answers."""
    lessons: Sequence[str] = ()


def read_feedback(run: RunContext, required: Requirements) -> Feedback:
    if not (notes := run.task.notes):
        return Feedback(required)
    run.trace.progress("feedback", f"Reading {counted(len(notes), 'note')}")
    try:
        stated = _ask(run, required)
    except Unanswered as reason:
        run.checkpoint.add_lasting_gap(f"The notes went to the writer without being added to the constraints. {reason}")
        stated = FeedbackAnswer(notes=[])
    read = {each.number: each for each in stated.notes if not each.is_unanswered}
    # A note that the model passed over goes to the writer.
    pairs = [(note, read.get(number, ReadNote(number=number, asks="edit"))) for number, note in enumerate(notes, 1)]
    for_writer = [note for note, each in pairs if each.asks in ASKS_FOR_CHANGE]
    required = _without_retired(run, required, stated)
    required = replace(required, ledger=_with_added(run, required.ledger, for_writer, stated))
    asks = max((each.asks for _, each in pairs), key=get_args(Asks).index)
    if asks == "results":
        # A reference query describes the whole of the old result, which is no longer wanted.
        cases = [case.model_copy(update={"reference": ""}) for case in required.further_cases]
        required = replace(required, further_cases=cases)
    replies: dict[str, str | None] = {note.id: each.answer.strip() for note, each in pairs if each.answer}
    replies |= {note.id: None for note in for_writer}
    return Feedback(required, asks, replies, [each.lesson for _, each in pairs if each.lesson])


def _ask(run: RunContext, required: Requirements) -> FeedbackAnswer:
    budget = run.budget.portion(_SHARE_OF_BUDGET, most_steps=_MOST_STEPS)
    diff, ledger, cases = clip(run.so_far.readable, _DIFF_CHARACTERS), required.ledger, required.cases
    brief = prompt("feedback_brief", task=run.task, ledger=ledger, cases=cases, summary=run.memory.summary, diff=diff)
    transcript = Transcript(prompt("feedback"), run.trace.redact(brief))
    with reading_tools(run, run.start) as tools:
        conversation = run.conversation("feedback", budget, transcript, Toolbox(tools, FeedbackAnswer))
        return conversation.until_sound(lambda stated: _flaws(run, stated))


def _flaws(run: RunContext, stated: FeedbackAnswer) -> list[str]:
    quoting: list[Quoting] = [
        *stated.constraints, *stated.retired_constraints, *stated.retired_cases, *stated.retired_parts
    ]  # fmt: skip
    unanswered = [f"Give an `answer` for note {each.number}." for each in stated.notes if each.is_unanswered]
    return [*unanswered, *misquoted(quoting, run.task.notes_say)]


def _with_added(run: RunContext, ledger: Ledger, for_writer: Sequence[Note], stated: FeedbackAnswer) -> Ledger:
    known = {entry.rule for entry in ledger.entries}
    rules = rules_in("\n".join(note.text for note in for_writer), run.start)
    entries = [*ledger.entries, *(entry for entry in rules if entry.rule not in known)]
    return ledger.with_entries([*entries, *grounded_entries(run, stated.constraints, entries, run.task.notes_say)])


def _without_retired(run: RunContext, required: Requirements, stated: FeedbackAnswer) -> Requirements:
    """Only a person's words retire anything, and the report names what went."""
    retired = list(required.retired)

    def kept(items: Sequence[Item], retirements: Sequence[Retirement], name: Callable[[Item], str]) -> list[Item]:
        numbered = dict(enumerate(items, 1))
        for retirement in retirements:
            if run.task.notes_say(retirement.quote) and (item := numbered.pop(retirement.number, None)):
                retired.append(Retired(text=name(item), quote=one_line(retirement.quote)))
        return list(numbered.values())

    ledger = required.ledger.with_entries(
        kept(required.ledger.entries, stated.retired_constraints, lambda entry: entry.text)
    )
    steps = kept(ledger.steps, stated.retired_parts, lambda step: f'The part "{step.text}"')
    ledger = ledger if steps == list(ledger.steps) else ledger.with_steps(steps)
    cases = kept(required.further_cases, stated.retired_cases, lambda case: f'The case "{case.title}"')
    return Requirements(ledger, required.case, cases, retired)
