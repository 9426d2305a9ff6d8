from typing import NamedTuple


class Change(NamedTuple):
    """A ticket after it was opened, assigned, put back, moved to another queue, closed or reopened."""

    workspace: int
    queue: str
    ticket: int
    revision: int
    state: str
    agent: str | None


def ingest(client, changes):
    client.insert("tickets", changes, column_names=Change._fields)
