"""A model's reading of the diff against the ledger. It is opinion, and is reported as that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field

from harness.checks.account import identified
from harness.checks.suite.layout import is_production
from harness.checks.verification import Verification
from harness.core.budget import Budget, Stop
from harness.core.ledger import Ledger, quotes
from harness.core.records import Dispute, Finding, Ground
from harness.core.rounds import Opinion, Review
from harness.core.text import clip, one_line, squeeze
from harness.languages.registry import is_program_or_sql
from harness.model.transcript import Transcript
from harness.stages.background import around_edits, overview
from harness.stages.checkpoint import Requirements
from harness.stages.context import RunContext
from harness.stages.conversation import Unanswered, prompt
from harness.stages.inspection import database_tools, reading_tools
from harness.tools.toolbox import StageAnswer, Toolbox, answer_spec
from harness.workspace.change import Change, FileChange
from harness.workspace.tree import Tree

_MOST_STEPS = 8
_DIFF_CHARACTERS = 60_000
_REASON_CHARACTERS = 1200


class Verdict(BaseModel):
    number: int
    kept: bool
    reason: str


class Problem(BaseModel):
    path: str
    code_quote: Annotated[str, Field(description="An exact line that the diff adds or removes")]
    message: Annotated[str, Field(description="What goes wrong, and for which input")]


class Refutation(BaseModel):
    ground: Ground
    code_quote: Annotated[str, Field(description="An exact line of production code that shows it")]


class Ruling(BaseModel):
    number: int
    upheld: Annotated[bool, Field(description="Whether the writer is right, and the finding is lifted")]
    reason: Annotated[str | None, Field(description="If not: why the finding stands, for the writer")] = None
    refutation: Annotated[Refutation | None, Field(description="If you uphold it on a ground of your own")] = None


class ChangeRuling(BaseModel):
    number: int
    intended: bool
    quote: Annotated[str | None, Field(description="If it is: the task's exact words that call for it")] = None
    reason: Annotated[str, Field(description="What the task wants for these rows")]
    refutation: Annotated[Refutation | None, Field(description="If the result is beside the point")] = None

    @property
    def lifts(self) -> bool:
        return self.intended or bool(self.refutation)


class ReviewAnswer(StageAnswer):
    """Give your verdict on each numbered item, and any other defect that you can point to."""

    tool = "report_review"
    constraints: list[Verdict]
    problems: list[Problem] = []
    changes: list[ChangeRuling] = []
    disputes: list[Ruling] = []


@dataclass(frozen=True)
class Difference:
    finding: Finding
    declared: Dispute | None = None
    """The writer's claim that it is intended, if it made one."""


@dataclass(frozen=True)
class ReviewRequest:
    """What the reviewer has to rule on, and what is settled already."""

    change: Change
    checked: Verification
    summary: str = ""
    """The writer's, which nothing has checked."""
    differences: Sequence[Difference] = ()
    disputes: Sequence[Dispute] = ()
    settled: Sequence[Dispute] = ()
    reported: Sequence[Finding] = ()
    """What the checks found, and is not for the reviewer to accept."""
    raised: Sequence[Finding] = ()
    """The reviewer's own findings on the last submission."""


@dataclass(frozen=True)
class ReviewOutcome:
    review: Review
    upheld: Sequence[Dispute] = ()
    refusals: Sequence[str] = ()
    """Why changed results are not the intended ones."""
    overruled: Sequence[tuple[Finding, str]] = ()
    """Each disputed finding that stands, with the reviewer's reason."""


def review(run: RunContext, required: Requirements, budget: Budget, request: ReviewRequest) -> ReviewOutcome:
    run.trace.progress("review", "Reading the diff against the constraints")
    change, checked, ledger = request.change, request.checked, required.ledger
    diff = clip(change.readable, _DIFF_CHARACTERS)
    unexamined = [entry for entry in checked.account() if entry.state == "unexamined"]
    brief = prompt(
        "review_brief", run=run, task=run.task, required=required, request=request, unexamined=unexamined, diff=diff
    )
    with reading_tools(run, change.patched) as tools:
        tools += database_tools(run, lambda: change.patched, budget)
        known = "\n\n".join([overview(run, with_files=False), around_edits(run, change)]).strip()
        transcript = Transcript(prompt("review", request=request), run.trace.redact(brief), known)
        unused = [
            name for name, asked in (("changes", request.differences), ("disputes", request.disputes)) if not asked
        ]
        toolbox = Toolbox(tools, ReviewAnswer, [answer_spec(ReviewAnswer, without=unused)])
        conversation = run.conversation("review", budget.portion(1, most_steps=_MOST_STEPS), transcript, toolbox)
        try:
            stated = conversation.until_sound(lambda stated: _flaws(run, ledger, request, stated))
        except (Unanswered, Stop) as reason:
            return ReviewOutcome(Review(gap=f"No model reviewed the diff. {reason}", cut_short=True))
    opinions, broken = _on_constraints(ledger, stated.constraints)
    gap = "The diff was too long for the reviewing model to see whole." if diff != change.readable else None
    upheld = {ruling.number: ruling.refutation for ruling in stated.disputes if ruling.upheld}
    reasons = {ruling.number: one_line(ruling.reason or "", _REASON_CHARACTERS) for ruling in stated.disputes}
    lifted = [
        (_refuted(request, dispute.finding, upheld[n], reasons[n] or dispute.reason) if upheld[n] else dispute)
        for n, dispute in enumerate(request.disputes, 1)
        if n in upheld
    ]
    problems = filter(None, (_placed(problem, change) for problem in stated.problems))
    return ReviewOutcome(
        Review(opinions=opinions, findings=identified([*broken, *problems], checked.pieces), gap=gap),
        [*_intended(run, request, stated.changes), *filter(None, lifted)],
        [one_line(ruling.reason, _REASON_CHARACTERS) for ruling in stated.changes if not ruling.lifts],
        [(d.finding, reasons[n]) for n, d in enumerate(request.disputes, 1) if n not in upheld and reasons.get(n)],
    )


