"""Money that several rounds share."""

from typing import Protocol


class Purse(Protocol):
    """A round takes its whole limit first, so that one which is killed still counts."""

    async def take(self, dollars: float) -> float:
        """As much of the sum as is left."""

    async def give_back(self, dollars: float) -> None:
        """What was taken and not spent. It is negative if the last call overshot."""
