"""Reads the new notes beside the diff, and brings the ledger and the cases up to date with them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, TypeVar, get_args

from pydantic import BaseModel, Field

from harness.core.records import Retired
from harness.core.rounds import Note, NoteReply
from harness.core.text import clip, counted, one_line
from harness.model.transcript import Transcript
from harness.stages.conversation import Conversation, Unanswered, prompt
from harness.stages.ledger import Quoting, StatedConstraint, grounded_entries, misquoted
from harness.stages.lessons import learn
from harness.stages.overview import reading
from harness.stages.rules import rules_in
from harness.stages.run import Run
from harness.tools.toolbox import Toolbox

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


@dataclass(frozen=True)
class FeedbackAnswer:
    notes: Sequence[ReadNote]
    constraints: Sequence[StatedConstraint]
    retired_constraints: Sequence[Retirement]
    retired_cases: Sequence[Retirement]
    retired_parts: Sequence[Retirement]


def record_feedback(
    notes: list[ReadNote],
    constraints: list[StatedConstraint] | None = None,
    retired_constraints: list[Retirement] | None = None,
    retired_cases: list[Retirement] | None = None,
    retired_parts: list[Retirement] | None = None,
) -> FeedbackAnswer:
    """Record what each new note asks for, the constraints that the notes add, and what they contradict."""
    return FeedbackAnswer(notes, constraints or (), retired_constraints or (), retired_cases or (), retired_parts or ())


def read_feedback(run: Run) -> Asks:
    """The most that any note asks for."""
    if not (notes := run.task.notes):
        return "nothing"
    run.trace.progress("feedback", f"Reading {counted(len(notes), 'note')}")
    try:
        stated = _ask(run)
    except Unanswered as reason:
        run.lasting_gaps.append(f"The notes went to the writer without being added to the constraints. {reason}")
        _hand_to_writer(run, notes)
        return "edit"
    read = {each.number: each for each in stated.notes if not each.is_unanswered}
    # A note that the model passed over is not lost.
    pairs = [(note, read.get(number, ReadNote(number=number, asks="edit"))) for number, note in enumerate(notes, 1)]
    _retire(run, stated)
    _hand_to_writer(run, [note for note, each in pairs if each.asks in ASKS_FOR_CHANGE])
    added = grounded_entries(run, stated.constraints, run.ledger.entries, run.task.notes_say)
    run.ledger = run.ledger.with_entries([*run.ledger.entries, *added])
    answered = [(note, each.answer) for note, each in pairs if each.asks not in ASKS_FOR_CHANGE]
    run.replies = [NoteReply(note=note.id, text=answer.strip()) for note, answer in answered if answer]
    learn(run, [each.lesson for _, each in pairs if each.lesson])
    asks = max((each.asks for _, each in pairs), key=get_args(Asks).index)
    if asks == "results":
        # A reference query describes all of a result, so it describes the old one.
        run.further_cases = [case.model_copy(update={"reference": ""}) for case in run.further_cases]
    return asks


def _ask(run: Run) -> FeedbackAnswer:
    budget = run.budget.portion(_SHARE_OF_BUDGET)
    budget.max_steps = min(budget.max_steps, _MOST_STEPS)
    diff = clip(run.so_far.readable, _DIFF_CHARACTERS)
    brief = prompt(
        "feedback_brief", task=run.task, ledger=run.ledger, cases=run.cases, summary=run.memory.summary, diff=diff
    )
    transcript = Transcript(prompt("feedback"), run.trace.redact(brief))
    with reading(run, run.start) as reader:
        toolbox = Toolbox[FeedbackAnswer]([reader.read_file, reader.search, record_feedback])
        conversation = Conversation("feedback", run.connect(), run.trace, budget, transcript, toolbox)
        return conversation.until_sound(lambda stated: _flaws(run, stated), "record_feedback")


def _flaws(run: Run, stated: FeedbackAnswer) -> list[str]:
    quoting: list[Quoting] = [
        *stated.constraints, *stated.retired_constraints, *stated.retired_cases, *stated.retired_parts
    ]  # fmt: skip
    unanswered = [f"Give an `answer` for note {each.number}." for each in stated.notes if each.is_unanswered]
    return [*unanswered, *misquoted(quoting, run.task.notes_say)]


def _hand_to_writer(run: Run, notes: Sequence[Note]) -> None:
    run.for_writer = notes
    known = {entry.rule for entry in run.ledger.entries}
    rules = rules_in("\n".join(note.text for note in notes), run.start)
    run.ledger = run.ledger.with_entries([*run.ledger.entries, *(entry for entry in rules if entry.rule not in known)])


def _retire(run: Run, stated: FeedbackAnswer) -> None:
    """Only a person's words retire anything, and the report names what went."""

    def kept(items: Sequence[Item], retirements: Sequence[Retirement], name: Callable[[Item], str]) -> list[Item]:
        numbered = dict(enumerate(items, 1))
        for retirement in retirements:
            if run.task.notes_say(retirement.quote) and (item := numbered.pop(retirement.number, None)):
                run.retired.append(Retired(text=name(item), quote=one_line(retirement.quote)))
        return list(numbered.values())

    ledger = run.ledger.with_entries(kept(run.ledger.entries, stated.retired_constraints, lambda entry: entry.text))
    steps = kept(ledger.steps, stated.retired_parts, lambda step: f'The part "{step.text}"')
    run.ledger = ledger if steps == list(ledger.steps) else ledger.with_steps(steps)
    run.further_cases = kept(run.further_cases, stated.retired_cases, lambda case: f'The case "{case.title}"')