def _flaws(run: RunContext, ledger: Ledger, request: ReviewRequest, stated: ReviewAnswer) -> list[str]:
    """What the reviewer should mend in its answer, since it would be dropped or count as a refusal."""
    changes, disputes = {each.number: each for each in stated.changes}, {each.number for each in stated.disputes}
    flaws = [f"Dispute {n} has no ruling." for n in range(1, len(request.disputes) + 1) if n not in disputes]
    flaws += [
        f"Give a `reason` for refusing dispute {r.number}." for r in stated.disputes if not (r.upheld or r.reason)
    ]
    is_held_anyway = not all(ruling.lifts for ruling in stated.changes)
    judged = {verdict.number for verdict in stated.constraints}
    for number, entry in enumerate(() if is_held_anyway or stated.problems else ledger.entries, 1):
        if not (entry.rule or entry.is_lesson or number in judged):
            flaws.append(f"Constraint {number} has no verdict.")
    for number, difference in enumerate(() if is_held_anyway else request.differences, 1):
        if not (ruling := changes.get(number)):
            flaws.append(f"Changed result {number} has no ruling.")
        elif ruling.intended and not (ruling.refutation or _acceptance(run, request, difference, ruling)):
            flaws.append(f"Changed result {number} is intended only with a `quote` of the task's exact words.")
    for refutation in filter(
        None, [each.refutation for each in stated.changes] + [d.refutation for d in stated.disputes]
    ):
        if not file_that_says(refutation.code_quote, request.change.patched):
            flaws.append(f'"{one_line(refutation.code_quote, 100)}" is no exact line of production code.')
    for problem in stated.problems:
        if not _placed(problem, request.change):
            flaws.append(f"A problem must quote a line of a changed file, and the one in {problem.path} does not.")
    return flaws


def _on_constraints(ledger: Ledger, verdicts: Sequence[Verdict]) -> tuple[list[Opinion], list[Finding]]:
    """A rule on the patch's shape is decided by code, whatever the model thinks."""
    by_number = {verdict.number: verdict for verdict in verdicts}
    opinions, broken = [], []
    for number, entry in enumerate(ledger.entries, 1):
        if (verdict := by_number.get(number)) and not entry.rule:
            reason = one_line(verdict.reason, _REASON_CHARACTERS)
            opinions.append(Opinion(constraint=entry.text, kept=verdict.kept, reason=one_line(reason)))
            if not verdict.kept:
                lesson = "the lesson " if entry.is_lesson else ""
                broken.append(Finding(kind="review", message=f'Breaks {lesson}"{entry.quote}": {reason}'))
    return opinions, broken


def _intended(run: RunContext, request: ReviewRequest, rulings: Sequence[ChangeRuling]) -> list[Dispute]:
    intended = {ruling.number: ruling for ruling in rulings if ruling.lifts}
    return [
        accepted
        for number, difference in enumerate(request.differences, 1)
        if number in intended and (accepted := _acceptance(run, request, difference, intended[number]))
    ]


def _acceptance(
    run: RunContext, request: ReviewRequest, difference: Difference, ruling: ChangeRuling
) -> Dispute | None:
    """A changed result is intended only with a true quote of the task, from the writer or else the reviewer."""
    reason = one_line(ruling.reason, _REASON_CHARACTERS)
    if ruling.refutation:
        return _refuted(request, difference.finding, ruling.refutation, reason)
    if difference.declared and not difference.declared.path:
        return difference.declared
    if ruling.quote and run.task.says(ruling.quote):
        return Dispute(finding=difference.finding, quote=squeeze(ruling.quote), reason=reason)
    return None


def _refuted(request: ReviewRequest, finding: Finding, refutation: Refutation | None, reason: str) -> Dispute | None:
    """None unless the production code really holds the quoted line."""
    if not (refutation and (path := file_that_says(refutation.code_quote, request.change.patched, finding.path))):
        return None
    quote = one_line(refutation.code_quote, _REASON_CHARACTERS)
    return Dispute(finding=finding, quote=quote, reason=reason, path=path, ground=refutation.ground)


def file_that_says(quote: str, tree: Tree, first: str | None = None) -> str | None:
    """A file of production code that holds the quote, `first` if that does."""
    code = sorted(filter(is_program_or_sql, tree.files), key=lambda path: path != first)
    contents = tree.read_many(filter(is_production, code))
    return next((path for path, content in contents.items() if quotes(quote, content.decode(errors="replace"))), None)


def _placed(problem: Problem, change: Change) -> Finding | None:
    """None unless the problem points at text which a changed file really holds."""
    file = next((file for file in change.texts if file.path == problem.path.removeprefix("./")), None)
    if not (file and quotes(quote := problem.code_quote.lstrip("+-"), f"{file.before}\n{file.after}")):
        return None
    return Finding(
        kind="review",
        path=file.path,
        line=_line_of(quote, file),
        message=one_line(problem.message, _REASON_CHARACTERS),
        witness=clip(problem.code_quote, _REASON_CHARACTERS),
    )


def _line_of(quote: str, file: FileChange) -> int | None:
    """Where the quote begins in the patched file. Of several such lines, one that the patch adds."""
    first = squeeze(quote.strip().split("\n")[0])
    lines = [*file.added_lines.items(), *enumerate(file.after.split("\n"), 1)]
    return next((number for number, line in lines if first in squeeze(line)), None)
