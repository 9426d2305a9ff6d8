"""A read-only pass that turns the task into one concrete case, before any patch exists.

A case is dropped if a quote is false, or if it does not show the fault on the base. Its rows stand for existing data,
so a patch's new migrations run on them before its script does. A reference is dropped, with a gap, if it disagrees on
the case's own rows or calls the changed code.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

from pydantic import Field

from harness.checks.suite.cases import TriedCase, prepared_of, running_case
from harness.checks.suite.layout import is_production
from harness.checks.suite.observe import RunOptions
from harness.core.budget import Tokens
from harness.core.errors import ToolError
from harness.core.ledger import TaskPart, quotes
from harness.core.records import Case
from harness.core.text import squeeze
from harness.languages.registry import reader_of
from harness.project import SchemaError
from harness.stages.checkpoint import Requirements
from harness.stages.context import RunContext
from harness.stages.conversation import Unanswered, prompt
from harness.stages.handover import Handover
from harness.stages.inspection import database_tools, reading_tools
from harness.stages.parts import needs_own_case
from harness.stages.write import writer_tools
from harness.tools.index import IndexTool
from harness.tools.toolbox import StageAnswer, Toolbox

_SHARE_OF_BUDGET = 0.3
_SHARE_OF_ALL_PARTS = 0.5
_MOST_STEPS = 20
_LEAST_STEPS = 4
_LEAST_SECONDS = 15
_REFERENCE_SECONDS = 10
_LEAST_TOKENS = Tokens(input=12_000, output=1_500)
_HOW_TO_MEND = 'Call it again. Optional fields that you leave out keep their values, and "" clears one.'
_ENTRY = re.compile(r"\w+(?:\.\w+)*:\w+(?:\.\w+)?")


class ProposedCase(StageAnswer):
    """Hand in the scout's case. It is run on today's code at once."""

    tool = "report_case"
    title: Annotated[str, Field(description="A few words")]
    task_quote: Annotated[str, Field(description="The task's exact words for what it shows")]
    code_path: Annotated[str, Field(description="The production file that it exercises")]
    code_quote: Annotated[str, Field(description="An exact line of that file")]
    expected: str
    rows: Annotated[str, Field(description="SQL")] = ""
    script: str = ""
    command: Annotated[str, Field(description="For a shell, in place of a script")] = ""
    base_error: Annotated[str, Field(description="Part of the error, if today's code is meant to raise")] = ""
    reference: str = ""
    reference_function: str = ""
    reference_entry: str = ""

    def over(self, earlier: Self | None) -> Self:
        """With what it leaves out taken from a refused one, since writing is the dearest thing that a model does."""
        if not earlier:
            return self
        given = {name: getattr(self, name) for name in self.model_fields_set}
        return earlier.model_copy(
            update={"script": "", "command": ""} | given if self.script or self.command else given
        )


@dataclass(frozen=True)
class _WantedCase:
    must_fail: bool
    """Whether the case must fail on the code as it is before editing. Otherwise it must pass there."""
    part: TaskPart | None = None
    is_last: bool = True
    """Whether `part` is the task's last, whose case also shows how the parts work together."""
    about_notes: bool = False

    @property
    def subject(self) -> str:
        return f' for "{self.part.text}"' if self.part else " for the feedback" if self.about_notes else ""


def scout_task(run: RunContext, required: Requirements) -> tuple[Requirements, Handover]:
    """Adds one case for the task, or one for each of its fixes. New tests are checked by mutants, and need none."""
    ledger, read = required.ledger, Handover()
    if ledger.kinds == ["test"]:
        return required, read
    parts: Sequence[TaskPart | None] = [step for step in ledger.steps if needs_own_case(step, ledger)] or [None]
    for part in parts:
        wanted = _WantedCase(must_fail=ledger.changes_results, part=part, is_last=part is parts[-1])
        required, read = _scout(run, required, read, wanted, min(_SHARE_OF_BUDGET, _SHARE_OF_ALL_PARTS / len(parts)))
    return required, read


def scout_feedback(run: RunContext, required: Requirements) -> tuple[Requirements, Handover]:
    """Adds a case for the new results that the notes ask for."""
    # If the notes retired the case of one part, the new case becomes that part's.
    titles = {case.title for case in required.cases}
    without_case = [step for step in required.ledger.steps if step.case and step.case not in titles]
    wanted = _WantedCase(must_fail=True, part=without_case[0] if len(without_case) == 1 else None, about_notes=True)
    required, read = _scout(run, required, Handover(), wanted, _SHARE_OF_BUDGET)
    # New results make a refactoring a fix, unless the notes only want the base's results back.
    restores = required.case and required.case.before.passed
    if not (required.ledger.changes_results or restores):
        required = replace(required, ledger=required.ledger.model_copy(update={"kind": "fix"}))
    return required, read


def resume_cases(run: RunContext, required: Requirements) -> Requirements:
    """Run the newest remembered case on the base. The checks run both sides of the others."""
    if required.case or not required.further_cases:
        return required
    *older, newest = required.further_cases
    return replace(required, case=_tried_on_base(run, newest), further_cases=older)


