"""What a round is woken for."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal, get_args

from pydantic import Field

from app.github.models import Label, RepositoryName
from harness.core.records import Record
from harness.core.rounds import TaskKind

Kind = TaskKind | Literal["review", "analyze"]

KINDS: dict[str, Kind] = {f"agent:{kind}": kind for kinds in get_args(Kind) for kind in get_args(kinds)}
LABEL = "agent:fix"


def label_of(kind: Kind) -> str:
    return f"agent:{kind}"


def kinds_of(labels: Iterable[Label]) -> list[Kind]:
    # GitHub treats labels that differ only in case as one.
    return [KINDS[label.name.lower()] for label in labels if label.name.lower() in KINDS]


class Labelling(Record):
    """The title and body are those that the labeller saw: their author can edit them afterwards."""

    label: str = LABEL
    labeller: str
    title: str
    body: str
    at: datetime | None = None

    @property
    def kind(self) -> Kind:
        return KINDS[self.label]


class Request(Record):
    """Without a labelling it only says where to look, and the round reads the rest from GitHub."""

    repository: RepositoryName
    number: int
    """Of the issue or pull request on which something happened. It is 0 for a push."""
    branch: str = Field("", exclude_if=lambda branch: not branch)
    """The one that was pushed to, which may be the target of pull requests of ours."""
    labelling: Labelling | None = None

    @property
    def name(self) -> str:
        return self.repository.full_name + (f":{self.branch}" if self.branch else f"#{self.number}")
