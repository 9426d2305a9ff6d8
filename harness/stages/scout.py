"""A read-only pass that turns the task into one concrete case, before any patch exists."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from harness.checks.suite.cases import TriedCase, prepared_of, running_case
from harness.checks.suite.layout import is_production
from harness.checks.suite.observe import RunOptions
from harness.core.budget import Tokens
from harness.core.errors import ToolError
from harness.core.ledger import TaskPart, quotes
from harness.core.records import Case
from harness.core.text import squeeze
from harness.model.transcript import Transcript
from harness.project import SchemaError
from harness.stages.background import background, keep_what_was_read, read_ahead
from harness.stages.conversation import Conversation, Unanswered, prompt
from harness.stages.overview import reading
from harness.stages.parts import needs_own_case
from harness.stages.run import Run
from harness.tools.engines import Engines
from harness.tools.index import IndexTool
from harness.tools.sql import SqlTool
from harness.tools.toolbox import Toolbox

_SHARE_OF_BUDGET = 0.3
_SHARE_OF_ALL_PARTS = 0.5
_MOST_STEPS = 20
_LEAST_STEPS = 4
_LEAST_SECONDS = 15
_REFERENCE_SECONDS = 10
_LEAST_TOKENS = Tokens(input=12_000, output=1_500)


@dataclass(frozen=True)
class Proposal:
    case: Case
    base_error: str


@dataclass(frozen=True)
class _WantedCase:
    must_fail: bool
    """Where editing starts. Otherwise the case must pass there."""
    part: TaskPart | None = None
    is_last: bool = True
    """Of the parts. Its case is the one that can show how they work together."""
    about_notes: bool = False

    @property
    def subject(self) -> str:
        return f' for "{self.part.text}"' if self.part else " for the feedback" if self.about_notes else ""


def scout_task(run: Run) -> None:
    """One case for the task, or one for each of its fixes. Tests are shown by mutants, and need none."""
    if run.ledger.kinds == ["test"]:
        return
    parts: Sequence[TaskPart | None] = [step for step in run.ledger.steps if needs_own_case(step, run.ledger)] or [None]
    for part in parts:
        _scout(
            run,
            _WantedCase(must_fail=run.ledger.changes_results, part=part, is_last=part is parts[-1]),
            min(_SHARE_OF_BUDGET, _SHARE_OF_ALL_PARTS / len(parts)),
        )


def scout_feedback(run: Run) -> None:
    """A case for the other results that the notes ask for."""
    # The new case stands in for a part's own, if the notes retired that.
    bereft = [step for step in run.ledger.steps if step.case and all(step.case != case.title for case in run.cases)]
    part = bereft[0] if len(bereft) == 1 else None
    _scout(run, _WantedCase(must_fail=True, part=part, about_notes=True), _SHARE_OF_BUDGET)
    # Notes that only want the base's results back leave a refactoring what it is.
    restores = run.case and run.case.before.passed
    if not (run.ledger.changes_results or restores):
        run.ledger = run.ledger.model_copy(update={"kind": "fix"})


def resume_cases(run: Run) -> None:
    """Run the newest of memory's cases on the base. The checks run both sides of the others."""
    if run.further_cases and not run.case:
        run.case = _tried_on_base(run, run.further_cases[-1])
        run.further_cases.pop()


def _scout(run: Run, search: _WantedCase, share: float) -> None:
    model, budget = run.connect(), run.budget.portion(share)
    budget.max_steps = min(budget.max_steps, _MOST_STEPS)
    if (
        budget.max_steps < _LEAST_STEPS
        or budget.max_seconds < _LEAST_SECONDS
        or budget.max_cost < model.cost_of(_LEAST_TOKENS)
    ):
        gap = f"The scout was skipped because the budget is too small, so no independent case was run{search.subject}."
        run.lasting_gaps.append(gap)
        return
    run.trace.progress("scout", f"Looking for a concrete case{search.subject}")
    brief = prompt("scout_brief", task=run.task, search=search, cases=run.cases, changed=run.so_far.paths)
    transcript = Transcript(prompt("scout", must_fail=search.must_fail), brief, background(run))
    with reading(run, run.start) as reader:
        probing = SqlTool(run.prepared_projects, lambda: run.start, budget)
        engines = Engines(run.prepared_projects, lambda: run.start, budget, run.gaps.append)
        finding = IndexTool(lambda: run.start, run.cache).find_code
        toolbox = Toolbox[Proposal](
            [reader.read_file, reader.search, finding, probing.run_sql, *engines.tools, report_case]
        )
        conversation = Conversation("scout", model, run.trace, budget, transcript, toolbox)
        try:
            tried = conversation.until_accepted(lambda proposal: _try(run, search, proposal), "report_case")
        except Unanswered as reason:
            run.lasting_gaps.append(f"The scout gave no usable case{search.subject}. {reason}")
            run.trace.progress("scout", "No usable case")
        else:
            _adopt(run, tried, search.part)
            read_ahead(run, [tried.case.code_path])
            run.trace.progress("scout", f"The case ran on the base: {tried.case.title}")
    keep_what_was_read(run, transcript)


