"""Changes to a text in some places, which leave the rest as it was typed."""

from collections.abc import Iterable
from typing import NamedTuple


class Edit(NamedTuple):
    start: int
    end: int
    text: str = ""


def edited(text: str, edits: Iterable[Edit]) -> str:
    """The edits must not overlap. Of two insertions in one place, the later one comes first."""
    parts, end = [], len(text)
    for edit in sorted(edits, key=lambda edit: edit.start, reverse=True):
        parts += [text[edit.end : end], edit.text]
        end = edit.start
    return text[:end] + "".join(reversed(parts))
