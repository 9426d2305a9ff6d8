"""Runs the checks on a person's change. A model is involved only if its opinion is asked for."""

import functools
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from harness.accept import remember_review
from harness.checks.account import doubted
from harness.checks.context import CheckContext, CheckResult
from harness.checks.deciding import Switches, decisions_added_by
from harness.checks.pieces import cut, is_only_read_by_people
from harness.checks.review_result import SETUP, review_result
from harness.checks.verification import Verification, read, verify
from harness.core.decisions import DECISIONS_FOLDER, Decision, is_decision_file
from harness.core.errors import QuerywrightError
from harness.core.kinds import ALL_THAT_FAILS, FailOn
from harness.core.ledger import Ledger
from harness.core.package_settings import has_package_login
from harness.core.records import Progress, ReviewResult
from harness.core.rounds import Review, RoundInfo
from harness.core.secrets import Redactor
from harness.core.settings import Settings
from harness.core.text import clip, counted
from harness.core.trace import open_trace
from harness.model.client import LazyClient
from harness.options import AgentOptions, new_budget
from harness.project import Config, SetupError
from harness.project.config import FILE_NAME as CONFIG_FILE
from harness.project.config import config_in
from harness.project.schemas import schema_paths
from harness.stages.approval import matching
from harness.stages.attempt import reporter
from harness.stages.checkpoint import Checkpoint, Requirements
from harness.stages.context import RunContext
from harness.stages.lessons import lesson_entries
from harness.stages.prepare import policy_at, survey
from harness.stages.review import ReviewRequest, review
from harness.stages.task import Task
from harness.workspace.change import Change
from harness.workspace.checkout import Checkout, open_checkout
from harness.workspace.history import rewound, tree_at
from harness.workspace.scratch import scratch_folder

_DESCRIPTION_CHARACTERS = 20_000
_FILED_BY_A_FORK = f"A fork's files in {DECISIONS_FOLDER} accept nothing. Only a writer's comment does."
_DECIDING_KEYS = ("fail_on", "ignore_paths", "ignore_kinds")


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
    fail_on: Sequence[FailOn] | None = None,
    decisions: Sequence[Decision] = (),
    is_from_fork: bool = False,
    not_reviewed: Path | None = None,
) -> ReviewResult:
    """Check the working tree, with its uncommitted changes, against where it parted from `ref`.

    The configuration and the lessons are those of the commit `policy`, or else the working tree's own. What fails and
    what is switched off is never the change's to say. `decisions` count besides those in the change's files.
    `not_reviewed` is a file that the caller writes its report to. With `run_id`, a trace is kept.
    """
    with ExitStack() as stack:
        settings, limits = Settings.load(), AgentOptions(max_cost=max_cost)
        state_folder = settings.state_dir if run_id else None
        now = stack.enter_context(open_checkout(project))
        trace = stack.enter_context(open_trace(state_folder, Redactor.of(settings), on_progress, run_id))
        trace.write("start", kind="review", task=description, project=str(now.source), base=ref)
        if is_from_fork:
            settings = _for_a_fork(settings, stack.enter_context(scratch_folder()))
            opinion, policy = False, policy or ref
        checkout = rewound(now, ref)
        whole = Change(checkout.base, now.base)
        filed = list(filter(is_decision_file, whole.added))
        result = ReviewResult(status="clean", verdict=f"Nothing has changed since {ref}.")
        if whole.paths:
            # Without these files the checks meet the same tree before and after a decision.
            own = [path for path in whole.added if not_reviewed and now.source / path == not_reviewed.resolve()]
            head = now.base.with_entries(dict.fromkeys([*filed, *own])) if filed or own else now.base
            rules = policy_at(now, policy) if policy else head
            found = survey(checkout, rules, detect=opinion or not all(map(is_only_read_by_people, whole.paths)))
            task = Task(clip(description, _DESCRIPTION_CHARACTERS))
            budget, model, checkpoint = new_budget(limits, found.config), LazyClient(settings, trace), Checkpoint(head)
            by_a_person = RoundInfo(approved=True)  # So the dependencies that the change names are installed.
            run = RunContext(task, found, settings, budget, trace, model, checkpoint, head, head, rules, by_a_person)
            if opinion and len(description) > _DESCRIPTION_CHARACTERS:
                checkpoint.add_gaps(f"The model read only {_DESCRIPTION_CHARACTERS:,} characters of the description.")
            if not is_from_fork:
                decisions = [*decisions_added_by(whole, checkpoint.add_gaps), *decisions]
            elif filed:
                checkpoint.add_gaps(_FILED_BY_A_FORK)
            target = found.config if policy else _targets_config(now, ref, found.config, checkpoint.add_gaps)
            switches = Switches(target.ignore_kinds, matching(whole, whole.paths, target.ignore_paths))
            checked, by_model = _examined(run, opinion=opinion, is_from_fork=is_from_fork)
            result = _with_the_runs_facts(review_result(checked, by_model, decisions, switches), run)
            fail_on = target.fail_on if fail_on is None else fail_on
        result = result.model_copy(update={"fail_on": list(ALL_THAT_FAILS if fail_on is None else fail_on)})
        trace.closing = result.model_dump(mode="json")
        result = ReviewResult.model_validate(trace.redact.within(trace.closing))
        if not policy:  # With one, the folder is a round's own clone, in which nobody accepts anything.
            remember_review(now.source, result, filed, settings)
        return result


