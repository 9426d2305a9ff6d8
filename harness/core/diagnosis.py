"""What `querywright doctor` found."""

from typing import Literal

from harness.core.records import Record

State = Literal["ok", "note", "missing"]


class Item(Record):
    section: str
    name: str
    state: State
    """A `note` limits what a run can show. Something `missing` stops it."""
    detail: str
    source: str = ""
    """Where the value was found."""
    seconds: float | None = None


class Diagnosis(Record):
    version: Literal[1] = 1
    ready: bool
    items: list[Item]
