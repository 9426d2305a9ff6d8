"""A limit on spending that several rounds share."""

from typing import Protocol


class SpendingCap(Protocol):
    """A round reserves its whole limit before it runs, so that one which is killed still counts against the cap."""

    async def reserve(self, dollars: float) -> float:
        """Reserves as much of the sum as the cap leaves, and returns that amount."""

    async def release(self, dollars: float) -> None:
        """Returns what was reserved and not spent. The sum is negative if the round overspent."""
