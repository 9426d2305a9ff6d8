"""What became of each pull request, kept in the state folder for `querywright stats`."""

from pathlib import Path
from typing import Literal

from app.round.files import write_whole
from harness.core.records import Record
from harness.core.rounds import TaskKind

FOLDER = "rounds"

PullStatus = Literal["open", "merged", "closed"]


class PullRecord(Record):
    version: Literal[1] = 1
    repository: str
    pull: int
    kind: TaskKind
    fate: PullStatus
    rounds: int


def write_record(state_folder: Path, repository_id: int, record: PullRecord) -> None:
    write_whole(state_folder / FOLDER / f"{repository_id}-{record.pull}.json", record.model_dump_json().encode())
