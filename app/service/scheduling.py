"""Chooses the next job, so that one busy repository cannot starve the others."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from app.service.job import QueuedJob


def job_id(job: QueuedJob) -> str:
    """The job's id. It holds all that scheduling needs, so that a long queue can be ranked without reading its jobs."""
    request = job.request
    return f"{request.repository.id}:{request.number}:{'label' if request.labelling else 'wake'}:{job.delivery}"


@dataclass(frozen=True)
class QueueEntry:
    """A job as the queue lists it."""

    id: str
    repository: str
    subject: str
    """The issue or pull request."""
    lane: str
    """Each repository has two lanes: one for jobs that a label started, and one for all others."""
    due_at: float
    running: bool

    @classmethod
    def of(cls, name: str, due_at: float, *, running: bool) -> Self:
        # A later release may name its jobs otherwise, and those must not stop this worker.
        repository, number, lane, *_ = (*name.split(":"), "", "")
        return cls(name, repository, f"{repository}:{number}", f"{repository}:{lane}", due_at, running)


def next_in_turn(entries: Sequence[QueueEntry], last_served: Mapping[str, float], now: float) -> QueueEntry | None:
    """The due job of the repository with the fewest running rounds, or else of the one served longest ago.

    Within a repository the two lanes alternate. An issue that has a running round is passed over.
    """
    busy = {entry.subject for entry in entries if entry.running}
    load = Counter(entry.repository for entry in entries if entry.running)

    def rank(entry: QueueEntry) -> tuple[float, ...]:
        repository = entry.repository
        return load[repository], last_served.get(repository, 0), last_served.get(entry.lane, 0), entry.due_at

    return min(
        (entry for entry in entries if entry.due_at <= now and entry.subject not in busy), key=rank, default=None
    )
