"""Whose turn it is: the choice of the next job, which keeps one busy repository from starving the others."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from app.service.job import Job


def job_id(job: Job) -> str:
    """It holds all that the choice needs, so a long queue can be weighed without reading its jobs."""
    request = job.request
    return f"{request.repository.id}:{request.number}:{'label' if request.labelling else 'wake'}:{job.delivery}"


@dataclass(frozen=True)
class Entry:
    """A job as the queue lists it."""

    id: str
    repository: str
    subject: str
    """The issue or pull request."""
    lane: str
    """A repository's labels, or its wake-ups."""
    due_at: float
    running: bool

    @classmethod
    def of(cls, name: str, due_at: float, *, running: bool) -> Self:
        # A later release may name its jobs otherwise, and those must not stop this worker.
        repository, number, lane, *_ = (*name.split(":"), "", "")
        return cls(name, repository, f"{repository}:{number}", f"{repository}:{lane}", due_at, running)


def next_in_turn(entries: Sequence[Entry], last_served: Mapping[str, float], now: float) -> Entry | None:
    """The repository with the fewest running rounds, then the one served longest ago. Within it, lanes alternate."""
    busy = {entry.subject for entry in entries if entry.running}
    load = Counter(entry.repository for entry in entries if entry.running)

    def rank(entry: Entry) -> tuple[float, ...]:
        repository = entry.repository
        return load[repository], last_served.get(repository, 0), last_served.get(entry.lane, 0), entry.due_at

    return min(
        (entry for entry in entries if entry.due_at <= now and entry.subject not in busy), key=rank, default=None
    )
