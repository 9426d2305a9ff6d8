"""Notices a writer that repeats itself."""

from collections import Counter
from dataclasses import dataclass, field

from harness.core.budget import Stop
from harness.core.text import squeeze
from harness.model.transcript import Turn

_TELL_AT = 3
_STOP_AT = 6
_MOST_TURNS_OF_PROSE = 3


@dataclass
class LoopDetector:
    """A call is a repeat if it was made before and the code has not been in a new state since."""

    _calls: Counter[tuple[str, str]] = field(default_factory=Counter)
    _states: set[str] = field(default_factory=set)
    _turns_of_prose: int = 0

    def observe(self, turn: Turn, tree_id: str) -> str | None:
        """What to tell the writer, if anything. Raises `Stop` if it goes on after a warning."""
        if tree_id not in self._states:
            self._states.add(tree_id)
            self._calls.clear()
        self._turns_of_prose = 0 if turn.reply.calls else self._turns_of_prose + 1
        if self._turns_of_prose >= _MOST_TURNS_OF_PROSE:
            raise Stop("stuck", "The model kept answering in prose instead of using its tools.")
        if not turn.reply.calls:
            return "Go on by calling a tool. When the change is done, call submit."
        answered = zip(turn.reply.calls, turn.results, strict=True)
        made = {
            (call.name, squeeze(call.arguments)) for call, result in answered if not result.endswith("[still running]")
        }
        self._calls.update(made)
        # One new call among repeated ones is still progress.
        times = min((self._calls[call] for call in made), default=0)
        if times >= _STOP_AT:
            raise Stop("stuck", "The model kept repeating the same calls.")
        if times >= _TELL_AT:
            return f"You have repeated the same call {times} times. Do something else, or you will be stopped."
        return None
