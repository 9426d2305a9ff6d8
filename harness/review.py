"""Runs the checks on a person's change. A model is involved only if its opinion is asked for."""

import functools
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from harness.checks.account import doubted
from harness.checks.context import CheckContext, CheckResult
from harness.checks.pieces import cut
from harness.checks.verification import Verification, read, verify
from harness.core.errors import QuerywrightError
from harness.core.ledger import Ledger
from harness.core.records import Progress, ReviewResult, ReviewStatus
from harness.core.rounds import Review, RoundInfo
from harness.core.secrets import Redactor
from harness.core.settings import Settings
from harness.core.text import clip, counted
from harness.core.trace import open_trace
from harness.core.verdict import NOT_ALL_EXAMINED, standing
from harness.model.client import LazyClient
from harness.options import AgentOptions, new_budget
from harness.project import SetupError
from harness.project.schemas import schema_paths
from harness.stages.attempt import reporter
from harness.stages.checkpoint import Checkpoint, Requirements
from harness.stages.context import RunContext
from harness.stages.lessons import lesson_entries
from harness.stages.prepare import policy_at, survey
from harness.stages.review import ReviewRequest, review
from harness.stages.task import Task
from harness.workspace.checkout import open_checkout
from harness.workspace.history import rewound

_SETUP = "setup"
_DESCRIPTION_CHARACTERS = 20_000


def review_change(
    project: Path,
    ref: str,
    on_progress: Callable[[Progress], None] | None = None,
    *,
    policy: str | None = None,
    opinion: bool = False,
    description: str = "",
    max_cost: float | None = None,
    run_id: str | None = None,
) -> ReviewResult:
    """Check the working tree, with its uncommitted changes, against where it parted from `ref`.

    The configuration and the lessons are those of the commit `policy`, or else the working tree's own. With `run_id`,
    a trace is kept.
    """
    settings, limits = Settings.load(), AgentOptions(max_cost=max_cost)
    state_folder = settings.state_dir if run_id else None
    with open_checkout(project) as now, open_trace(state_folder, Redactor.of(settings), on_progress, run_id) as trace:
        trace.write("start", kind="review", task=description, project=str(now.source), base=ref)
        checkout = rewound(now, ref)
        result = ReviewResult(status="clean", verdict=f"Nothing has changed since {ref}.")
        if checkout.base.id != now.base.id:
            rules = policy_at(now, policy) if policy else now.base
            found, task = survey(checkout, configured_by=rules), Task(clip(description, _DESCRIPTION_CHARACTERS))
            budget, model, head = new_budget(limits, found.config), LazyClient(settings, trace), now.base
            by_a_person = RoundInfo(approved=True)  # So the dependencies that the change names are installed.
            run = RunContext(
                task, found, settings, budget, trace, model, Checkpoint(head), head, head, rules, by_a_person
            )
            if opinion and len(description) > _DESCRIPTION_CHARACTERS:
                run.checkpoint.add_gaps(
                    f"The model read only {_DESCRIPTION_CHARACTERS:,} characters of the description."
                )
            result = _reviewed(run, opinion=opinion)
        trace.closing = result.model_dump(mode="json")
        return ReviewResult.model_validate(trace.redact.within(trace.closing))


def _reviewed(run: RunContext, *, opinion: bool) -> ReviewResult:
    change, report = run.so_far, reporter(run.trace)

    cut_once = functools.cache(lambda schema: cut(change, schema))

    def context(run: RunContext) -> CheckContext:
        # Preparing a project changes the pieces only if it drops a detected schema that does not load.
        projects = [prepared.project for prepared in run.projects] or run.survey.projects
        trees, deadline = (change.base, change.patched), time.monotonic() + run.budget.seconds_left
        schema = frozenset(path for project in projects for tree in trees for path in schema_paths(project, tree))
        return CheckContext(
            "", Ledger(), change, run.suites, deadline, installed=run.installed, known_pieces=cut_once(schema)
        )

    by_model = Review()
    if not opinion and all(piece.unrelated and piece.kind != "test" for piece in context(run).pieces):
        checked = read(context(run), report)  # There is nothing to run.
    else:
        try:
            with run.prepared() as ready:
                run.trace.progress("check", f"Checking {counted(len(change.paths), 'changed file')}")
                checked = verify(context(ready), None, report)
                by_model = _model_review(ready, checked) if opinion else by_model
        except SetupError as error:
            checked = read(unprepared := context(run), report)
            claims = doubted(unprepared.code, "The project could not be set up.", "Mend the setup first.")
            checked.add([replace(CheckResult.skipped(_SETUP, str(error)), claims=claims)], report)
    changes, findings = checked.account(), [*checked.findings, *by_model.findings]
    gaps = [*checked.gaps, *filter(None, [by_model.gap]), *run.gaps]
    status = standing(changes, findings, checked.checks).status
    return ReviewResult(
        status=status,
        verdict=_verdict(status, checked, by_model),
        gaps=list(dict.fromkeys(gaps)),
        checks=checked.checks,
        findings=findings,
        changes=changes,
        files=change.paths,
        model=run.model.name,
        usage=run.budget.usage(),
        cost_usd=round(run.budget.cost, 6),
    )


def _model_review(run: RunContext, checked: Verification) -> Review:
    """However the model fails, what was executed is still reported."""
    required = Requirements(Ledger(entries=lesson_entries(run.policy, run.checkpoint.add_gaps)))
    try:
        return review(run, required, run.budget, ReviewRequest(run.so_far, checked, reported=checked.findings)).review
    except QuerywrightError as error:
        return Review(gap=f"No model reviewed the diff. {error}")
    except KeyboardInterrupt:
        return Review(gap="No model reviewed the diff. The run was cancelled.")


def _verdict(status: ReviewStatus, checked: Verification, by_model: Review) -> str:
    if failed := next((check for check in checked.checks if check.name == _SETUP), None):
        return failed.detail
    if by_model.findings:
        executed, opinions = counted(len(checked.findings), "finding"), len(by_model.findings)
        return f"{executed} by the checks, and {opinions} in a model's opinion."
    if status == "findings":
        return f"{counted(len(checked.findings), 'finding')}. If you meant one, it is yours to accept."
    if skipped := next((check for check in checked.checks if check.outcome == "skipped"), None):
        return f"Nothing was found, but not everything ran ({skipped.name}): {skipped.detail}"
    if status == "incomplete":
        return NOT_ALL_EXAMINED
    return "Nothing was found by the checks below. That is evidence, not a proof."
