"""What waits in the queue."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from app.github.models import RepositoryName
from app.round.request import Labelling, Request
from harness.core.records import Record


class Job(Record):
    version: Literal[2] = 2
    delivery: str
    installation_id: int
    request: Request


class _RequestV1(Record):
    repository: RepositoryName
    issue: int
    labeller: str
    title: str
    body: str


class _JobV1(Record):
    """Always the label `agent:fix` on an issue."""

    version: Literal[1]
    delivery: str
    installation_id: int
    request: _RequestV1

    def upgraded(self) -> Job:
        old = self.request
        labelling = Labelling(labeller=old.labeller, title=old.title, body=old.body)
        request = Request(repository=old.repository, number=old.issue, labelling=labelling)
        return Job(delivery=self.delivery, installation_id=self.installation_id, request=request)


_STORED: TypeAdapter[Job | _JobV1] = TypeAdapter(Annotated[Job | _JobV1, Field(discriminator="version")])


def read_job(stored: object) -> Job:
    """Raises `ValidationError` for a format that this version does not know."""
    job = _STORED.validate_python(stored)
    return job if isinstance(job, Job) else job.upgraded()
