"""Whether a value is still the same value in a column of another type.

One that converts back unchanged is kept, as 1.5 is when it becomes 1.5000. '007' that becomes 7 is changed, and so is a
renamed enum label.
"""

import json
import re
from contextlib import suppress
from typing import Literal

import psycopg

from harness.dialects.postgresql.rehearse.snapshot import StoredColumn

Fate = Literal["kept", "changed", "recoded"]
"""`recoded` is for types that share no values, such as an integer and an enum: only a collision shows a loss."""

_LEADING_ZERO = re.compile(r"\s*[-+]?0\d")
_JSON = ("json", "jsonb")


class ValueComparer:
    def __init__(self, connection: psycopg.Connection) -> None:
        self._connection = connection
        self._answers: dict[tuple[str, str, str], bool | None] = {}

    def fate(self, old: StoredColumn, was: str, new: StoredColumn, now: str | None) -> Fate:
        if now is None or now == was:
            return "kept" if now == was else "changed"
        if old.type in _JSON and new.type in _JSON:
            return "kept" if _document(was) == _document(now) else "changed"
        if old.category == "S" and new.category in ("N", "D"):
            if new.category == "N" and _LEADING_ZERO.match(was):
                return "changed"
            parsed_alike = self._ask(f"$1::{new.type} = $2::{new.type}", was, now)
            return "recoded" if parsed_alike is None else "kept" if parsed_alike else "changed"
        if old.type == new.type or (old.category == new.category and old.category != "U"):
            return "kept" if self._ask(f"$1::{old.type} = $2::{new.type}::{old.type}", was, now) else "changed"
        return "recoded"

    def _ask(self, condition: str, was: str, now: str) -> bool | None:
        """None if the server has no such cast, or refuses the value."""
        question = (condition, was, now)
        if question not in self._answers:
            self._answers[question] = None
            with suppress(psycopg.Error), self._connection.transaction():
                cursor = psycopg.RawCursor(self._connection).execute(f"SELECT {condition}".encode(), [was, now])
                self._answers[question] = bool(next(cursor)[0])
        return self._answers[question]


def _document(text: str) -> object:
    """Key order and spacing aside, but with repeated keys kept, since jsonb drops them."""
    return json.loads(text, object_pairs_hook=lambda pairs: ("object", sorted(pairs, key=lambda pair: pair[0])))
