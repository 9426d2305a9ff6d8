"""The hidden first line by which Querywright knows its own comments again."""

from dataclasses import dataclass
from typing import Literal

_START = "<!-- querywright:"


def is_marked(body: str) -> bool:
    """With a person's token our comments bear that person's name, so the author does not tell."""
    return body.startswith(_START)


@dataclass(frozen=True)
class Marker:
    """`<!-- querywright:KIND v1 [KEY] [WORD ...] -->`"""

    kind: Literal["status", "analysis", "round", "approval", "reply", "review", "finding", "report", "notice", "label"]
    key: str = ""

    @property
    def prefix(self) -> str:
        return f"{_START}{self.kind} v1 {self.key}".rstrip() + " "

    def mark(self, text: str, *words: str) -> str:
        return f"{self.prefix}{' '.join([*words, '-->'])}\n{text}"

    def words_in(self, body: str) -> list[str] | None:
        """What follows the prefix, or None if the text does not bear this marker."""
        return body.removeprefix(self.prefix).partition("-->")[0].split() if body.startswith(self.prefix) else None


ANY_ROUND = Marker("round")
