"""Cost, time and steps, in one place."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from harness.core.records import Stopped, Usage

DEFAULT_COST = 1.0
DEFAULT_SECONDS = 1500.0
DEFAULT_STEPS = 120


class Stop(Exception):
    """The model will not be asked again. What was written so far is still checked and delivered."""

    def __init__(self, reason: Stopped, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class Tokens:
    input: int
    output: int
    cached: int = 0
    """The part of `input` that was read from the provider's cache."""
    cache_written: int = 0


@dataclass
class Budget:
    """Limits, and what was spent. A step is one answered model call. What a portion spends, its whole spends too."""

    max_cost: float
    max_seconds: float
    max_steps: int
    whole: "Budget | None" = None
    reserved_seconds: float = 0.0
    cost: float = 0.0
    last_cost: float = 0.0
    calls: list[Tokens] = field(default_factory=list)
    started_at: float = field(default_factory=time.monotonic)

    @property
    def cost_left(self) -> float:
        return self.max_cost - self.cost

    @property
    def steps_left(self) -> int:
        return self.max_steps - len(self.calls)

    @property
    def seconds_left(self) -> float:
        return self.max_seconds - self.reserved_seconds - (time.monotonic() - self.started_at)

    @property
    def nearly_spent(self) -> bool:
        """Whether it is time to finish: about three calls like the last are left, or a fifth of the time."""
        return self.steps_left <= 3 or self.cost_left < 4 * self.last_cost or self.seconds_left < self.max_seconds / 5

    def portion(self, share: float, *, most_steps: int | None = None) -> "Budget":
        """A share of what is left."""
        steps = min(int(self.steps_left * share), most_steps or self.max_steps)
        return Budget(self.cost_left * share, self.seconds_left * share, steps, whole=self)

    @contextmanager
    def paused(self) -> Iterator[None]:
        since = time.monotonic()
        yield
        self.started_at += time.monotonic() - since

    def check(self, least_cost: float = 0.0) -> None:
        """Raise `Stop` unless one more call, of at least that cost, fits."""
        if self.steps_left <= 0:
            raise Stop("steps", "The step limit was reached. Raise it with --max-steps.")
        if self.seconds_left <= 0:
            raise Stop("time", "The time limit was reached. Raise it with --max-seconds.")
        if self.cost_left <= 0 or least_cost > self.cost_left:
            raise Stop("cost", "The cost limit was reached. Raise it with --max-cost.")

    def charge(self, cost: float, tokens: Tokens) -> None:
        self.cost += cost
        self.last_cost = cost
        self.calls.append(tokens)
        if self.whole:
            self.whole.charge(cost, tokens)

    def usage(self) -> Usage:
        return Usage(
            steps=len(self.calls),
            input_tokens=sum(call.input for call in self.calls),
            cached_tokens=sum(call.cached for call in self.calls),
            output_tokens=sum(call.output for call in self.calls),
            seconds=round(time.monotonic() - self.started_at, 1),
        )
