"""The lifecycle of a run."""

from collections.abc import Mapping
from pathlib import Path

from harness.core.budget import Stop
from harness.core.errors import QuerywrightError
from harness.core.records import AgentResult
from harness.core.secrets import Redactor
from harness.core.settings import Settings
from harness.core.trace import Trace, open_trace
from harness.model.client import LazyClient
from harness.options import AgentOptions, new_budget
from harness.stages.apply import apply
from harness.stages.attempt import Candidate, unchecked
from harness.stages.checkpoint import Checkpoint, Requirements
from harness.stages.context import RunContext
from harness.stages.dry_run import describe
from harness.stages.finalize import finalize, unstarted
from harness.stages.ledger import draw_up_ledger, known_requirements
from harness.stages.prepare import scope_paths, survey
from harness.stages.task import Task, checked_task
from harness.stages.triage import repaired, triage
from harness.workspace.checkout import Checkout, open_checkout


def first_round(run: RunContext, required: Requirements, drafts: int = 1) -> Candidate:
    triaged = triage(run, required.ledger)
    if triaged.question:
        return unchecked(run, "question", question=triaged.question)
    if not triaged.repair:
        run.model.connect()  # a missing key should not show only after a long preparation
    with run.prepared() as run:
        if triaged.repair and (candidate := repaired(run, required, triaged.repair)):
            run.checkpoint.keep(required, complete=True)
            return candidate
        required = run.checkpoint.keep(draw_up_ledger(run, required))
        # Neither the first request nor a run that ends before it should wait for the tools and the index.
        from harness.stages.scout import scout_task
        from harness.stages.write import write

        required, read = scout_task(run, required)
        run.checkpoint.keep(required, complete=True)
        return write(run, required, read, drafts)


def cut_short(run: RunContext, cause: Stop | KeyboardInterrupt) -> Candidate:
    """What a run delivers if it is stopped outside the writer's loop."""
    return unchecked(run, cause.reason, str(cause)) if isinstance(cause, Stop) else unchecked(run, "cancelled")


class Agent:
    """Turns a task into a patch and a report. The model and the databases are set by environment variables."""

    def __init__(self, options: AgentOptions | None = None) -> None:
        self.options = options or AgentOptions()

    def run(self, task: str) -> AgentResult:
        """Raises `QuerywrightError` if the run cannot start. Any other ending is a result."""
        options, settings = self.options, Settings.load()
        given = Task(checked_task(task), None if options.dry_run else options.on_question)
        state_folder = settings.state_dir if options.record and not options.dry_run else None
        with (
            open_checkout(Path(options.project)) as checkout,
            open_trace(state_folder, Redactor.of(settings), options.on_progress) as trace,
        ):
            trace.write(
                "start", kind=options.kind, task=given.text, project=str(checkout.source), base=checkout.base.id
            )
            try:
                result = self._run(given, checkout, settings, trace)
            except KeyboardInterrupt:
                result = unstarted(trace, "cancelled", "The run was cancelled.")
            if options.apply and result.patch and result.stopped not in ("question", "cancelled"):
                result = apply(result, checkout, settings.state_dir, options.on_approval)
            trace.closing = result.model_dump(mode="json")
            return result

    def _run(self, task: Task, checkout: Checkout, settings: Settings, trace: Trace) -> AgentResult:
        options, found, base = self.options, survey(checkout), checkout.base
        budget, scope = new_budget(options, found.config), scope_paths(checkout.source, options.scope)
        model, checkpoint = LazyClient(settings, trace), Checkpoint(base)
        run = RunContext(task, found, settings, budget, trace, model, checkpoint, base, base, base, scope=scope)
        required = checkpoint.keep(known_requirements(run, options.kind))
        if options.dry_run:
            plan = list(describe(run, required.ledger))
            return unstarted(trace, "cancelled", "A dry run: nothing was run or changed.", plan=plan)
        try:
            candidate = first_round(run, required, options.drafts)
        except (Stop, KeyboardInterrupt) as cause:
            candidate = cut_short(run, cause)
        return finalize(run, candidate)


def agent_main(request: Mapping[str, object]) -> str:
    """The patch for `request["problem_statement"]` in the current directory, which is left as it is."""
    task = request.get("problem_statement")
    if not isinstance(task, str):
        raise QuerywrightError("The request has no task. Give its text as `problem_statement`.")
    return Agent().run(task).patch
