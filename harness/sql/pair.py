"""A statement of the base, with what the patch makes of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from harness.sql.statement import Sql
from harness.sql.traffic import Sent, Traffic

Item = TypeVar("Item")

_LEAST_LIKENESS = 0.3


@dataclass(frozen=True)
class Sighting:
    """Where a statement ran, which tells what schema it had."""

    traffic: Traffic
    sent: Sent

    @property
    def caller(self) -> str:
        """The changed function that was running, if any was."""
        at = self.sent.received.time
        return next((call.name for call in self.traffic.calls if call.start <= at <= call.end), "")


@dataclass(frozen=True)
class Pair:
    label: str
    path: str | None
    before: Sql
    after: Sql
    seen_before: Sighting | None = None
    seen_after: Sighting | None = None
    setup: str = ""
    """What `before` needs besides the patched schema."""
    line: int | None = None


@dataclass
class Pairing:
    pairs: list[Pair] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    unpaired: int = 0
    """How many changed statements are left without a comparison."""

    def leave_out(self, reason: str) -> None:
        self.gaps.append(f"Not compared: {reason}")
        self.unpaired += 1


def best_matches(
    old: Sequence[Item], new: Sequence[Item], likeness: Callable[[Item, Item], float]
) -> list[tuple[Item, Item]]:
    """The most alike go together first, and each item once."""
    scored = sorted((-likeness(a, b), i, j) for i, a in enumerate(old) for j, b in enumerate(new))
    matches: dict[int, int] = {}
    for score, i, j in scored:
        if -score >= _LEAST_LIKENESS and i not in matches and j not in matches.values():
            matches[i] = j
    return [(old[i], new[j]) for i, j in sorted(matches.items())]
