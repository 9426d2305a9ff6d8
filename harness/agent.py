"""The lifecycle of a run."""

import functools
from collections.abc import Mapping
from pathlib import Path

from harness.core.budget import Stop
from harness.core.errors import QuerywrightError
from harness.core.ledger import Ledger
from harness.core.records import AgentResult
from harness.core.secrets import Redactor
from harness.core.settings import Settings
from harness.core.trace import Trace, open_trace
from harness.model.client import ModelClient
from harness.options import AgentOptions, new_budget
from harness.stages.apply import apply
from harness.stages.attempt import Attempt, Draft, check
from harness.stages.dry_run import describe
from harness.stages.finalize import finalize, unstarted
from harness.stages.ledger import draw_up_ledger
from harness.stages.prepare import open_suites, scope_paths, survey
from harness.stages.repair import Repair
from harness.stages.rules import rules_in
from harness.stages.run import Brief, Run
from harness.stages.scout import scout
from harness.stages.select import select
from harness.stages.triage import checked_task, triage
from harness.stages.write import write
from harness.workspace.change import Change
from harness.workspace.checkout import Checkout, open_checkout
from harness.workspace.sandbox import Sandbox


class Agent:
    """Turns a task into a patch and a report. The model and the databases are set by environment variables."""

    def __init__(self, options: AgentOptions | None = None) -> None:
        self.options = options or AgentOptions()

    def run(self, task: str) -> AgentResult:
        """Raises `QuerywrightError` if the run cannot start. Any other ending is a result."""
        options, settings = self.options, Settings.load()
        brief = Brief(checked_task(task), None if options.dry_run else options.on_question)
        state_folder = settings.state_dir if options.record and not options.dry_run else None
        with (
            open_checkout(Path(options.project)) as checkout,
            open_trace(state_folder, Redactor.of(settings), options.on_progress) as trace,
        ):
            trace.write("start", task=brief.text, project=str(checkout.source), base=checkout.base.id)
            try:
                result = self._run(brief, checkout, settings, trace)
            except KeyboardInterrupt:
                result = unstarted(trace, "cancelled", "The run was cancelled.")
            if (
                options.apply
                and result.patch
                and result.stopped not in ("question", "cancelled")
                and not options.dry_run
            ):
                result = apply(result, checkout, settings.state_dir)
            trace.closing = result.model_dump(mode="json")
            return result

    def _run(self, task: Brief, checkout: Checkout, settings: Settings, trace: Trace) -> AgentResult:
        found, scope = survey(checkout), scope_paths(checkout.source, self.options.scope)
        triaged = triage(task, checkout.base, scope)
        ledger = Ledger(kind=self.options.kind, entries=rules_in(task.text, checkout.base))
        limits = new_budget(self.options, found.config)
        if self.options.dry_run:
            plan = list(describe(found, triaged, ledger, scope, limits, settings))
            return unstarted(trace, "cancelled", "A dry run: nothing was run or changed.", plan=plan)
        if triaged.question:
            return unstarted(trace, "question", "The task needs an answer.", question=triaged.question)

        connect = functools.cache(lambda: ModelClient(settings, trace))
        if not triaged.repair:
            connect()  # a missing key should not show only after a long preparation
        sandbox = Sandbox.required(settings)
        with open_suites(found, settings, sandbox, trace, limits.max_seconds) as suites:
            budget = new_budget(self.options, found.config)
            run = Run(task, checkout, found.config, scope, sandbox, suites, budget, trace, ledger)
            if triaged.repair and not (repaired := _repair(run, triaged.repair)).attempt.findings:
                return finalize(run, repaired)
            return _with_model(run, connect(), self.options.drafts)


def _repair(run: Run, repair: Repair) -> Draft:
    run.trace.progress("write", repair.description)
    change = Change(run.base, repair.tree)
    return Draft(Attempt(change, f"{repair.description}.", verification=check(run, change)), "submitted")


def _with_model(run: Run, model: ModelClient, count: int) -> AgentResult:
    drafts: list[Draft] = []
    try:
        run.ledger = draw_up_ledger(run, model)
        run.case = scout(run, model)
        for left in range(count, 0, -1):
            drafts.append(write(run, model, run.budget.portion(1 / left)))
            if drafts[-1].stopped in ("question", "cancelled", "model_error"):
                break
    except Stop as stop:
        drafts.append(Draft(Attempt(Change(run.base, run.base)), stop.reason, [str(stop)]))
    except KeyboardInterrupt:
        drafts.append(Draft(Attempt(Change(run.base, run.base)), "cancelled"))
    run.gaps += model.gaps
    chosen, alternatives = select(run, drafts)
    return finalize(run, chosen, alternatives, model.name)


def agent_main(request: Mapping[str, object]) -> str:
    """The patch for `request["problem_statement"]` in the current directory, which is left as it is."""
    task = request.get("problem_statement")
    if not isinstance(task, str):
        raise QuerywrightError("The request has no task. Give its text as `problem_statement`.")
    return Agent().run(task).patch