def _adopt(run: Run, tried: TriedCase, part: TaskPart | None) -> None:
    run.further_cases, run.case = run.cases, tried
    steps = [step.model_copy(update={"case": tried.case.title}) if step == part else step for step in run.ledger.steps]
    run.ledger = run.ledger.model_copy(update={"steps": steps})


def report_case(
    title: Annotated[str, Field(description="The situation, in a few words")],
    task_quote: Annotated[str, Field(description="The task's exact words for the demand or fault shown")],
    code_path: Annotated[str, Field(description="The production file that the case exercises")],
    code_quote: Annotated[str, Field(description="An exact line from that file")],
    expected: Annotated[str, Field(description="The whole standard output once the task is done")],
    rows: Annotated[str | None, Field(description="SQL that inserts the fewest rows needed")] = None,
    script: Annotated[str | None, Field(description="Python that calls production code and prints")] = None,
    command: Annotated[str | None, Field(description="A shell command, in place of a script")] = None,
    base_error: Annotated[str | None, Field(description="Part of the error, if today's code is meant to raise")] = None,
    reference: Annotated[str | None, Field(description="A slow but obvious SELECT for what the task asks")] = None,
) -> Proposal:
    """Hand in the case, with a script or a command. It is run on today's code at once, and you hear
    if it is not usable."""
    if bool(script) == bool(command):
        raise ToolError("Give either `script` or `command`.")
    case = Case(
        title=squeeze(title),
        task_quote=task_quote,
        code_path=code_path.removeprefix("./"),
        code_quote=code_quote,
        rows=rows or "",
        script=script or "",
        command=(command or "").replace("\0", ""),
        expected=expected,
        reference=(reference or "").strip().removesuffix(";"),
    )
    return Proposal(case, squeeze(base_error or ""))


def _try(run: Run, search: _WantedCase, proposal: Proposal) -> TriedCase:
    # Checks and findings know a case by its title.
    title, taken = proposal.case.title, {case.title for case in (*run.memory.cases, *run.cases)}
    title = next(each for each in (title, *(f"{title} ({n + 2})" for n in range(len(taken)))) if each not in taken)
    case = proposal.case.model_copy(update={"title": title})
    if not run.task.says(case.task_quote):
        raise ToolError("`task_quote` is not in the task.")
    if search.about_notes and not run.task.notes_say(case.task_quote):
        raise ToolError("`task_quote` must come from one of the new notes.")
    if case.code_path not in run.start.files or not is_production(case.code_path):
        raise ToolError(f"`code_path` must be a production file of the repository, and {case.code_path} is not.")
    if not quotes(case.code_quote, run.start.text(case.code_path)):
        raise ToolError(f"`code_quote` is not in {case.code_path}.")
    tried = _tried_at_start(run, case)
    today = tried.before
    if not search.must_fail and not today.passed:
        raise ToolError(f"Results must not change, yet today's code prints:\n{today.output}\n{today.error}")
    if search.must_fail and today.passed:
        raise ToolError("Today's code already prints the expected output, so the case does not show the task.")
    if today.error and not (proposal.base_error and proposal.base_error in squeeze(today.error)):
        raise ToolError(
            "The case ends in an error on today's code. Mend the case, or, if this is the fault in question, "
            f"put part of the message below in `base_error`.\n{today.output}\n{today.error}"
        )
    return _tried_on_base(run, case) if run.so_far.paths else tried


def _tried_at_start(run: Run, case: Case) -> TriedCase:
    prepared, seconds = prepared_of(case, run.suites), run.budget.seconds_left * _SHARE_OF_BUDGET
    try:
        with running_case(case, prepared, run.start, seconds, RunOptions()) as (ran, test_env):
            reference = test_env.run_sql(case.reference, _REFERENCE_SECONDS) if case.reference and ran.reach else None
    except SchemaError as error:  # The patch so far may have broken it.
        raise ToolError(f"The schema does not load. {error}") from error
    if reference is not None and (len(reference) != 1 or not reference[0].columns):
        raise ToolError(f"`reference` must be one query that runs. {reference[-1].error or '' if reference else ''}")
    return TriedCase(case, ran.observation, ran.traffic)


def _tried_on_base(run: Run, case: Case) -> TriedCase:
    prepared, seconds = prepared_of(case, run.suites), run.budget.seconds_left * _SHARE_OF_BUDGET
    with running_case(case, prepared, run.base, seconds, RunOptions()) as (ran, _):
        return TriedCase(case, ran.observation, ran.traffic)
