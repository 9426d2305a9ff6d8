"""The writer's loop: edit, run, submit, and mend what is held, while the budget lasts."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace

from harness.checks.context import CheckContext
from harness.checks.runs import replay_engine
from harness.core.budget import Budget, Stop
from harness.core.errors import QuerywrightError, ToolError
from harness.core.records import Question, Stopped
from harness.core.text import one_line
from harness.model.transcript import ToolSpec, Transcript
from harness.stages.attempt import Candidate, check_context, unchecked
from harness.stages.background import small_files
from harness.stages.checkpoint import Requirements
from harness.stages.context import RunContext
from harness.stages.conversation import prompt
from harness.stages.handover import Handover
from harness.stages.inspection import SANDBOX_ROOT, database_tools
from harness.stages.recall import code_of_task, conventions, past_work
from harness.stages.repetition import LoopDetector
from harness.stages.rules import may_add_tests
from harness.stages.select import best_draft, best_state
from harness.stages.submission import Submission, SubmissionHandler
from harness.stages.task import MOST_QUESTIONS
from harness.tools.editing import EditTools
from harness.tools.index import IndexTool
from harness.tools.reading import ReadTools
from harness.tools.replay import ReplayTool
from harness.tools.shell import Shell
from harness.tools.toolbox import FAILED, Toolbox, answer_spec, function_spec
from harness.workspace.change import Change
from harness.workspace.files import Folder
from harness.workspace.tree import Tree
from harness.workspace.working_copy import Snapshot, WorkingCopy, open_working_copy

# The rest of the budget is kept for the last checks and the review.
_WRITERS_SHARE = 0.88
_STEPS_THAT_ALLOW_A_RESERVE = 8
_SUITE_RUNS_TO_RESERVE = 4
_MOST_RESERVED_TIME = 0.4
_TURNS_BETWEEN_REMINDERS = 5
_READING_TOOLS = (
    "read_file search find_code run_sql compare_queries rehearse_migration race_transactions replay_change".split()
)


def write(run: RunContext, required: Requirements, read: Handover, count: int = 1) -> Candidate:
    """The best of that many independent drafts, which share the budget."""
    drafts: list[Candidate] = []
    for left in range(count, 0, -1):
        run.trace.progress("write", "Writing the change")
        with open_working_copy(run.start, run.scope) as copy:
            drafts.append(_Writer(run, required, read, run.budget.portion(1 / left), copy).write())
            best = max((draft.attempt for draft in drafts), key=lambda attempt: attempt.rank)
            run.checkpoint.keep_patch(Snapshot(best.change.patched, best.left_out))
        if drafts[-1].stopped in ("question", "cancelled", "model_error"):
            break
    return best_draft(run, drafts)


def writer_tools(run: RunContext) -> list[ToolSpec]:
    """What `_Writer._tools` will offer. The scout lists them too, so that the writer finds its reading cached."""
    functions: list[Callable[..., str]] = [
        ReadTools.read_file, ReadTools.search, IndexTool.find_code, EditTools.edit_file, EditTools.create_file,
        EditTools.move_file, EditTools.delete_file, Shell.run_command, Shell.poll_command,
        *database_tools(run, lambda: run.start, run.budget), _Writer.ask,
        *([ReplayTool.replay_change] if any(map(replay_engine, run.suites)) else []),
    ]  # fmt: skip
    return [*map(function_spec, functions), answer_spec(Submission, without=() if run.to_answer else ["replies"])]


def _opening(run: RunContext, required: Requirements, read: Handover) -> Transcript:
    code, ledger = code_of_task(run, required.cases, read.files), required.ledger
    role = prompt(
        "write_brief",
        run=run,
        task=run.task,
        required=required,
        ledger=ledger,
        may_add_tests=may_add_tests(run, ledger),
        conventions=conventions(run.policy, code, run.checkpoint.add_gaps),
        past=past_work(run, required.cases, code),
    )
    if read.turns:
        return read.opening(run, role)
    sure_to_open = code if run.so_far.paths or ledger.kinds == ["test"] else [c.code_path for c in required.cases]
    return read.opening(run, role, small_files(run, sure_to_open))


class _Writer:
    def __init__(
        self, run: RunContext, required: Requirements, read: Handover, budget: Budget, copy: WorkingCopy
    ) -> None:
        self._run = run
        self._required = required
        self._copy = copy
        self._budget = budget.portion(_WRITERS_SHARE)
        self._budget.max_steps = budget.steps_left - (budget.steps_left >= _STEPS_THAT_ALLOW_A_RESERVE)
        self._shell = Shell(run.projects, copy, self._tree, self._budget, run.survey.config.limits.command_seconds)
        toolbox = Toolbox(self._tools(), Submission, read.tools or writer_tools(run))
        self._conversation = run.conversation("write", self._budget, _opening(run, required, read), toolbox)
        self._submissions = SubmissionHandler(run, required, budget)
        self._loops = LoopDetector()
        self._states = [Snapshot(run.start)]
        self._question: Question | None = None
        self._next_reminder = 0
        self._warned = False

    def write(self) -> Candidate:
        try:
            with closing(self._shell):
                while not self._take_turn():
                    self._comment_on_turn()
            return self._best([], "submitted")
        except Stop as stop:
            self._run.checkpoint.keep_patch(self._states[-1])  # The checks that follow may be cancelled.
            self._run.trace.progress("write", f"Stopped: {stop}")
            if stop.reason == "question":
                self._run.checkpoint.keep_patch(self._snapshot())
                return unchecked(self._run, "question", question=self._question)
            if self._submissions.passed_with_advice:  # Running out while following advice must not cost the verdict.
                return self._best([], "submitted")
            draft = self._best([*self._states, self._final_snapshot()], stop.reason)
            return replace(draft, gaps=[f"The writer did not finish. {stop}", *draft.gaps])
        except KeyboardInterrupt:
            self._run.checkpoint.keep_patch(self._snapshot())
            return unchecked(self._run, "cancelled")

    def _best(self, states: list[Snapshot], stopped: Stopped) -> Candidate:
        return best_state(self._run, self._required, self._submissions.attempts, states, stopped)

    def ask(self, question: str, options: list[str] | None = None) -> str:
        """A last resort, which may end the run: ask the task's author which of several results they want."""
        if self._run.task.questions >= MOST_QUESTIONS:
            raise ToolError("No questions are left. Take the most likely reading, and name it in your summary.")
        if not question.strip():
            raise ToolError("`question` is empty.")
        self._question = Question(text=one_line(question, 1000), options=[one_line(o) for o in (options or [])[:6]])
        if answer := self._run.task.ask(self._question):
            self._question = None
            return f"Answer: {answer}"
        raise Stop("question", "The model has a question.")

    def _tools(self) -> list[Callable[..., str]]:
        folder = Folder(self._copy.root, SANDBOX_ROOT)
        reading, editing = ReadTools(folder, self._run.sandbox), EditTools(self._copy, folder)
        replay = ReplayTool(self._check_context, self._required.case, self._budget)
        return [
            reading.read_file, reading.search, IndexTool(self._tree, self._run.cache).find_code, editing.edit_file,
            editing.create_file, editing.move_file, editing.delete_file, self._shell.run_command,
            self._shell.poll_command, *database_tools(self._run, self._tree, self._budget), self.ask,
            *([replay.replay_change] if any(map(replay_engine, self._run.suites)) else []),
        ]  # fmt: skip

    def _check_context(self, seconds: float) -> CheckContext:
        change = Change(self._run.base, self._final_snapshot().tree)
        return check_context(self._run, self._required, change, seconds)

    def _take_turn(self) -> bool:
        """Whether the draft has ended."""
        self._budget.reserved_seconds = self._seconds_for_last_checks()
        if not (submission := self._conversation.step()):
            return False
        self._shell.stop_background("you submitted")
        try:
            hold = self._submissions.handle(submission, self._final_snapshot())
        except ToolError as error:
            hold = f"{FAILED}{error}"
        self._conversation.respond(hold or "The draft is final.")
        return hold is None

    def _seconds_for_last_checks(self) -> float:
        """The time to keep for checking the last edits. A state that is checked already needs none."""
        if any(attempt.change.patched.id == self._states[-1].tree.id for attempt in self._submissions.attempts):
            return 0.0
        suites = sum(suite.expected_seconds for suite in self._run.suites)
        return min(suites * _SUITE_RUNS_TO_RESERVE, self._budget.max_seconds * _MOST_RESERVED_TIME)

    def _comment_on_turn(self) -> None:
        conversation, turn = self._conversation, self._conversation.last_turn
        may_have_edited = any(call.name not in _READING_TOOLS for call in turn.reply.calls)
        if may_have_edited and (snapshot := self._snapshot()).tree.id != self._states[-1].tree.id:
            self._states.append(snapshot)
            is_checked = any(call.name == "submit" for call in turn.reply.calls)
            if self._required.ledger.entries and len(self._budget.calls) >= self._next_reminder and not is_checked:
                self._next_reminder = len(self._budget.calls) + _TURNS_BETWEEN_REMINDERS
                conversation.tell(f"Check your edits against the constraints:\n{self._required.ledger.numbered()}")
        if warning := self._loops.observe(turn, self._states[-1].tree.id):
            conversation.tell(warning)
        if not self._warned and self._budget.nearly_spent:
            self._warned = True
            conversation.tell("Your budget is nearly used up. Finish the change and submit.")

    def _snapshot(self) -> Snapshot:
        return self._copy.snapshot({path for suite in self._run.suites for path in suite.litter})

    def _final_snapshot(self) -> Snapshot:
        """Waits for the base's test run, which shows which files the tests themselves leave behind."""
        if self._snapshot().tree.id != self._run.start.id:
            for suite in self._run.suites:
                with suppress(QuerywrightError):  # The checks will report it.
                    suite.baseline()
        return self._snapshot()

    def _tree(self) -> Tree:
        return self._snapshot().tree
