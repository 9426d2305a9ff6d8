"""What the scout has read, for the stages that go on from it.

A provider charges little for the start of a request that it has seen before. So the scout and the writer open with the
same instructions, tools and task, and the writer's conversation continues the scout's reading. It gets none of the
scout's other calls, since a patch that was copied from the scout's reference could not be checked against it.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from harness.model.transcript import ModelReply, ToolSpec, Transcript, Turn
from harness.stages.background import overview
from harness.stages.context import RunContext
from harness.stages.conversation import prompt

_READING_TOOLS = ("read_file", "search", "find_code")


@dataclass(frozen=True)
class Handover:
    tools: Sequence[ToolSpec] = ()
    """As the scout's requests listed them."""
    background: str = ""
    """All that stood between the task and the first of the turns."""
    turns: Sequence[Turn] = ()

    @property
    def files(self) -> list[str]:
        """Those that were read."""
        paths = []
        for call in (call for turn in self.turns for call in turn.reply.calls if call.name == "read_file"):
            with suppress(ValueError, LookupError, TypeError):
                paths.append(str(json.loads(call.arguments)["path"]).removeprefix("./"))
        return paths

    def opening(self, run: RunContext, role: str, known: str = "") -> Transcript:
        """The start of a stage with that role. `known` is told to one that inherits no reading."""
        background = self.background if self.turns else f"{overview(run, with_files=True)}\n\n{known}".strip()
        task = run.trace.redact(prompt("task", task=run.task))
        return Transcript(prompt("change"), task, background, inherited=self.turns, role=run.trace.redact(role))

    def after(self, scout: Transcript, tools: Sequence[ToolSpec]) -> "Handover":
        """With the reading of one more scout."""
        if not (reading := _reading(scout.turns)):
            return replace(self, tools=tools)
        background = scout.opening.removeprefix(scout.brief).strip()
        return Handover(tools, background, replace(scout, turns=reading).history)


def _reading(turns: Sequence[Turn]) -> list[Turn]:
    """Turns stay whole, and so cached, until the scout does more than read. After that its words are left out."""
    kept, is_whole = [], True
    for turn in turns:
        answered = zip(turn.reply.calls, turn.results, strict=False)
        read = [(call, result) for call, result in answered if call.name in _READING_TOOLS]
        is_whole = is_whole and 0 < len(read) == len(turn.reply.calls)
        if read:
            calls, results = zip(*read, strict=True)
            kept.append(Turn(turn.reply if is_whole else ModelReply("", calls), list(results)))
    return kept
