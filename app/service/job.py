"""What waits in the queue."""

from typing import Literal

from app.round.request import Request
from harness.core.records import Record


class Job(Record):
    version: Literal[2] = 2
    delivery: str
    installation_id: int
    request: Request
