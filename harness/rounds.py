"""One round of work on a patch that outlives the run. The caller keeps the memory and talks to the people."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from harness.agent import cut_short, first_round
from harness.core.budget import Stop
from harness.core.records import AgentResult, Progress
from harness.core.rounds import ChangeInput, ChangeOutput, NoteReply
from harness.core.secrets import Redactor
from harness.core.settings import Settings
from harness.core.trace import Trace, open_trace
from harness.options import AgentOptions, new_budget
from harness.stages.attempt import Candidate
from harness.stages.feedback import ASKS_FOR_CHANGE, read_feedback
from harness.stages.finalize import finalize, unstarted
from harness.stages.ledger import open_ledger
from harness.stages.lessons import learn
from harness.stages.memory import check_again, remember, restore
from harness.stages.prepare import policy_at, survey
from harness.stages.run import Run
from harness.stages.scout import resume_cases, scout_feedback
from harness.stages.task import Task
from harness.stages.write import write
from harness.workspace.checkout import Checkout, open_checkout, set_head
from harness.workspace.history import tree_at
from harness.workspace.scratch import scratch_folder


def work(order: ChangeInput, on_progress: Callable[[Progress], None] | None = None) -> ChangeOutput:
    """Raises `QuerywrightError` if the round cannot start. Any other ending is a `ChangeOutput`."""
    settings = Settings.load()
    with open_trace(settings.state_dir, Redactor.of(settings), on_progress, order.run_id) as trace:
        trace.write("start", kind=order.kind, task=order.task, project=str(order.folder), base=order.base)
        run: Run | None = None
        try:
            with _open_run(order, settings, trace) as run:
                done = _concluded(run, _carry_out(run, order))
        except KeyboardInterrupt:
            cancelled = unstarted(trace, "cancelled", "The run was cancelled.")
            done = ChangeOutput(result=_with_spending(cancelled, run), memory=order.memory)
        # A report that is given again repeats the usage of the run that wrote the patch. The record must not.
        trace.closing = _with_spending(done.result, run).model_dump(mode="json")
        if done.only_replied:
            trace.closing["status"] = "answered"
        return done


def _with_spending(result: AgentResult, run: Run | None) -> AgentResult:
    if not run:
        return result
    spent = {"cost_usd": round(run.budget.cost, 6), "usage": run.budget.usage(), "model": run.model_name}
    return result.model_copy(update=spent)


@contextmanager
def _open_run(order: ChangeInput, settings: Settings, trace: Trace) -> Iterator[Run]:
    task = Task.of_round(order.task, order)
    limits = AgentOptions(max_cost=order.max_cost, max_seconds=order.max_seconds, max_steps=order.max_steps)
    with open_checkout(order.folder) as now, scratch_folder() as source:
        base, policy = tree_at(now, order.base), policy_at(now, order.policy)
        set_head(base)
        # An environment and a database's address are looked for in the source, so no patch may be in it.
        base.write_to(source)
        found = survey(Checkout(source, base, build_products=[]), configured_by=policy)
        budget, published = new_budget(limits, found.config), tree_at(now, "HEAD")
        run = Run(task, found, settings, budget, trace, now.base, published, policy, situation=order)
        restore(run)
        open_ledger(run, order.kind)
        yield run


def _carry_out(run: Run, order: ChangeInput) -> Candidate | None:
    if not order.only_check:
        # A round that left no memory delivered no lesson either.
        notes = order.notes if order.memory else [*order.earlier, *order.notes]
        learn(run, [note.text for note in notes if note.is_lesson])
    try:
        return _later_round(run) if order.memory or order.only_check else first_round(run)
    except (Stop, KeyboardInterrupt) as cause:
        return cut_short(run, cause)


def _later_round(run: Run) -> Candidate | None:
    """None if the notes ask for no change."""
    if not run.situation.only_check:
        run.set_up()  # A failed setup should show before a model is paid.
    asks = "nothing" if run.situation.only_check else read_feedback(run)
    needs_writer = asks in ASKS_FOR_CHANGE or (run.situation.unfinished and not run.situation.only_check)
    if not (needs_writer or run.lessons or run.situation.only_check):
        return None
    with run.prepared():
        if asks == "results":
            scout_feedback(run)
        resume_cases(run)
        return write(run) if needs_writer else check_again(run)


def _concluded(run: Run, draft: Candidate | None) -> ChangeOutput:
    if draft:
        run.gaps += run.task.gaps
        result = finalize(run, draft)
    else:
        replied = unstarted(run.trace, "submitted", "The notes ask for no change.")
        result = _with_spending(replied.model_copy(update={"gaps": list(map(run.trace.redact, run.gaps))}), run)
    return ChangeOutput(
        result=result,
        memory=remember(run, draft, result) if run.has_ledger else None,
        replies=_replies(run, draft),
        lessons=[run.trace.redact(lesson) for lesson in run.lessons],
        only_replied=draft is None,
    )


def _replies(run: Run, draft: Candidate | None) -> list[NoteReply]:
    """The last word on each note. One that was for the writer and got none is answered by the summary."""
    texts = {note.id: draft.attempt.summary for note in run.for_writer} if draft else {}
    texts |= {reply.note: reply.text for reply in (*run.replies, *(draft.attempt.replies if draft else ()))}
    return [
        NoteReply(note=note.id, text=run.trace.redact(texts[note.id])) for note in run.task.notes if note.id in texts
    ]
