"""A conversation with the model. It only grows, which suits prompt caching, until it outgrows the context window."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pydantic import JsonValue

_KEPT_OF_OLD_OUTPUT = 200
_RECENT_TURNS = 2
_DROPPED_NOTE = "[Earlier turns were removed to fit the context window. Your edits are still in place.]"


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: JsonValue


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """As the model wrote them, which may not be JSON."""


@dataclass(frozen=True)
class ModelReply:
    text: str
    calls: tuple[ToolCall, ...]
    cut_off: bool = False
    model: str = ""
    provider_items: tuple[dict[str, JsonValue], ...] = ()
    """Reasoning and the like, which the model that wrote it needs back unchanged."""


@dataclass
class Turn:
    """A reply with everything that answers it, so that trimming can never part a call from its result."""

    reply: ModelReply
    results: list[str] = field(default_factory=list)
    """One for each call, in order."""
    notes: list[str] = field(default_factory=list)
    """What the harness says after the results."""

    @property
    def size(self) -> int:
        written = [self.reply.text, *(call.arguments for call in self.reply.calls)]
        return sum(map(len, [*written, *self.results, *self.notes])) + 100 * (1 + len(self.results))


@dataclass
class Transcript:
    instructions: str
    brief: str
    """The task, which is never trimmed."""
    background: str = ""
    """Helpful at the start, such as the list of files, and the last thing to be trimmed."""
    turns: list[Turn] = field(default_factory=list)
    inherited: Sequence[Turn] = ()
    """Turns of an earlier stage, which the provider has cached. They come before `turns`, and are trimmed first."""
    role: str = ""
    """What this stage is to do. It follows the inherited turns, and is never trimmed."""

    @property
    def opening(self) -> str:
        return "\n\n".join(filter(None, [self.brief, self.background, "" if self.inherited else self.role]))

    @property
    def history(self) -> list[Turn]:
        """All that follows the opening."""
        handover = [replace(last, notes=[*last.notes, self.role]) for last in self.inherited[-1:]]
        return [*self.inherited[:-1], *handover, *self.turns]

    @property
    def size(self) -> int:
        """In characters."""
        return len(self.instructions) + len(self.opening) + sum(turn.size for turn in self.history)

    def shrink(self, target: int) -> bool:
        """Trim in one batch, oldest and bulkiest first, and say whether anything went."""
        before = self.size
        if self.inherited:
            self.inherited, self.background = (), _DROPPED_NOTE
        for turn in self.turns[:-_RECENT_TURNS]:
            _shorten(turn, _KEPT_OF_OLD_OUTPUT)
        while self.size > target and len(self.turns) > _RECENT_TURNS:
            del self.turns[0]
            self.background = _DROPPED_NOTE
        if self.size > target and self.background != _DROPPED_NOTE:
            self.background = ""
        for turn in self.turns:
            if (excess := self.size - target) > 0 and turn.results:
                _shorten(turn, max(_KEPT_OF_OLD_OUTPUT, (sum(map(len, turn.results)) - excess) // len(turn.results)))
        return self.size < before


def _shorten(turn: Turn, kept: int) -> None:
    note = "\n[The rest was removed to fit the context window. Ask again, for less, if you need it.]"
    turn.results = [text[:kept] + note if len(text) > kept + len(note) else text for text in turn.results]
