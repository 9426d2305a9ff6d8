"""A model's reading of the diff against the ledger. It is opinion, and is reported as that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import BaseModel, Field

from harness.checks.verification import Verification
from harness.core.budget import Budget, Stop
from harness.core.ledger import quotes
from harness.core.records import Dispute, Finding
from harness.core.text import clip, one_line
from harness.model.client import ModelClient
from harness.model.transcript import Transcript
from harness.stages.conversation import Conversation, Unanswered, prompt
from harness.stages.overview import overview, reading
from harness.stages.run import Run
from harness.tools.sql import Probing
from harness.tools.toolbox import Toolbox
from harness.workspace.change import Change

_MOST_STEPS = 8
_DIFF_CHARACTERS = 60_000
_MOST_PROBLEMS = 5


class Opinion(BaseModel):
    number: int
    kept: bool
    reason: str


class Problem(BaseModel):
    path: str
    code_quote: Annotated[str, Field(description="An exact line that the diff adds or removes")]
    message: Annotated[str, Field(description="What goes wrong, and for which input")]


class Ruling(BaseModel):
    number: int
    upheld: bool


@dataclass(frozen=True)
class Stated:
    constraints: Sequence[Opinion]
    problems: Sequence[Problem]
    disputes: Sequence[Ruling]


@dataclass(frozen=True)
class Review:
    opinions: Mapping[int, Opinion] = field(default_factory=dict)
    """By the constraint's number in the ledger."""
    findings: Sequence[Finding] = ()
    upheld: Sequence[Dispute] = ()
    gap: str | None = None
    cut_short: bool = False
    """Whether the budget or the endpoint gave out, as opposed to the model not giving a verdict."""


def report_review(
    constraints: list[Opinion], problems: list[Problem] | None = None, disputes: list[Ruling] | None = None
) -> Stated:
    """Give your verdict on each numbered constraint and dispute, and any other defect that you can point to."""
    return Stated(constraints, problems or (), disputes or ())


def review(
    run: Run,
    model: ModelClient,
    budget: Budget,
    change: Change,
    checked: Verification,
    disputes: Sequence[Dispute],
    settled: Sequence[Dispute],
) -> Review:
    run.trace.progress("review", "Reading the diff against the constraints")
    diff = clip(change.readable, _DIFF_CHARACTERS)
    brief = prompt(
        "review_brief",
        task=run.task.text,
        ledger=run.ledger,
        checked=checked,
        disputes=disputes,
        settled=settled,
        diff=diff,
    )
    with reading(run, change.patched) as reader:
        probing = Probing(run.workshops, lambda: change.patched, budget)
        toolbox = Toolbox[Stated]([reader.read_file, reader.search, probing.run_sql, report_review])
        transcript = Transcript(prompt("review"), run.trace.redact(brief), overview(run))
        conversation = Conversation(
            "review", model, run.trace, budget.portion(1, steps=_MOST_STEPS), transcript, toolbox
        )
        try:
            stated = conversation.until_accepted(lambda stated: stated, "report_review")
        except Unanswered as reason:
            return Review(gap=f"No model reviewed the diff. {reason}", cut_short=reason.out_of_budget)
        except Stop as stop:
            return Review(gap=f"No model reviewed the diff. {stop}", cut_short=True)
    opinions = {opinion.number: opinion for opinion in stated.constraints}
    upheld = {ruling.number for ruling in stated.disputes if ruling.upheld}
    return Review(
        opinions,
        [*_broken_constraints(run, opinions), *_problems(stated.problems, change)],
        [dispute for number, dispute in enumerate(disputes, 1) if number in upheld],
        gap="The diff was too long for the reviewing model to see whole." if diff != change.readable else None,
    )


def _broken_constraints(run: Run, opinions: Mapping[int, Opinion]) -> list[Finding]:
    """A rule on the patch's shape is decided by code, whatever the model thinks."""
    return [
        Finding(kind="review", message=f'Breaks "{entry.quote}": {one_line(opinions[number].reason, 600)}')
        for number, entry in enumerate(run.ledger.entries, 1)
        if not entry.rule and number in opinions and not opinions[number].kept
    ]


def _problems(problems: Sequence[Problem], change: Change) -> list[Finding]:
    """Those problems that point at text which the changed files really hold."""
    sources = {file.path: f"{file.before}\n{file.after}" for file in change.texts}
    return [
        Finding(kind="review", path=problem.path, message=one_line(problem.message, 600), witness=problem.code_quote)
        for problem in problems[:_MOST_PROBLEMS]
        if quotes(problem.code_quote.lstrip("+-"), sources.get(problem.path, ""))
    ]
