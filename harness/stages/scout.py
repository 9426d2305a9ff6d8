"""A read-only pass that turns the task into one concrete case, before any patch exists."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from harness.checks.case import TriedCase, running_case, workshop_of
from harness.checks.suite.layout import is_production
from harness.checks.suite.observe import Orders
from harness.core.budget import Tokens
from harness.core.errors import ToolError
from harness.core.ledger import quotes
from harness.core.records import Case
from harness.core.text import squeeze
from harness.model.client import ModelClient
from harness.model.transcript import Transcript
from harness.stages.conversation import Conversation, Unanswered, prompt
from harness.stages.overview import overview, reading
from harness.stages.run import Run
from harness.tools.engines import Engines
from harness.tools.sql import Probing
from harness.tools.toolbox import Toolbox

_SHARE_OF_BUDGET = 0.3
_MOST_STEPS = 20
_LEAST_STEPS = 4
_LEAST_SECONDS = 15
_REFERENCE_SECONDS = 10
_LEAST_TOKENS = Tokens(input=12_000, output=1_500)


@dataclass(frozen=True)
class Proposal:
    case: Case
    base_error: str


def scout(run: Run, model: ModelClient) -> TriedCase | None:
    budget = run.budget.portion(_SHARE_OF_BUDGET)
    budget.max_steps = min(budget.max_steps, _MOST_STEPS)
    if (
        budget.max_steps < _LEAST_STEPS
        or budget.max_seconds < _LEAST_SECONDS
        or budget.max_cost < model.cost_of(_LEAST_TOKENS)
    ):
        run.gaps.append("The scout was skipped because the budget is too small, so no independent case was run.")
        return None
    run.trace.progress("scout", "Looking for a concrete case")
    with reading(run, run.base) as reader:
        probing = Probing(run.workshops, lambda: run.base, budget)
        engines = Engines(run.workshops, lambda: run.base, budget, run.gaps.append)
        toolbox = Toolbox[Proposal]([reader.read_file, reader.search, probing.run_sql, *engines.tools, report_case])
        transcript = Transcript(
            prompt("scout", kind=run.ledger.kind), prompt("task", task=run.task.text), overview(run)
        )
        conversation = Conversation("scout", model, run.trace, budget, transcript, toolbox)
        try:
            tried = conversation.until_accepted(lambda proposal: _try_on_base(run, proposal), "report_case")
        except Unanswered as reason:
            run.gaps.append(f"The scout gave no usable case. {reason}")
            run.trace.progress("scout", "No usable case")
            return None
    run.trace.progress("scout", f"The case ran on the base: {tried.case.title}")
    return tried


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


def _try_on_base(run: Run, proposal: Proposal) -> TriedCase:
    case = proposal.case
    if not quotes(case.task_quote, run.task.text):
        raise ToolError("`task_quote` is not in the task.")
    if case.code_path not in run.base.files or not is_production(case.code_path):
        raise ToolError(f"`code_path` must be a production file of the repository, and {case.code_path} is not.")
    if not quotes(case.code_quote, run.base.text(case.code_path)):
        raise ToolError(f"`code_quote` is not in {case.code_path}.")
    workshop, seconds = workshop_of(case, run.suites), run.budget.seconds_left * _SHARE_OF_BUDGET
    with running_case(case, workshop, run.base, seconds, Orders()) as (ran, bench):
        before = ran.observation
        reference = bench.run_sql(case.reference, _REFERENCE_SECONDS) if case.reference and ran.reach else None
    if reference is not None and (len(reference) != 1 or not reference[0].columns):
        raise ToolError(f"`reference` must be one query that runs. {reference[-1].error or '' if reference else ''}")
    if run.ledger.kind in ("refactor", "speed"):
        if not before.passed:
            raise ToolError(f"Results must not change, yet today's code prints:\n{before.output}\n{before.error}")
    elif before.passed:
        raise ToolError("Today's code already prints the expected output, so the case does not show the task.")
    if before.error and not (proposal.base_error and proposal.base_error in squeeze(before.error)):
        raise ToolError(
            "The case ends in an error on today's code. Mend the case, or, if this is the fault in question, "
            f"put part of the message in `base_error`.\n{before.output}\n{before.error}"
        )
    return TriedCase(case, before)
