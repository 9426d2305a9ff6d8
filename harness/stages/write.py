"""The writer's loop: edit, run, submit, and mend what is held, while the budget lasts."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace

from harness.core.budget import Budget, Stop
from harness.core.errors import QuerywrightError, ToolError
from harness.core.records import Question, Stopped
from harness.core.text import one_line
from harness.model.client import ModelClient
from harness.model.transcript import Transcript
from harness.stages.attempt import Attempt, Draft
from harness.stages.conversation import Conversation, prompt
from harness.stages.overview import SANDBOX_ROOT, overview
from harness.stages.repetition import Repetition
from harness.stages.run import MOST_QUESTIONS, Run
from harness.stages.salvage import salvage
from harness.stages.submission import Judge, Submission, submit
from harness.tools.editing import Editing
from harness.tools.engines import Engines
from harness.tools.reading import Reading
from harness.tools.shell import Shell
from harness.tools.sql import Probing
from harness.tools.toolbox import Toolbox
from harness.workspace.change import Change
from harness.workspace.files import Folder
from harness.workspace.tree import Tree
from harness.workspace.working_copy import Snapshot, WorkingCopy, open_working_copy

# The rest is the reserve for the last checks and the review.
_WRITERS_SHARE = 0.88
_STEPS_THAT_ALLOW_A_RESERVE = 8
_SUITE_RUNS_TO_RESERVE = 4
_MOST_RESERVED_TIME = 0.4
_TURNS_BETWEEN_REMINDERS = 5
_READING_TOOLS = {"read_file", "search", "run_sql", "compare_queries", "rehearse_migration", "race_transactions"}


def write(run: Run, model: ModelClient, budget: Budget) -> Draft:
    run.trace.progress("write", "Writing the change")
    with open_working_copy(run.base, run.scope) as copy:
        return _Writer(run, model, budget, copy).write()


class _Writer:
    def __init__(self, run: Run, model: ModelClient, budget: Budget, copy: WorkingCopy) -> None:
        self._run = run
        self._copy = copy
        self._judge = Judge(run, model, budget)
        steps = budget.steps_left - (budget.steps_left >= _STEPS_THAT_ALLOW_A_RESERVE)
        self._budget = budget.portion(_WRITERS_SHARE, steps=steps)
        self._shell = Shell(run.workshops, copy, self._tree, self._budget, run.config.limits.command_seconds)
        brief = prompt("write_brief", task=run.task.text, ledger=run.ledger, case=run.case, scope=run.scope)
        transcript = Transcript(prompt("write", kind=run.ledger.kind), brief, overview(run))
        self._conversation = Conversation("write", model, run.trace, self._budget, transcript, Toolbox(self._tools()))
        self._repetition = Repetition()
        self._states = [Snapshot(run.base)]
        self._question: Question | None = None
        self._next_reminder = 0
        self._warned = False

    def write(self) -> Draft:
        try:
            with closing(self._shell):
                while not self._take_turn():
                    self._comment_on_turn()
            return salvage(self._run, self._judge.attempts, [], "submitted")
        except Stop as stop:
            self._run.trace.progress("write", f"Stopped: {stop}")
            if stop.reason == "question":
                return self._unchecked("question")
            states = [*self._states, self._final_snapshot()]
            draft = salvage(self._run, self._judge.attempts, states, stop.reason)
            return replace(draft, gaps=[f"The writer did not finish. {stop}", *draft.gaps])
        except KeyboardInterrupt:
            return self._unchecked("cancelled")

    def ask(self, question: str, options: list[str] | None = None) -> str:
        """Ask the task's author one question, with options, when the code cannot tell you which of several
        results they want. This may end the run until they answer, so it is a last resort."""
        if self._run.task.questions >= MOST_QUESTIONS:
            raise ToolError("No questions are left. Take the most likely reading, and name it in your summary.")
        if not question.strip():
            raise ToolError("`question` is empty.")
        self._question = Question(text=one_line(question, 1000), options=[one_line(o) for o in (options or [])[:6]])
        if answer := self._run.task.ask(self._question):
            self._question = None
            return f"Answer: {answer}"
        raise Stop("question", "The model has a question.")

    def _tools(self) -> list[Callable[..., str | Submission]]:
        folder = Folder(self._copy.root, SANDBOX_ROOT)
        reading, editing = Reading(folder, self._run.sandbox), Editing(self._copy, folder)
        engines = Engines(self._run.workshops, self._tree, self._budget, self._run.gaps.append)
        return [
            reading.read_file, reading.search, editing.edit_file, editing.create_file, editing.move_file,
            editing.delete_file, self._shell.run_command, self._shell.poll_command,
            Probing(self._run.workshops, self._tree, self._budget).run_sql, *engines.tools, self.ask, submit,
        ]  # fmt: skip

    def _take_turn(self) -> bool:
        """Whether the draft has ended."""
        self._budget.reserved_seconds = self._seconds_for_last_checks()
        if not (submission := self._conversation.step()):
            return False
        self._shell.stop_background("you submitted")
        try:
            hold = self._judge.judge(submission, self._final_snapshot())
        except ToolError as error:
            hold = f"Error: {error}"
        self._conversation.answer(hold or "The draft is final.")
        return hold is None

    def _seconds_for_last_checks(self) -> float:
        """None are needed for a state that has been checked, so the writer can still answer its hold."""
        if any(attempt.change.patched.id == self._states[-1].tree.id for attempt in self._judge.attempts):
            return 0.0
        suites = sum(suite.expected_seconds for suite in self._run.suites)
        return min(suites * _SUITE_RUNS_TO_RESERVE, self._budget.max_seconds * _MOST_RESERVED_TIME)

    def _comment_on_turn(self) -> None:
        conversation, turn = self._conversation, self._conversation.last_turn
        may_have_edited = any(call.name not in _READING_TOOLS for call in turn.reply.calls)
        if may_have_edited and (snapshot := self._snapshot()).tree.id != self._states[-1].tree.id:
            self._states.append(snapshot)
            if self._run.ledger.entries and len(self._budget.calls) >= self._next_reminder:
                self._next_reminder = len(self._budget.calls) + _TURNS_BETWEEN_REMINDERS
                conversation.tell(f"Check your edits against the constraints:\n{self._run.ledger.numbered()}")
        if warning := self._repetition.observe(turn, self._states[-1].tree.id):
            conversation.tell(warning)
        if not self._warned and self._budget.nearly_spent:
            self._warned = True
            conversation.tell("Your budget is nearly used up. Finish the change and submit.")

    def _snapshot(self) -> Snapshot:
        return self._copy.snapshot({path for suite in self._run.suites for path in suite.litter})

    def _final_snapshot(self) -> Snapshot:
        """Waits for the baseline, which tells what running the tests leaves behind."""
        if self._snapshot().tree.id != self._run.base.id:
            for suite in self._run.suites:
                with suppress(QuerywrightError):  # The checks will report it.
                    suite.baseline()
        return self._snapshot()

    def _tree(self) -> Tree:
        return self._snapshot().tree

    def _unchecked(self, stopped: Stopped) -> Draft:
        snapshot = self._snapshot()
        attempt = Attempt(Change(self._run.base, snapshot.tree), left_out=snapshot.left_out)
        gaps = ["The run ended before the patch was checked."] if attempt.change.paths else []
        return Draft(attempt, stopped, gaps, self._question)
