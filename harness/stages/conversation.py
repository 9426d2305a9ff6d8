"""One stage's exchange with the model: ask, run the calls, record the results."""

import functools
import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

import jinja2

from harness.core.budget import Budget, Stop
from harness.core.errors import ToolError
from harness.core.text import clip, one_line
from harness.core.trace import Trace
from harness.model.client import ModelClient
from harness.model.transcript import ToolCall, Transcript, Turn
from harness.report.details import illustration
from harness.report.remedies import remedy
from harness.stages.findings_text import edited_from, listing
from harness.tools.toolbox import FAILED, AnswerT, Toolbox

Accepted = TypeVar("Accepted")

_MOST_CALLS_A_TURN = 16
_TRACED_CHARACTERS = 4000
_TOOL_OF_COMMAND = {"compare": "compare_queries", "rehearse": "rehearse_migration", "race": "race_transactions"}
_COMMAND = re.compile(rf"`(?:querywright )?({'|'.join(_TOOL_OF_COMMAND)})`")


def prompt(name: str, **values: object) -> str:
    return _templates().get_template(f"{name}.md").render(values).strip()


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("harness.stages", "prompts")
    found = jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    found.filters["illustration"] = illustration
    found.filters["remedy"] = remedy
    found.filters |= {"listing": listing, "edited_from": edited_from}
    # A remedy names the command that a person would run. The model has a tool in its place.
    found.filters["with_tool_names"] = functools.partial(_COMMAND.sub, lambda command: _TOOL_OF_COMMAND[command[1]])
    return found


@dataclass
class Conversation(Generic[AnswerT]):
    stage: str
    model: ModelClient
    trace: Trace
    budget: Budget
    transcript: Transcript
    toolbox: Toolbox[AnswerT]

    @property
    def last_turn(self) -> Turn:
        return self.transcript.turns[-1]

    def step(self) -> AnswerT | None:
        """Take one turn, and give the model's answer, if any. To go on after an answer, `respond` to it first."""
        reply = self.model.ask(self.transcript, self.toolbox.specs, self.budget)
        self.transcript.turns.append(Turn(reply))
        self.trace.write("reply", stage=self.stage, text=clip(reply.text, _TRACED_CHARACTERS))
        if reply.cut_off:
            self._skip_rest("your reply was cut off at the output limit. Do it in smaller pieces")
            return None
        for call in reply.calls[:_MOST_CALLS_A_TURN]:
            if call.name == self.toolbox.answer_tool and any(
                each.startswith(FAILED) for each in self.last_turn.results
            ):
                self._skip_rest("an earlier call in this turn failed")
                return None
            self.trace.progress(self.stage, f"{call.name} {_subject(call)}")
            if not isinstance(result := self.toolbox.call(call), str):
                return result
            self._record(call, result)
        self._skip_rest(f"at most {_MOST_CALLS_A_TURN} calls are run in one turn")
        return None

    def respond(self, text: str) -> None:
        self._record(call := self.last_turn.reply.calls[len(self.last_turn.results)], text)
        self._skip_rest(f"it came after {call.name}")

    def tell(self, note: str) -> None:
        self.last_turn.notes.append(note)

    def until_accepted(self, accept: Callable[[AnswerT], Accepted], tries: int = 3, advice: str = "") -> Accepted:
        """Go on until `accept` takes an answer. It refuses one by raising `ToolError`, which `advice` follows.

        Raises `Unanswered` if the model answers in prose, keeps being refused, or uses up the stage's budget.
        """
        refusal, closing_tool = "", self.toolbox.answer_tool
        try:
            while tries:
                if (answer := self.step()) is not None:
                    try:
                        return accept(answer)
                    except ToolError as error:
                        self.respond(f"Not accepted. {error}\n{advice}".strip())
                        refusal, tries = one_line(str(error), 200), tries - 1
                elif not self.last_turn.reply.calls:
                    if len(self.transcript.turns) == 1 or not self.transcript.turns[-2].reply.calls or refusal:
                        raise Unanswered(refusal or "The model answered in prose.")
                    self.tell(f"Answer by calling {closing_tool}.")
                elif self.budget.nearly_spent and all(c.name != closing_tool for c in self.last_turn.reply.calls):
                    self.tell(f"Your budget is nearly used up. Call {closing_tool} now.")
        except Stop as stop:
            if stop.reason == "model_error":
                raise
            raise Unanswered(refusal or f"Its share of the {stop.reason} budget ran out.") from stop
        raise Unanswered(refusal)

    def until_sound(self, flaws_of: Callable[[AnswerT], Sequence[str]]) -> AnswerT:
        """Like `until_accepted`, but an answer with flaws is sent back only once. The caller uses its sound parts."""
        heard: list[AnswerT] = []

        def accept(answer: AnswerT) -> AnswerT:
            heard.append(answer)
            if len(heard) == 1 and (flaws := flaws_of(answer)):
                raise ToolError(" ".join([*flaws, f"Call {answer.tool} again, with all of your answer."]))
            return answer

        try:
            return self.until_accepted(accept)
        except (Unanswered, Stop):
            if heard:
                return heard[0]
            raise

    def _record(self, call: ToolCall, result: str) -> None:
        self.last_turn.results.append(result := self.trace.redact(result))
        arguments, shown = clip(call.arguments, _TRACED_CHARACTERS), clip(result, _TRACED_CHARACTERS)
        self.trace.write("tool", stage=self.stage, name=call.name, arguments=arguments, result=shown)

    def _skip_rest(self, reason: str) -> None:
        turn = self.last_turn
        turn.results += [f"Not run: {reason}."] * (len(turn.reply.calls) - len(turn.results))


def _subject(call: ToolCall) -> str:
    """The first argument, which for each tool is the one that tells a person what is going on."""
    with suppress(ValueError, AttributeError, StopIteration):
        if isinstance(first := next(iter(json.loads(call.arguments).values())), str):
            return one_line(first, 100)
    return ""


class Unanswered(Exception):
    """A stage got no usable answer. The run goes on without it, with a gap."""
