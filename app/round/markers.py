"""The HTML comment at the start of each of our comments, by which Querywright recognises them later."""

from dataclasses import dataclass
from typing import Literal

_START = "<!-- querywright:"


def is_marked(body: str) -> bool:
    """Whether a comment looks like ours. Its author does not tell, since we may be posting with a person's token."""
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