def _for_a_fork(settings: Settings, cache: Path) -> Settings:
    """A stranger's code meets no model and no supplied server, and what it builds is thrown away."""
    withheld = dict.fromkeys(("api_key", "model", "postgres_url", "clickhouse_url"))
    return settings.model_copy(update={**withheld, "cache_dir": cache, "environments": [], "setup_hosts": []})


def _require_fit_for_a_fork(settings: Settings) -> None:
    """Even the base's packages are as private as the login that fetches them, and the fork's code could read them."""
    if settings.sandbox == "off":
        raise SetupError("A fork's code is not run without the sandbox.")
    if has_package_login(settings.conda_channel.get_secret_value()):
        raise SetupError("A fork's code is not run here, since a package index, mirror or proxy has a login.")


def _targets_config(now: Checkout, ref: str, own: Config, add_gap: Callable[[str], None]) -> Config:
    try:
        target = config_in(tree_at(now, ref, lambda path: path == CONFIG_FILE).read(CONFIG_FILE))
    except QuerywrightError as error:  # The change may be what mends it.
        add_gap(f"Nothing is switched off, since the configuration of {ref} cannot be read. {error}")
        return Config()
    for key in _DECIDING_KEYS:
        if key in own.model_fields_set and getattr(own, key) != getattr(target, key):
            add_gap(f"`{key}` is taken from {CONFIG_FILE} in {ref}. The value here counts once it is merged.")
    return target


def _examined(run: RunContext, *, opinion: bool, is_from_fork: bool) -> tuple[Verification, Review]:
    change, report = run.so_far, reporter(run.trace)

    cut_once = functools.cache(lambda schema: cut(change, schema))

    def context(run: RunContext) -> CheckContext:
        # Preparing a project changes the pieces only if it drops a detected schema that does not load.
        projects = [prepared.project for prepared in run.projects] or run.survey.projects
        trees, deadline = (change.base, change.patched), time.monotonic() + run.budget.seconds_left
        found = (schema_paths(project, tree, among=change.paths) for project in projects for tree in trees)
        schema = frozenset(path for paths in found for path in paths)
        return CheckContext(
            "", Ledger(), change, run.suites, deadline, installed=run.installed, known_pieces=cut_once(schema)
        )

    if not opinion and all(piece.unrelated and piece.kind != "test" for piece in context(run).pieces):
        return read(context(run), report), Review()  # There is nothing to run.
    try:
        if is_from_fork:
            _require_fit_for_a_fork(run.settings)
        with run.prepared() as ready:
            run.trace.progress("check", f"Checking {counted(len(change.paths), 'changed file')}")
            checked = verify(context(ready), None, report)
            return checked, _model_review(ready, checked) if opinion else Review()
    except SetupError as error:
        checked = read(unprepared := context(run), report)
        claims = doubted(unprepared.code, "The project could not be set up.", "Mend the setup first.")
        checked.add([replace(CheckResult.skipped(SETUP, str(error)), claims=claims)], report)
        return checked, Review()


def _with_the_runs_facts(result: ReviewResult, run: RunContext) -> ReviewResult:
    facts = {"files": run.so_far.paths, "model": run.model.name, "usage": run.budget.usage()}
    gaps = list(dict.fromkeys([*result.gaps, *run.gaps]))
    return result.model_copy(update={**facts, "gaps": gaps, "cost_usd": round(run.budget.cost, 6)})


def _model_review(run: RunContext, checked: Verification) -> Review:
    """However the model fails, what was executed is still reported."""
    required = Requirements(Ledger(entries=lesson_entries(run.policy, run.checkpoint.add_gaps)))
    try:
        return review(run, required, run.budget, ReviewRequest(run.so_far, checked, reported=checked.findings)).review
    except QuerywrightError as error:
        return Review(gap=f"No model reviewed the diff. {error}")
    except KeyboardInterrupt:
        return Review(gap="No model reviewed the diff. The run was cancelled.")
