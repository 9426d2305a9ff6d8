"""The stored form of a queued round. Jobs outlive an upgrade, so a change to it needs a new version."""

from typing import Literal

from app.round.request import RoundRequest
from harness.core.records import Record


class QueuedJob(Record):
    version: Literal[2] = 2
    delivery: str
    installation_id: int
    request: RoundRequest
