"""One round of work on a patch that outlives the run. The caller keeps the memory and talks to the people."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from harness.agent import cut_short, first_round
from harness.checks.dependencies import is_manifest
from harness.core.budget import Stop
from harness.core.records import AgentResult, Progress
from harness.core.rounds import ChangeInput, ChangeOutput, NoteReply
from harness.core.secrets import Redactor
from harness.core.settings import Settings
from harness.core.trace import Trace, open_trace
from harness.model.client import LazyClient
from harness.options import AgentOptions, new_budget
from harness.stages.attempt import Candidate
from harness.stages.checkpoint import Checkpoint, Requirements
from harness.stages.context import RunContext
from harness.stages.feedback import ASKS_FOR_CHANGE, Feedback, read_feedback
from harness.stages.finalize import finalize, unstarted
from harness.stages.handover import Handover
from harness.stages.ledger import known_requirements
from harness.stages.lessons import learn
from harness.stages.memory import check_again, remember
from harness.stages.prepare import policy_at, survey
from harness.stages.scout import resume_cases, scout_feedback
from harness.stages.task import Task
from harness.stages.write import write
from harness.workspace.checkout import Checkout, open_checkout, set_head
from harness.workspace.history import tree_at
from harness.workspace.scratch import scratch_folder


def work(given: ChangeInput, on_progress: Callable[[Progress], None] | None = None) -> ChangeOutput:
    """Raises `QuerywrightError` if the round cannot start. Any other ending is a `ChangeOutput`."""
    settings = Settings.load()
    with open_trace(settings.state_dir, Redactor.of(settings), on_progress, given.run_id) as trace:
        trace.write("start", kind=given.kind, task=given.task, project=str(given.folder), base=given.base)
        run: RunContext | None = None
        try:
            with _open_run(given, settings, trace) as run:
                done = _concluded(run, _carry_out(run, given))
        except KeyboardInterrupt:
            cancelled = unstarted(trace, "cancelled", "The run was cancelled.")
            done = ChangeOutput(result=_with_spending(cancelled, run), memory=given.memory)
        # A repeated report shows the usage of the run that wrote the patch. The trace gets this run's own.
        trace.closing = _with_spending(done.result, run).model_dump(mode="json")
        if done.only_replied:
            trace.closing["status"] = "answered"
        return done


def _with_spending(result: AgentResult, run: RunContext | None) -> AgentResult:
    if not run:
        return result
    spent = {"cost_usd": round(run.budget.cost, 6), "usage": run.budget.usage(), "model": run.model.name}
    return result.model_copy(update=spent)


@contextmanager
def _open_run(given: ChangeInput, settings: Settings, trace: Trace) -> Iterator[RunContext]:
    task = Task.of_round(given.task, given)
    limits = AgentOptions(max_cost=given.max_cost, max_seconds=given.max_seconds, max_steps=given.max_steps)
    with open_checkout(given.folder) as now, scratch_folder() as source:
        base, policy = tree_at(now, given.base), policy_at(now, given.policy)
        set_head(base)
        # An environment and a database's address are looked for in the source, so no patch may be in it.
        base.write_to(source)
        found = survey(Checkout(source, base, build_products=[]), configured_by=policy)
        budget, published = new_budget(limits, found.config), tree_at(now, "HEAD")
        if any(each.kind == "conflict" and is_manifest(each.name) for each in given.troubles):
            given = given.model_copy(update={"approved": False})  # Nothing can be installed from a file with markers.
        model, checkpoint = LazyClient(settings, trace), Checkpoint(now.base, given.memory)
        yield RunContext(task, found, settings, budget, trace, model, checkpoint, now.base, published, policy, given)


def _carry_out(run: RunContext, given: ChangeInput) -> Candidate | None:
    required = run.checkpoint.keep(known_requirements(run, given.kind))
    if not given.only_check:
        # A round that left no memory delivered no lesson either.
        notes = given.notes if given.memory else [*given.earlier, *given.notes]
        run = _with_lessons(run, [note.text for note in notes if note.is_lesson])
    try:
        return _later_round(run, required) if given.memory or given.only_check else first_round(run, required)
    except (Stop, KeyboardInterrupt) as cause:
        return cut_short(run, cause)


def _with_lessons(run: RunContext, lessons: Iterable[str]) -> RunContext:
    """The context in which editing starts from a lessons file that has these too."""
    added, tree = learn(run, lessons)
    run.checkpoint.keep_lessons(added, tree)
    return replace(run, start=tree)


def _later_round(run: RunContext, required: Requirements) -> Candidate | None:
    """None if the notes ask for no change."""
    checkpoint, only_check = run.checkpoint, run.round.only_check
    if not only_check:
        run.set_up()  # A failed setup should show before a model is paid.
    feedback = Feedback(required) if only_check else read_feedback(run, required)
    required = checkpoint.keep(feedback.required)
    checkpoint.keep_replies(feedback.replies)
    run = _with_lessons(run, feedback.lessons)
    needs_writer = feedback.asks in ASKS_FOR_CHANGE or (
        bool(run.round.unfinished or run.round.troubles) and not only_check
    )
    if not (needs_writer or checkpoint.lessons or only_check):
        return None
    with run.prepared() as run:
        required, read = scout_feedback(run, required) if feedback.asks == "results" else (required, Handover())
        checkpoint.keep(required)
        required = resume_cases(run, required)
        return write(run, required, read) if needs_writer else check_again(run, required)


def _concluded(run: RunContext, candidate: Candidate | None) -> ChangeOutput:
    if candidate:
        run.checkpoint.add_gaps(*run.task.gaps)
        result = finalize(run, candidate)
    else:
        replied = unstarted(run.trace, "submitted", "The notes ask for no change.")
        gaps = list(map(run.trace.redact, run.checkpoint.gaps))
        result = _with_spending(replied.model_copy(update={"gaps": gaps}), run)
    return ChangeOutput(
        result=result,
        memory=remember(run, candidate, result) if run.checkpoint.is_resumable else None,
        replies=_replies(run, candidate),
        lessons=[run.trace.redact(lesson) for lesson in run.checkpoint.lessons],
        only_replied=candidate is None,
    )


def _replies(run: RunContext, candidate: Candidate | None) -> list[NoteReply]:
    """One for each note that has an answer. The writer's summary answers a note that the writer did not."""
    texts = dict(run.checkpoint.replies)
    if candidate:
        texts = {note: candidate.attempt.summary if text is None else text for note, text in texts.items()}
        texts |= {reply.note: reply.text for reply in candidate.attempt.replies}
    answered = ((note, texts.get(note)) for note in run.to_answer)
    return [NoteReply(note=note, text=run.trace.redact(text)) for note, text in answered if text is not None]