def _scout(
    run: RunContext, required: Requirements, read: Handover, wanted: _WantedCase, share: float
) -> tuple[Requirements, Handover]:
    model, budget = run.model.connect(), run.budget.portion(share, most_steps=_MOST_STEPS)
    if (
        budget.max_steps < _LEAST_STEPS
        or budget.max_seconds < _LEAST_SECONDS
        or budget.max_cost < model.cost_of(_LEAST_TOKENS)
    ):
        gap = f"The scout was skipped because the budget is too small, so no independent case was run{wanted.subject}."
        run.checkpoint.add_lasting_gap(gap)
        return required, read
    run.trace.progress("scout", f"Looking for a concrete case{wanted.subject}")
    role = prompt("scout", wanted=wanted, guides=_guides(run), cases=required.cases, changed=run.so_far.paths)
    latest: ProposedCase | None = None

    def accept(proposed: ProposedCase) -> TriedCase:
        nonlocal latest
        latest = proposed.over(latest)
        return _try(run, required, wanted, latest)

    with reading_tools(run, run.start) as tools:
        tools += [IndexTool(lambda: run.start, run.cache).find_code, *database_tools(run, lambda: run.start, budget)]
        toolbox = Toolbox(tools, ProposedCase, writer_tools(run))
        conversation = run.conversation("scout", budget, read.opening(run, role), toolbox)
        try:
            tried = conversation.until_accepted(accept, advice=_HOW_TO_MEND)
        except Unanswered as reason:
            run.checkpoint.add_lasting_gap(f"The scout gave no usable case{wanted.subject}. {reason}")
            run.trace.progress("scout", "No usable case")
        else:
            required = _with_case(required, tried, wanted.part)
            run.trace.progress("scout", f"The case ran on the base: {tried.case.title}")
    return required, read.after(conversation.transcript, toolbox.specs)


def _guides(run: RunContext) -> list[str]:
    """How to write a script, which depends on the project that it runs in."""
    guides = {suite.prepared.project.path: suite.prepared.project.runner.script_guide for suite in run.suites}
    if len(set(guides.values())) == 1:
        return list(guides.values())[:1]
    return [f"For the project in `{path}`: {guide}" for path, guide in guides.items()]


def _with_case(required: Requirements, tried: TriedCase, part: TaskPart | None) -> Requirements:
    ledger = required.ledger
    steps = [step.model_copy(update={"case": tried.case.title}) if step == part else step for step in ledger.steps]
    return Requirements(ledger.model_copy(update={"steps": steps}), tried, required.cases, required.retired)


def _try(run: RunContext, required: Requirements, wanted: _WantedCase, proposed: ProposedCase) -> TriedCase:
    if bool(proposed.script) == bool(proposed.command):
        raise ToolError("Give either `script` or `command`.")
    if proposed.reference_function and not (proposed.script and _ENTRY.fullmatch(proposed.reference_entry)):
        raise ToolError("`reference_function` needs a `script`, and a `reference_entry` like `shop.bills:total`.")
    # Checks and findings know a case by its title, so each needs its own.
    title, taken = squeeze(proposed.title), {case.title for case in (*run.memory.cases, *required.cases)}
    tidied = {
        "title": next(
            each for each in (title, *(f"{title} ({n + 2})" for n in range(len(taken)))) if each not in taken
        ),
        "code_path": proposed.code_path.removeprefix("./"),
        "command": proposed.command.replace("\0", ""),
        "reference": proposed.reference.strip().removesuffix(";"),
    }
    case, base_error = Case.model_validate(dict(proposed) | tidied), squeeze(proposed.base_error)
    if not run.task.says(case.task_quote):
        raise ToolError("`task_quote` is not in the task.")
    if wanted.about_notes and not run.task.notes_say(case.task_quote):
        raise ToolError("`task_quote` must come from one of the new notes.")
    if case.code_path not in run.start.files or not is_production(case.code_path):
        raise ToolError(f"`code_path` must be a production file of the repository, and {case.code_path} is not.")
    if not quotes(case.code_quote, run.start.text(case.code_path)):
        raise ToolError(f"`code_quote` is not in {case.code_path}.")
    if case.reference_function:
        script = prepared_of(case, run.suites).project.runner.script_file
        if "reference" not in (each.name for each in reader_of(script).definitions(case.reference_function)):
            raise ToolError("`reference_function` must be valid source that defines a function named `reference`.")
    tried = _tried_at_start(run, case)
    today = tried.before
    if not wanted.must_fail and not today.passed:
        raise ToolError(f"Results must not change, yet today's code prints:\n{today.output}\n{today.error}")
    if wanted.must_fail and today.passed:
        raise ToolError("Today's code already prints the expected output, so the case does not show the task.")
    if today.error and not (base_error and base_error in squeeze(today.error)):
        raise ToolError(
            "The case ends in an error on today's code. Mend the case, or, if this is the fault in question, "
            f"put part of the message below in `base_error`.\n{today.output}\n{today.error}"
        )
    return _tried_on_base(run, case) if run.so_far.paths else tried


def _tried_at_start(run: RunContext, case: Case) -> TriedCase:
    prepared, seconds = prepared_of(case, run.suites), run.budget.seconds_left * _SHARE_OF_BUDGET
    try:
        with running_case(case, prepared, run.start, seconds, RunOptions()) as (ran, test_env):
            reference = test_env.run_sql(case.reference, _REFERENCE_SECONDS) if case.reference and ran.reach else None
    except SchemaError as error:  # The patch so far may have broken it.
        raise ToolError(f"The schema does not load. {error}") from error
    if reference is not None and (len(reference) != 1 or not reference[0].columns):
        raise ToolError(f"`reference` must be one query that runs. {reference[-1].error or '' if reference else ''}")
    return TriedCase(case, ran.observation, ran.traffic)


def _tried_on_base(run: RunContext, case: Case) -> TriedCase:
    prepared, seconds = prepared_of(case, run.suites), run.budget.seconds_left * _SHARE_OF_BUDGET
    with running_case(case, prepared, run.base, seconds, RunOptions()) as (ran, _):
        return TriedCase(case, ran.observation, ran.traffic)
